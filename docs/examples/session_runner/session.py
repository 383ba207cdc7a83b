"""A session: takes input at any time, and has at most one run."""

from dataclasses import dataclass, field

import trio

from trio_llm_harness import Message

from .agent import Agent
from .compaction import compact
from .history import History
from .inbox import Command, Inbox


class Interrupted(Exception):
    """The run was stopped before it ended. Input that it had not reached waits for `resume`."""


@dataclass
class _Run:
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    ended: trio.Event = field(default_factory=trio.Event)
    result: str | Exception = field(default_factory=Interrupted)


class Session:
    """Its runs live in `nursery`, so a caller that stops waiting does not stop one for the others."""

    def __init__(self, agent: Agent, nursery: trio.Nursery, history: History | None = None) -> None:
        self.agent = agent
        self.history = history or History()
        self.history.close_unfinished_calls()
        self._nursery = nursery
        self._inbox = Inbox()
        self._run: _Run | None = None

    def steer(self, prompt: str) -> None:
        """Add a prompt to the next request, even in the middle of a turn."""
        self._inbox.steering.append(prompt)

    def enqueue(self, prompt: str) -> None:
        """Add a prompt that gets a turn of its own, after those before it."""
        self._inbox.queued.append(prompt)

    async def send(self, prompt: str) -> str:
        """`enqueue`, then `resume`."""
        self.enqueue(prompt)
        return await self.resume()

    async def compact(self) -> None:
        """Queue a summary of the history, then `resume`."""
        self._inbox.queued.append(Command.COMPACT)
        await self.resume()

    async def resume(self) -> str:
        """Start a run, or join the one in progress. Return its last answer once no input is left."""
        await trio.lowlevel.checkpoint_if_cancelled()
        while self._run is not None and self._run.scope.cancel_called:
            await self._run.ended.wait()
        run = self._run or self._start()
        await run.ended.wait()
        if isinstance(run.result, Exception):
            raise run.result
        return run.result

    async def interrupt(self) -> None:
        """Stop the run and wait for its clean-up."""
        if (run := self._run) is not None:
            run.scope.cancel()
            await run.ended.wait()

    def _start(self) -> _Run:
        run = _Run()
        self._nursery.start_soon(self._execute, run)
        self._run = run
        return run

    async def _execute(self, run: _Run) -> None:
        try:
            with run.scope:
                await self._drain()
                run.result = self.history.answer
        except Exception as error:
            run.result = error
        finally:
            self._run = None
            run.ended.set()
        # Steering was meant for a turn that has failed, and its sender will not ask again.
        if self._inbox.steering and not run.scope.cancel_called:
            self._start()

    async def _drain(self) -> None:
        if not self._inbox and self.history.awaits_answer:
            await self._turn()
        while self._inbox:
            await trio.lowlevel.checkpoint_if_cancelled()
            if self._inbox.steering:
                await self._turn()
            elif (prompt := self._inbox.queued.popleft()) is Command.COMPACT:
                await compact(self.agent.client, self.history)
            else:
                self.history.messages.append(Message("user", prompt))
                await self._turn()

    async def _turn(self) -> None:
        with self.history.record_turn() as turn:
            turn.status = await self.agent.run_turn(self.history, self._inbox)
