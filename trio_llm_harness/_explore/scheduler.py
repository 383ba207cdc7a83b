"""Runs one task at a time, in an order that a strategy draws or a token dictates.

An order is written as its switches: the places where it leaves the plain order. In the plain order a task
goes on until it blocks, and then the task that has waited longest follows. A switch is named by a task's
own step count, so it keeps its meaning when the shrinker drops another.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from heapq import heappop, heappush, heappushpop
from typing import TYPE_CHECKING, Protocol, TypeAlias

from trio.lowlevel import Task

from .._core.sites import quote, task_site
from .plan import Switch

if TYPE_CHECKING:
    from .._core.watch import Watch

LONGEST_TURN = 100
"""In the plain order a task gives way after this many steps, since it may be polling for another."""

Key: TypeAlias = tuple[str, int]
"""A task's name, and how many of that name came before it. It holds from one order to another."""


class Strand:
    """What is known of a task in one run."""

    __slots__ = ("expected", "holds", "key", "number", "priority", "steps", "task")

    def __init__(self, task: Task, number: int, key: Key) -> None:
        self.task = task
        self.number = number
        self.key = key
        self.steps = self.expected = 0
        self.priority = 0.0
        self.holds: dict[int, float] | None = None


class Strands(dict[Task, Strand | None]):
    """The test's tasks, numbered as they first become runnable. Trio's own tasks give `None`."""

    def __init__(self, body: Task, meet: Callable[[Strand], None] = lambda strand: None) -> None:
        self._body = body
        self._meet = meet
        self._names: dict[str, int] = {}
        self.numbered: list[Strand] = []

    def __missing__(self, task: Task) -> Strand | None:
        strand = None
        if is_below(task, self._body):
            self._names[task.name] = ordinal = self._names.get(task.name, -1) + 1
            self.numbered.append(strand := Strand(task, len(self.numbered), (task.name, ordinal)))
            self._meet(strand)
        self[task] = strand
        return strand


class Strategy(Protocol):
    def meet(self, strand: Strand) -> None:
        """A task has appeared."""

    def due(self, strand: Strand, now: float) -> float:
        """Rank a task that has become runnable. The lowest goes first; `now` is the rank that last did."""


class Scheduler:
    """Follows the plain order. Subclasses depart from it."""

    def __init__(self) -> None:
        self._switches: list[tuple[int, int, int]] = []
        self._ready: dict[Strand, None] = {}
        self._turn = 0
        self._body_waits = False

    def attach(self, watch: Watch, tell: Callable[[str], None]) -> None:
        self._watch, self._tell, self._defer = watch, tell, watch.loop.defer
        self.strands = Strands(watch.body, self._meet)
        body = self.strands[watch.body]
        assert body is not None
        self._body = self._last = body

    @property
    def switches(self) -> tuple[Switch, ...]:
        return tuple(map(Switch._make, self._switches))

    def on_batch(self, batch: list[Task]) -> None:
        """Cut a batch down to one of the test's tasks. Trio's own tasks are never held back."""
        ready, strands, last = self._ready, self.strands, self._last
        arrived = []
        system: tuple[Task, ...] = ()
        for task in batch:
            if (strand := strands[task]) is None:
                system += (task,)
            elif strand not in ready:
                ready[strand] = None
                arrived.append(strand)
        if not ready:
            return
        if last is self._body:
            self._body_waits = any(waiter.task is last.task for waiter in self._watch.waiters)
        if len(ready) == len(arrived) == 1:
            chosen = arrived[0]
        elif self._body_waits and self._body in arrived:
            # A test that waited for something sees it as it happens, not after the code has moved on.
            arrived.remove(chosen := self._body)
            self._admit(arrived)
        else:
            plain = last if last in ready and self._turn < LONGEST_TURN else next(iter(ready))
            if (chosen := self._choose(arrived, plain)) is not plain:
                self._switches.append((last.number, last.steps, chosen.number))
        del ready[chosen]
        self._turn = self._turn + 1 if chosen is last else 0
        self._last = chosen
        chosen.steps += 1
        batch.clear()
        batch.append(chosen.task)
        if system:
            batch += system
        if ready:
            self._defer(next(reversed(ready)).task)  # one task in Trio's queue keeps the loop from going idle

    def _meet(self, strand: Strand) -> None:
        pass

    def _admit(self, arrived: list[Strand]) -> None:
        pass

    def _choose(self, arrived: list[Strand], plain: Strand) -> Strand:
        return plain


class Drawn(Scheduler):
    """Follows a strategy for `patience` steps. Then it takes turns, so that no task starves."""

    def __init__(
        self, strategy: Strategy, patience: int, study: Callable[[list[Strand]], None] | None
    ) -> None:
        super().__init__()
        self._study = study
        self._strategy, self._due = strategy, strategy.due
        self._patience = patience
        self._heap: list[tuple[float, int, Strand]] = []
        self._now = 0.0

    def _meet(self, strand: Strand) -> None:
        self._strategy.meet(strand)

    def _admit(self, arrived: list[Strand]) -> None:
        for strand in arrived:
            heappush(self._heap, (self._due(strand, self._now), strand.number, strand))

    def _choose(self, arrived: list[Strand], plain: Strand) -> Strand:
        if not self._patience:
            return next(iter(self._ready))
        self._patience -= 1
        if self._study is not None:
            self._study(arrived)
        if len(arrived) == 1:  # nearly always, the task that has just taken a step
            strand = arrived[0]
            self._now, _, strand = heappushpop(
                self._heap, (self._due(strand, self._now), strand.number, strand)
            )
        else:
            self._admit(arrived)
            self._now, _, strand = heappop(self._heap)
        return strand


class Dictated(Scheduler):
    """Makes the given switches as well as it can, and puts each into words."""

    def __init__(self, switches: Iterable[Switch]) -> None:
        super().__init__()
        self._wanted = {(task, steps): to for task, steps, to in switches}

    def _choose(self, arrived: list[Strand], plain: Strand) -> Strand:
        last, ready = self._last, self._ready
        if (to := self._wanted.get((last.number, last.steps))) is None:
            return plain
        # Once the shrinker has dropped other switches, `to` may be gone. Giving way is often all that counts.
        others = [strand for strand in ready if strand is not last]
        chosen = next((strand for strand in ready if strand.number == to), others[0] if others else plain)
        if chosen is not plain:
            self._tell(f"ran {self._name(chosen)} while {self._name(plain)} {_position(plain)}")
        return chosen

    def _name(self, strand: Strand) -> str:
        if strand is self._body:
            return "the test"
        name, ordinal = strand.key
        has_twin = any(other.key == (name, 1) for other in self.strands.numbered)
        return task_name(strand.task) + (f" #{ordinal + 1}" if has_twin else "")


def _position(strand: Strand) -> str:
    return f"was at {quote(task_site(strand.task))}" if strand.steps else "had yet to start"


def task_name(task: Task) -> str:
    return task.name if " " in task.name else task.name.rpartition(".")[2]


def is_below(task: Task, ancestor: Task) -> bool:
    """Whether a task is `ancestor`, or runs in a nursery below it."""
    while task is not ancestor:
        if (nursery := task.parent_nursery) is None:
            return False
        task = nursery.parent_task
    return True
