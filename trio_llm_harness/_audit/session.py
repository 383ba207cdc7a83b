"""One run of a check: a fresh agent, its tool, and the verbs that checks are written in."""

from __future__ import annotations

import contextvars
import functools
import inspect
import itertools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, TypeAlias

import outcome
import trio
from msgspec.structs import replace

from .. import reply
from .._core.call import Call
from .._core.harness import Harness
from .._core.job import Job, call_async
from .._core.ledger import headline, leaves
from .._core.llm import FakeLLM
from .._core.sites import quote, user_caller
from .._core.waits import Waiter
from .._data.failures import HarnessError, RequestRefused, WaitTimeout
from .._data.reply import ReplyLike
from .._data.request import Request
from .._data.values import brief, plural
from .._explore.failures import raised_at
from .habits import PROMPT, Habits, holds, remark
from .verdicts import BrokenAdapter, Fail

Send: TypeAlias = Callable[[str], Awaitable[str]]
OpenAgent: TypeAlias = Callable[[FakeLLM, Any], AbstractAsyncContextManager[Send]]
Script: TypeAlias = Callable[[Request], ReplyLike]

HOUR = 3_600
DAY = 24 * HOUR
MOST_REQUESTS = 260
"""In one turn. The usual bounds on attempts and on tool steps are 250 or less."""

_MOST_STEPS = 50_000
_SECONDS_TO_LEAVE = 60
_NOTICEABLE_SLEEP = 0.1


def result_for(query: str) -> str:
    return f"The atlas has one page on {query}"


async def lookup(query: str) -> str:
    """Look something up in the atlas.

    Args:
        query: What to look up.
    """
    return result_for(query)


def in_order(*replies: ReplyLike) -> Script:
    """Each reply once, and the last for good."""
    endless = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda request: next(endless)


def describe_error(error: BaseException) -> str:
    return headline(leaves(error)[0])


def raised_where(error: BaseException | None) -> str:
    site = raised_at(error) if error else None
    return f"\n  at {quote(site)}" if site and not site[0].startswith("<frozen") else ""


def task_lines(report: BaseException) -> str:
    """The indented lines of a stall report, which say who waits where."""
    lines = [line for line in str(report).split("\n") if line.startswith("  ")]
    return "".join([f"\n{line}" for line in lines if not line.startswith("  job adapter, from")][:4])


class Turn:
    """One call of `send`."""

    job: Job[object]

    def __init__(self, holder: Job[None], script: Script) -> None:
        self._holder = holder
        self.script = script
        self.calls: list[Call] = []
        """Its requests, less the side requests."""
        self.ran_away = False

    @property
    def ended(self) -> bool:
        return self.job.done or self._holder.done  # a crash in the adapter's nursery ends its block

    @property
    def returned(self) -> bool:
        return isinstance(self.job._result, outcome.Value)

    @property
    def value(self) -> object:
        return self.job._result.value if isinstance(self.job._result, outcome.Value) else None

    @property
    def error(self) -> BaseException | None:
        return self.job.error or self._holder.error

    def says(self, text: str) -> bool:
        return isinstance(self.value, str) and holds(self.value, text)

    def __str__(self) -> str:
        if self.returned:
            return f"send returned {brief(self.value)}"
        if self.error is not None:
            return f"send raised {describe_error(self.error)}"
        return "send was cancelled" if self.ended else "send was still running"


class Session:
    habits: Habits
    """Unset in the plain turn that finds them out."""

    def __init__(self, harness: Harness, *, asyncio: bool) -> None:
        self.harness = harness
        self.world = harness._world
        self.tool = harness.stub(lookup)
        self.blocking_sleep = ""
        """The latest `time.sleep` on the event loop's thread, in words."""
        self.waits_at = ""
        """Where the agent was when a wait for it last ran out."""
        self._start = harness.start_asyncio if asyncio else harness.start
        self._prompts: list[str] = []
        self._turns: list[Turn] = []
        self._send: Callable[[str], Job[object]] | None = None
        self._leave = trio.Event()
        harness.limits.idle_steps = _MOST_STEPS
        harness.llm.always(self._answer)

    async def open(self, open_agent: OpenAgent) -> None:
        async def adapter() -> None:
            with _no_exit():
                await hold()

        async def hold() -> None:
            async with _as_manager(open_agent(self.harness.llm, self.tool)) as send:
                if not callable(send):
                    raise TypeError(f"the adapter must yield `async def send(prompt)`, not {brief(send)}")
                context = contextvars.copy_context()  # as if each turn ran inside the block
                self._send = lambda prompt: context.run(self._start, _sender(send), prompt)
                await self.world.side().run(self._leave.wait)

        self.holder = self._start(adapter)
        if not await self.within(HOUR, lambda: self._send or self.holder.done):
            raise BrokenAdapter(f"the adapter never yielded{self.waits_at}")
        if self.holder.done:
            error = self.holder.error
            how = f"raised {describe_error(error)}" if error else "ended at once"
            raise BrokenAdapter(f"the adapter {how}") from error

    async def leave(self, seconds: float = _SECONDS_TO_LEAVE) -> bool:
        """Leave the adapter's block. Whether that ends in time."""
        self._leave.set()
        return await self.within(seconds, lambda: self.holder.done)

    async def close(self) -> None:
        """Give the agent a moment to end. Whatever is left, the stall watch then unwinds at once."""
        for turn in self._turns:
            turn.job.cancel()
        try:
            if self.world.ledger.stall is None and hasattr(self, "holder") and not self._leave.is_set():
                await self.within(_SECONDS_TO_LEAVE, lambda: all(turn.job.done for turn in self._turns))
                await self.leave()
        finally:
            self._leave.set()
            self.harness.limits.virtual_seconds = self.harness.now + _SECONDS_TO_LEAVE
            self.harness.limits.idle_steps = 2_000

    def begin(self, script: Script, prompt: str = PROMPT) -> Turn:
        """Start a turn. `script` answers all but side requests, until the next turn."""
        assert self._send is not None
        self._prompts.append(prompt)
        turn = Turn(self.holder, script)
        turn.job = self._send(prompt)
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
            self.world.watch.idle_steps = 0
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
        if not (self._turns and hasattr(self, "habits")) or self.habits.is_side(request, self._prompts):
            return reply.auto(remark(call.number))(replace(request, tools=(), tool_choice=None))
        turn = self._turns[-1]
        if len(turn.calls) >= MOST_REQUESTS:
            turn.ran_away = True
            return reply.hang()
        turn.calls.append(call)
        return turn.script(request)


def _sender(agents_send: Send) -> Callable[[str], Awaitable[object]]:
    async def send(prompt: str) -> object:
        with _no_exit():
            return await call_async("send", agents_send, prompt)

    return send


@contextmanager
def _no_exit() -> Iterator[None]:
    try:
        yield
    except SystemExit as exit:
        raise RuntimeError(f"it called sys.exit({exit.code!r})") from exit


def _as_manager(opened: object) -> AbstractAsyncContextManager[Send]:
    if isinstance(opened, AbstractAsyncContextManager):
        return opened
    if inspect.iscoroutine(opened):
        opened.close()
    raise TypeError(
        f"open_agent(llm, tool) must give an async context manager, not {type(opened).__name__}. "
        "Write an `async def` that yields `send`, under @contextlib.asynccontextmanager."
    )
