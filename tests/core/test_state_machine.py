"""The harness against a simple model, under any order of push, request, gate, release, cancel and advance."""

import queue
import threading
from dataclasses import dataclass

import outcome
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from trio_llm_harness import UnexpectedRequest, errors, reply, run


@dataclass
class Scripted:
    text: str
    topic: str | None
    delay: int
    fails: bool


@dataclass
class Caller:
    """What the model expects of one request."""

    script: Scripted
    job: object
    gate: int | None
    due: int | None = None
    state: str = "pending"


class Machine(RuleBasedStateMachine):
    """Hypothesis's rules are synchronous, so the harness runs in a thread and is sent one step at a time."""

    def __init__(self):
        super().__init__()
        self.now, self.pushes = 0, 0
        self.script, self.callers, self.gates, self.closed = [], [], [], {}
        opened = queue.SimpleQueue()

        async def host(harness):
            opened.put(harness)
            for step in iter(self.steps.get, None):
                self.results.put(await outcome.acapture(step))

        self.steps, self.results = queue.SimpleQueue(), queue.SimpleQueue()
        self.thread = threading.Thread(target=lambda: self.results.put(outcome.capture(run, host)))
        self.thread.start()
        self.harness = opened.get()
        self.llm = self.harness.llm

    def do(self, action):
        """Run `action` in the test's task, and settle."""

        async def step():
            result = action()
            result = await result if hasattr(result, "cr_frame") else result
            await self.harness.settle()
            return result

        self.steps.put(step)
        return self.results.get().unwrap()

    def teardown(self):
        self.steps.put(None)
        self.thread.join()
        self.results.get().unwrap()

    def let_through(self, caller):
        if caller.state == "pending" and caller.due is None:
            caller.due = self.now + caller.script.delay

    @rule(topic=st.sampled_from([None, "a", "b"]), delay=st.integers(0, 3), fails=st.booleans())
    def push(self, topic, delay, fails):
        self.pushes += 1
        self.script.append(item := Scripted(f"reply {self.pushes}", topic, delay, fails))
        answer = reply.text(item.text).paced(first=delay)
        answer = answer.then_fail(errors.ServerError(item.text)) if fails else answer
        when = topic and (lambda request: request.user_texts == [topic])
        self.do(lambda: self.llm.push(answer, when=when, optional=True))

    async def ask(self, topic):
        try:
            return (await self.llm.client.generate(topic)).text
        except errors.ServerError as error:
            return str(error)

    async def ask_unexpectedly(self, topic):
        with self.harness.expect(UnexpectedRequest):
            await self.ask(topic)

    @rule(topic=st.sampled_from(["a", "b"]))
    def request(self, topic):
        item = next((item for item in self.script if item.topic in (None, topic)), None)
        if item is None:
            self.do(lambda: self.ask_unexpectedly(topic))
            self.callers.append(Caller(None, None, None, state="failed"))
            return
        self.script.remove(item)
        gate = max((index for index, only in self.closed.items() if only in (None, topic)), default=None)
        self.callers.append(
            caller := Caller(item, self.do(lambda: self.harness.start(self.ask, topic)), gate)
        )
        if gate is None:
            self.let_through(caller)
        else:
            assert self.do(lambda: self.gates[gate].started(within=0)).number == len(self.callers)

    @rule(topic=st.sampled_from([None, "a"]))
    def gate(self, topic):
        self.closed[len(self.gates)] = topic
        self.gates.append(self.do(lambda: self.llm.gate(topic and (lambda r: r.user_texts == [topic]))))

    @precondition(lambda self: self.gates)
    @rule(data=st.data())
    def release_gate(self, data):
        index = data.draw(st.integers(0, len(self.gates) - 1))
        self.closed.pop(index, None)
        self.do(self.gates[index].release)
        for caller in self.callers:
            if caller.gate == index:
                self.let_through(caller)

    @precondition(lambda self: any(caller.gate is not None for caller in self.callers))
    @rule(data=st.data())
    def release_call(self, data):
        index = data.draw(st.sampled_from([i for i, c in enumerate(self.callers) if c.gate is not None]))
        self.do(self.llm.calls[index].release)
        self.let_through(self.callers[index])

    @precondition(lambda self: any(caller.job for caller in self.callers))
    @rule(data=st.data())
    def cancel(self, data):
        caller = self.callers[data.draw(st.sampled_from([i for i, c in enumerate(self.callers) if c.job]))]
        self.do(caller.job.interrupt)
        caller.state = "abandoned" if caller.state == "pending" else caller.state

    @rule(seconds=st.integers(0, 3))
    def advance(self, seconds):
        self.do(lambda: self.harness.advance(seconds))
        self.now += seconds

    @invariant()
    def agrees(self):
        assert self.harness.now == self.now
        for caller, call in zip(self.callers, self.llm.calls, strict=True):
            if caller.state == "pending" and caller.due is not None and caller.due <= self.now:
                caller.state = "failed" if caller.script.fails else "completed"
                assert (self.do(caller.job.result), call.ended_at) == (caller.script.text, caller.due)
            assert call.state == caller.state
            if caller.job:
                assert (caller.job.done, caller.job.cancelled) == (
                    call.state != "pending",
                    call.state == "abandoned",
                )
        for index, gate in enumerate(self.gates):
            assert gate.held == sum(
                c.gate == index and c.state == "pending" and c.due is None for c in self.callers
            )


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=60, derandomize=True, database=None, deadline=None)
