"""One run of a check: a fresh agent, its tool, and the verbs that checks are written in."""

from __future__ import annotations

import functools
from collections.abc import Callable

import trio
from msgspec.structs import replace

from .. import reply
from .._core.harness import Harness
from .._core.sites import quote, user_caller
from .._core.waits import Waiter
from .._data.failures import HarnessError, RequestRefused, WaitTimeout
from .._data.reply import ReplyLike
from .._data.request import Request
from .._data.values import plural
from .adapter import Adapter, OpenAgent
from .evidence import describe_error, task_lines
from .habits import PROMPT, Habits, remark
from .tool import lookup, result_for
from .turn import Script, Turn
from .verdicts import BrokenAdapter, Fail

HOUR = 3_600
DAY = 24 * HOUR
MOST_REQUESTS = 260
"""In one turn. The usual bounds on attempts and on tool steps are 250 or less."""

_MOST_STEPS = 50_000
_SECONDS_TO_LEAVE = 60
_NOTICEABLE_SLEEP = 0.1


class Session:
    """It has no `habits` in the plain turn that finds them out."""

    def __init__(
        self, harness: Harness, open_agent: OpenAgent, habits: Habits | None, *, asyncio: bool
    ) -> None:
        self.harness = harness
        self.world = harness._world
        self.tool = harness.stub(lookup)
        self.blocking_sleep = ""
        """The latest `time.sleep` on the event loop's thread, in words."""
        self.waits_at = ""
        """Where the agent was when a wait for it last ran out."""
        self._habits = habits
        self._prompts: list[str] = []
        self._turns: list[Turn] = []
        harness.limits.idle_steps = _MOST_STEPS
        harness.llm.always(self._answer)
        harness.llm.enable_rules(*habits.unsure_rules if habits else ())
        self.adapter = Adapter(harness, open_agent, self.tool, asyncio=asyncio)

    @property
    def habits(self) -> Habits:
        assert self._habits is not None
        return self._habits

    async def wait_until_open(self) -> None:
        adapter = self.adapter
        if not await self.within(HOUR, lambda: adapter.send or adapter.job.done):
            raise BrokenAdapter(f"the adapter never yielded{self.waits_at}")
        if adapter.job.done:
            error = adapter.job.error
            how = f"raised {describe_error(error)}" if error else "ended at once"
            raise BrokenAdapter(f"the adapter {how}") from error

    async def leave(self, seconds: float = _SECONDS_TO_LEAVE) -> bool:
        """Leave the adapter's block. Whether that ends in time."""
        self.adapter.leaving.set()
        return await self.within(seconds, lambda: self.adapter.job.done)

    async def close(self) -> None:
        """Give the agent a moment to end. Whatever is left, the stall watch then unwinds at once."""
        for turn in self._turns:
            turn.job.cancel()
        try:
            if self.world.ledger.stall is None and not self.adapter.leaving.is_set():
                await self.within(_SECONDS_TO_LEAVE, lambda: all(turn.job.done for turn in self._turns))
                await self.leave()
        finally:
            self.adapter.leaving.set()
            self.harness.limits.virtual_seconds = self.harness.now + _SECONDS_TO_LEAVE
            self.harness.limits.idle_steps = 2_000

    def begin(self, script: Script, prompt: str = PROMPT) -> Turn:
        """Start a turn. `script` answers all but side requests, until the next turn."""
        assert self.adapter.send is not None
        self._prompts.append(prompt)
        turn = Turn(self.adapter.send(prompt), self.adapter.job, script)
        self._turns.append(turn)
        return turn

    async def send(self, script: Script, prompt: str = PROMPT) -> Turn:
        """A whole turn. One that does not end fails the check."""
        turn = await self.watch(script, prompt)
        if not turn.ended:
            raise Fail(self.describe_endless(turn))
        return turn

    async def watch(self, script: Script, prompt: str = PROMPT) -> Turn:
        """A turn, until it ends, runs away or has taken a day."""
        turn = self.begin(script, prompt)
        await self.within(DAY, lambda: turn.ended or turn.ran_away)
        return turn

    def describe_endless(self, turn: Turn) -> str:
        if turn.ran_away:
            return f"it was still going after {MOST_REQUESTS} requests in {self.harness.now:,.0f} s"
        return f"send had not ended after a day and {plural(len(turn.calls), 'request')}{self.waits_at}"

    async def within(self, seconds: float, condition: Callable[[], object] = lambda: False) -> bool:
        """Whether the condition comes true in that much virtual time."""
        began, spent = self.harness.now, 0.0
        while True:
            # Polling is not spinning, so the count of steps starts afresh as time passes.
            stretch = min(max(10, spent / 4), seconds - spent)
            self.world.watch.progress()
            waiter = Waiter(lambda: bool(condition()) or None, lambda: "for the agent", blames_jobs=False)
            try:
                return await self.world.watch.wait(waiter, None, stretch)
            except WaitTimeout as timeout:
                self.waits_at = task_lines(timeout)
            if (spent := self.harness.now - began) > seconds - 1e-6:
                return False

    def tool_takes(self, seconds: float, *, on: str | None = None, error: Exception | None = None) -> None:
        """Make the tool slow, for one query or for all, and perhaps fail in the end."""

        async def slow(query: str) -> str:
            await self.world.side().run(functools.partial(trio.sleep, seconds))
            if error is not None:
                raise error
            return result_for(query)

        self.tool.always(slow, when=lambda query: on in (None, query))

    @property
    def queries(self) -> list[object]:
        """What the tool has been called with."""
        return [call.arguments["query"] for call in self.tool.calls]

    @property
    def refusal(self) -> RequestRefused | None:
        """The first request that the provider would have refused."""
        return next((e for e in self.world.ledger.errors if isinstance(e, RequestRefused)), None)

    @property
    def blocking_client(self) -> str:
        """The harness's words for a sync client that holds up the event loop, if one had to wait."""
        errors = [error for error in self.world.ledger.errors if type(error) is HarnessError]
        return f"a blocking client holds up the event loop{task_lines(errors[0])}" if errors else ""

    def note_blocking_sleep(self, seconds: float) -> None:
        if seconds >= _NOTICEABLE_SLEEP:
            self.blocking_sleep = (
                f"time.sleep({seconds:g}) blocks the event loop\n  at {quote(user_caller())}"
            )

    def _answer(self, request: Request) -> ReplyLike:
        call = self.harness.llm._calls[-1]
        if not (self._turns and self._habits) or self.habits.is_side(request, self._prompts):
            return reply.auto(remark(call.number))(replace(request, tools=(), tool_choice=None))
        turn = self._turns[-1]
        if len(turn.calls) >= MOST_REQUESTS:
            turn.ran_away = True
            return reply.hang()
        turn.calls.append(call)
        return turn.script(request)
