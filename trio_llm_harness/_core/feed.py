"""Replies that are not known in advance: from a stream function, an async function or the test itself."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterable, Awaitable, Callable
from typing import TYPE_CHECKING

import trio

from .._data.marks import Action, Ending, Fail, Sleep
from .._data.reply import Reply, as_events
from .._data.sources import Streamed
from .._data.values import plural, wrong_type
from ..events import Event, StepStart
from .ledger import FAILED_CHECKS

if TYPE_CHECKING:
    from .player import Player, Step

__tracebackhide__ = True

# A stream function fails its stream by raising. These, though, are slips in the function itself.
_SLIPS = (*FAILED_CHECKS, ArithmeticError, AttributeError, LookupError, NameError, TypeError)


class Feed:
    """Adds steps to a player as they become known, with the reply's marks in their places.

    Functions run in a task of their own. A reader that is cancelled therefore does not kill them, and
    they run on Trio whichever loop the reader is on.
    """

    def __init__(self, player: Player, opening: Step) -> None:
        self._player = player
        self._opening = opening
        self._marks: dict[int | None, list[Action]] = {}
        self._each = 0.0
        self._deltas = 0
        self._news = trio.Event()
        self._demand = trio.Event()
        self._tasks: dict[trio.CancelScope, trio.Event] = {}
        self.active = True
        self.begun = False

    def follow(self, reply: Reply) -> None:
        self._each = reply.each
        for mark in sorted(reply.marks, key=lambda mark: isinstance(mark.action, Ending)):
            self._marks.setdefault(mark.after, []).append(mark.action)
        if isinstance(source := reply.source, Streamed):
            self.spawn(lambda: self._pull(source))
        else:
            call = self._player.call
            call._llm._await_manual(call)

    def dress(self, reply: Reply) -> Reply:
        """An answer given by hand, with the modifiers of the `reply.manual()` that it answers."""
        marks, self._marks = self._marks, {}
        for after, actions in marks.items():
            for action in actions:
                reply = reply._mark(action, after)
        return reply.paced(reply.first, reply.each or self._each)

    def send(self, event: Event) -> None:
        self._begin()
        steps = self._player.steps
        if type(event) is not StepStart:
            steps += self._marks.pop(0, ())
        if event.is_delta and self._deltas and self._each:
            steps.append(Sleep(self._each))
        steps.append([event])
        if event.is_delta:
            self._deltas += 1
            steps += self._marks.pop(self._deltas, ())
        self._news.set()

    def end(self) -> None:
        self._begin()
        self._player.steps += (*self._marks.pop(0, ()), *self._marks.pop(None, ()))
        if self._marks:
            call, after = self._player.call, next(iter(self._marks))
            error = ValueError(f"after={after} is past the end: it sent {plural(self._deltas, 'delta')}")
            self.fail(call._llm._script_error(call, "the reply", error))
        self.finish()

    def fail(self, error: BaseException) -> None:
        self._player.steps.append(Fail(error))
        self.finish()

    def finish(self) -> None:
        self.active = False
        self._news.set()

    async def wait(self) -> None:
        if self.active:
            self._news = trio.Event()
            self._demand.set()
            await self._news.wait()

    def spawn(self, async_fn: Callable[[], Awaitable[None]]) -> None:
        scope, done = trio.CancelScope(), trio.Event()

        async def script() -> None:
            try:
                with scope:
                    await async_fn()
            finally:
                done.set()

        call = self._player.call
        call._llm._world.open_nursery().start_soon(script, name=f"the script of {call.label}")
        self._tasks[scope] = done

    def stop(self) -> None:
        for scope in self._tasks:
            scope.cancel()

    @property
    def busy(self) -> bool:
        return not all(done.is_set() for done in self._tasks.values())

    async def stopped(self) -> None:
        """Wait for the functions' own clean-up."""
        with trio.CancelScope(shield=True):
            for done in list(self._tasks.values()):
                await done.wait()

    def _begin(self) -> None:
        if not self.begun:
            self.begun = True
            self._player.steps.append(self._opening)

    async def _pull(self, source: Streamed) -> None:
        call = self._player.call
        try:
            await self._demand.wait()
            events = source.function(call._original)
            if not isinstance(events, AsyncIterable):
                if inspect.iscoroutine(events):
                    events.close()
                raise wrong_type("its result", "an async iterable (an async def with yield)", events)
            await self._drain(events)
        except _SLIPS as error:
            self.fail(call._llm._script_error(call, "the stream function", error))
        except Exception as error:
            self.fail(error)
        else:
            self.end()

    async def _drain(self, events: AsyncIterable[Event]) -> None:
        call, count = self._player.call, 0
        world = call._llm._world
        try:
            async for event in events:
                if (count := count + 1) > world.limits.stream_events:
                    world.watch.stall(
                        f"the stream function of {call.label} passes limits.stream_events ({count - 1:,})",
                        "Look for a reader that never stops, or raise harness.limits.stream_events.",
                    )
                    await trio.sleep_forever()
                self._demand = trio.Event()
                self.send(*as_events([event]))
                await self._demand.wait()
        finally:
            if inspect.isasyncgen(events):
                await events.aclose()
