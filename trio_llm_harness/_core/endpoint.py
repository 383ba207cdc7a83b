"""A scripted async endpoint: what the fake model and a stub have in common."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final, Generic, Literal, TypeVar

from .._data.failures import Misuse, ScriptError
from .._data.values import check_count, check_function, not_async, plural
from .gate import Gate, Hold
from .ledger import FAILURES, headline
from .sites import Site, direct_caller, quote, user_caller, where
from .waits import Room, Waiter, notify

if TYPE_CHECKING:
    from .world import World

__tracebackhide__ = True

State = Literal["pending", "streaming", "completed", "failed", "abandoned"]
When = Callable[..., object]

UNSCRIPTED: Final = object()


class StaleAnswer(Misuse):
    """The test answered a call that was not waiting for it."""


class BaseCall:
    """One call of an endpoint."""

    __slots__ = (
        "_awaiting",
        "_end",
        "_ended",
        "_endpoint",
        "_error",
        "_hold",
        "_started",
        "_taken_at",
        "number",
    )

    number: int
    """Its place in the order of arrival, from 1."""
    _taken_at: Site | None

    def __init__(self, endpoint: Endpoint[Any]) -> None:
        self._endpoint = endpoint
        self._end: State | None = None
        self._error: BaseException | None = None
        self._hold: Hold | None = None
        self._awaiting: bool | None = None  # None if its answer never was the test's to give
        endpoint._calls.append(self)
        self.number = len(endpoint._calls)
        self._started = self._ended = endpoint._world.timeline._add(self, "arrived")

    @property
    def label(self) -> str:
        """Its name in reports, such as `request #2`."""
        return f"{self._endpoint._noun} #{self.number}"

    @property
    def state(self) -> State:
        """`"abandoned"` means that the caller left before the end."""
        return self._end or "pending"

    @property
    def error(self) -> BaseException | None:
        """What it failed with."""
        return self._error

    @property
    def started_at(self) -> float:
        """When it arrived, on the scale of `harness.now`."""
        return self._endpoint._world.clock.since_open(self._started)

    @property
    def ended_at(self) -> float | None:
        """When it ended, if it has."""
        return self._endpoint._world.clock.since_open(self._ended) if self._end else None

    def release(self) -> None:
        """Let this one call through the gate that holds it. Repeating it does nothing."""
        if self._hold is None:
            raise Misuse(f"{self.label} has not been held at a gate, so there is nothing to release")
        self._hold.release()

    def __repr__(self) -> str:
        return f"<{self.label}, {self.state}>"

    def _finish(self, state: State, error: BaseException | None = None) -> None:
        if self._end is None:
            self._end, self._error = state, error
            self._ended = self._endpoint._world.timeline._add(self, state)
            if self._awaiting:
                self._awaiting = False
            if self._hold is not None:
                self._hold._leave()

    def _check_awaiting(self) -> None:
        self._endpoint._world.check_open()
        if self._awaiting:
            return
        if self._awaiting is None:
            why = "the script answers it. To answer by hand, script reply.manual() or use harness.scenario()"
        else:
            why = "its caller has left" if self._end == "abandoned" else "it has been answered"
        raise StaleAnswer(f"{self.label} is no longer awaiting a response: {why}")

    def _status(self) -> str:
        """What an unfinished call is waiting for."""
        if self._hold is not None and not self._hold._passed.is_set():
            return self._hold._status()
        if not self._awaiting:
            return "is running"
        if self._taken_at is None:
            return "waits for the test, which has not taken it with next_call()"
        return f"was taken at {where(self._taken_at)} and never answered with {self._how_to_answer()}"

    def _how_to_answer(self) -> str:
        raise NotImplementedError

    def _narrate(self, kind: str) -> str:
        return f"failed: {headline(self._error)}" if kind == "failed" and self._error else kind


class Pushed:
    """What one `push` queued, less what has been used. It also holds a matched fallback, or a gate."""

    __slots__ = ("items", "optional", "site", "when")

    def __init__(self, items: list[Any], when: When | None, optional: bool, site: Site) -> None:
        self.items = items  # next one last
        self.when = when
        self.optional = optional
        self.site = site


C = TypeVar("C", bound=BaseCall)


class Endpoint(Generic[C]):
    def __init__(self, world: World, noun: str) -> None:
        world.check_open()
        world.endpoints.append(self)
        self._world = world
        self._noun = noun
        self._calls: list[C] = []
        self._queue: deque[Pushed] = deque()
        self._fallback: Any = UNSCRIPTED
        self._matched_fallbacks: deque[Pushed] = deque()  # newest first, like the gates
        self._gates: deque[Pushed] = deque()
        self._untaken: deque[C] = deque()
        self._room: Room = {}

    @property
    def calls(self) -> list[C]:
        """The calls so far, in order of arrival."""
        return self._calls.copy()

    def push(self, *replies: Any, when: When | None = None, optional: bool = False) -> None:
        """Queue replies for one use each, first in, first out.

        Args:
            replies: What to answer with.
            when: Use them only for calls that this predicate accepts; other calls skip them.
            optional: Let them stay unused. Otherwise an unused one fails the test.
        """
        if when is not None or self._world.closed:
            self._check_when(when)
        if replies:
            items = [self._accept(replies[0])] if len(replies) == 1 else [*map(self._accept, replies[::-1])]
            self._queue.append(pushed := Pushed(items, when, optional, direct_caller()))
            if self._world.explorer is not None:
                self._world.explorer.pushed(self, pushed)

    def always(self, reply: Any, *, when: When | None = None) -> None:
        """Set the answer for calls that the queue has nothing for.

        Those with `when` stack over the plain one, newest first. A new plain one replaces the old.
        """
        self._check_when(when)
        if when is None:
            self._fallback = self._accept(reply)
        else:
            self._matched_fallbacks.appendleft(Pushed([self._accept(reply)], when, True, direct_caller()))

    def gate(self, when: When | None = None) -> Gate[C]:
        """Hold each new call before its answer begins, until the gate is released.

        A newer gate takes new calls, while an older one keeps those it holds.
        """
        self._check_when(when)
        gate: Gate[C] = Gate(self._world, site := direct_caller())
        self._gates.appendleft(Pushed([gate], when, True, site))
        return gate

    async def wait(self, count: int = 1, *, within: float | None = None) -> C:
        """Wait until `count` calls have arrived, past ones included, and return call number `count`.

        Virtual time passes, up to `within` seconds.
        """
        self._world.check_open()
        check_count("count", count, least=1)
        calls = self._calls
        waiter = Waiter(
            lambda: calls[count - 1] if len(calls) >= count else None,
            lambda: f"for {self._noun} #{count}, but {self._arrived()}",
        )
        return await self._world.watch.wait(waiter, self._room, within)

    async def next_call(self, *, within: float | None = None) -> C:
        """Wait for the next call that waits for the test's answer. Each is returned once.

        Virtual time passes, up to `within` seconds.
        """
        self._world.check_open()
        site = user_caller()

        def take() -> C | None:
            while self._untaken:
                if (call := self._untaken.popleft())._awaiting:
                    call._taken_at = site
                    return call
            return None

        def describe() -> str:
            why = f"each of the {len(self._calls):,} so far was taken, scripted or given up"
            return f"in next_call() for a new {self._noun}, but {why if self._calls else 'none arrived'}"

        return await self._world.watch.wait(Waiter(take, describe), self._room, within)

    def _accept(self, reply: Any) -> Any:
        """Check what the test scripts, at the line that scripts it."""
        return reply

    def _check_when(self, when: When | None) -> None:
        self._world.check_open()
        if when is not None:
            check_function("when", when)
            if inspect.iscoroutinefunction(when):
                raise TypeError("when must be a plain function that returns true or false, not an async one")

    def _arrived(self) -> str:
        return f"only {len(self._calls):,} arrived" if self._calls else "none arrived"

    def _take(self, call: C, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The call's scripted answer, or `UNSCRIPTED`."""
        if queue := self._queue:
            index = 0 if queue[0].when is None else self._first_match(queue, call, args, kwargs)
            if index is not None:
                items = queue[index].items
                if len(items) == 1:
                    del queue[index]
                return items.pop()
        fallbacks = self._matched_fallbacks
        if fallbacks and (index := self._first_match(fallbacks, call, args, kwargs)) is not None:
            return fallbacks[index].items[0]
        return self._fallback

    def _hold_at_gate(self, call: C, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hold | None:
        self._gates = gates = deque(entry for entry in self._gates if not entry.items[0].released)
        if (index := self._first_match(gates, call, args, kwargs)) is not None:
            call._hold = gates[index].items[0]._admit(call)
        return call._hold

    def _first_match(
        self, entries: deque[Pushed], call: C, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> int | None:
        for index, entry in enumerate(entries):
            try:
                if entry.when is None or ((held := entry.when(*args, **kwargs)) and not_async("it", held)):
                    return index
            except FAILURES as error:
                raise self._script_error(call, "the when= function", error, entry.site) from error
        return None

    def _script_error(
        self, call: C, what: str, error: BaseException, site: Site | None = None
    ) -> ScriptError:
        failure = ScriptError(
            f"{what} raised {headline(error)} for {call.label}. That fails the test, "
            "even if the code under test catches it." + (f"\n  scripted at {quote(site)}" if site else "")
        )
        failure.__cause__ = error
        return self._world.ledger.record(failure)

    def _await_test(self, call: C) -> None:
        """Leave the call's answer to the test."""
        call._awaiting, call._taken_at = True, None
        self._untaken.append(call)
        notify(self._room)

    def _unused(self) -> Iterator[Pushed]:
        return (pushed for pushed in self._queue if not pushed.optional)

    def _describe(self, item: Any) -> str:
        raise NotImplementedError

    def _describe_pushed(self, pushed: Pushed) -> str:
        more = f" and {plural(len(pushed.items) - 1, 'other')}" if len(pushed.items) > 1 else ""
        return f"{self._describe(pushed.items[-1])}{more}, scripted at {quote(pushed.site)}"
