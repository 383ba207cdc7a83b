"""Gates: places where callers wait until the test lets them through."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import trio

from .._data.values import check_count, plural
from .sites import Site, where
from .waits import Room, Waiter, notify

if TYPE_CHECKING:
    from .timeline import Subject
    from .world import World

__tracebackhide__ = True

C = TypeVar("C")


class Hold:
    """One caller at one gate. `started()` returns it for a caller of `gate.hold()`."""

    __slots__ = ("_gate", "_passed", "_subject")

    def __init__(self, gate: Gate[Any], subject: Subject | None) -> None:
        self._gate = gate
        self._subject = subject
        self._passed = trio.Event()

    @property
    def label(self) -> str:
        """Who is held."""
        return self._subject.label if self._subject else "a caller of hold()"

    def release(self) -> None:
        """Let this one caller through. Repeating it does nothing."""
        if self._leave():
            self._gate._world.timeline._add(self._subject or self._gate, "released", "let through")
        self._passed.set()

    def _leave(self) -> bool:
        if not self._gate.released:
            self._gate._together.discard(self)
        return self._gate._held.pop(self, False)

    def _status(self) -> str:
        return f"is held at {self._gate.label} (made at {where(self._gate._site)}), which was never released"


class Gate(Generic[C]):
    """Holds callers until the test releases them. Leaving its `with` block releases it.

    A caller that is cancelled while held leaves the gate as it was.
    """

    def __init__(self, world: World, site: Site) -> None:
        world.check_open()
        world.gates.append(self)
        self.label = f"gate {len(world.gates)}"
        self._world = world
        self._site = site
        self._released = trio.Event()
        self._arrive, self._arrivals = trio.open_memory_channel[Hold](math.inf)
        self._together: set[Hold] = set()  # the untaken arrivals, less those that left while it was shut
        self._held: dict[Hold, bool] = {}
        self._room: Room = {}

    @property
    def released(self) -> bool:
        """Whether `release` has been called."""
        return self._released.is_set()

    @property
    def held(self) -> int:
        """How many callers it holds now."""
        return len(self._held)

    @overload
    async def started(self, *, within: float | None = None) -> C: ...
    @overload
    async def started(self, count: int, *, within: float | None = None) -> list[C]: ...
    async def started(self, count: int | None = None, *, within: float | None = None) -> C | list[C]:
        """Wait for a held caller that no earlier `started` returned, and return its call.

        With `count`, wait until it holds that many at once, and return a list. Callers that have left, as
        after a timeout, are passed over. Virtual time passes, up to `within` seconds.
        """
        self._world.check_open()
        wanted = 1 if count is None else check_count("count", count, least=1)

        def take() -> list[C] | None:
            if (self._untaken if count is None else len(self._together)) < wanted:
                return None
            calls: list[Any] = []
            while len(calls) < wanted:
                hold = self._arrivals.receive_nowait()
                if count is None or hold in self._together:
                    self._together.discard(hold)
                    calls.append(hold._subject or hold)
            return calls

        def describe() -> str:
            why = "it is released, so it holds nobody new" if self.released else f"{self._untaken} came"
            if not self.released and (left := self._untaken - len(self._together)):
                why += f" and {left} left again"
            return f"for {plural(wanted, 'new caller')} at {self.label}, but {why}"

        calls = await self._world.watch.wait(Waiter(take, describe), self._room, within)
        return calls[0] if count is None else calls

    def release(self) -> None:
        """Let through everyone held now, and everyone who comes later. Repeating it does nothing."""
        self._released.set()
        for hold in list(self._held):
            hold.release()

    async def hold(self) -> None:
        """Wait here until released. Put it in any code that the test should be able to pause."""
        self._world.check_open()
        side = self._world.side()
        await side.checkpoint()
        if (hold := self._admit(None)) is not None:
            try:
                await side.run(hold._passed.wait)
            finally:
                if hold._leave():
                    self._world.timeline._add(self, "abandoned", "a held caller is cancelled")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return (
            f"<Gate {'released' if self.released else f'holding {self.held}'}, made at {where(self._site)}>"
        )

    @property
    def _untaken(self) -> int:
        return self._arrivals.statistics().current_buffer_used

    def _admit(self, call: Any) -> Hold | None:
        if self.released:
            return None
        hold = Hold(self, call)
        self._held[hold] = True
        self._world.timeline._add(call or self, "held", f"held at {self.label}" if call else "holds a caller")
        self._arrive.send_nowait(hold)
        self._together.add(hold)
        notify(self._room)
        return hold

    def _free_holds(self) -> list[Hold]:
        return [hold for hold in self._held if hold._subject is None]

    def _narrate(self, kind: str) -> str:
        return kind
