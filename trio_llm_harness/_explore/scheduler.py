"""Runs one task at a time, in an order that a strategy draws or a token dictates.

An order is written as its switches: the places where it leaves the plain order. In the plain order a task
goes on until it blocks, and then the task that has waited longest follows. A switch is named by a task's
own step count, so it keeps its meaning when the shrinker drops another.

With `asyncio_tasks`, an asyncio task is ordered like any other, and each wait of its that can lag is a step.
Its loop is then no task: it runs whatever is due before the next pick.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from trio.lowlevel import Task

from .._core.sites import quote
from .plan import Plan, Switch
from .strands import Strand, Strands

if TYPE_CHECKING:
    from .._core.aio import Host
    from .._core.world import World

LONGEST_TURN = 100
"""In the plain order a task gives way after this many steps, since it may be polling for another."""


class Scheduler:
    """Follows the plain order. Subclasses depart from it."""

    def __init__(self, *, asyncio_tasks: bool) -> None:
        self._asyncio_tasks = asyncio_tasks
        self._switches: list[tuple[int, int, int]] = []
        self._ready: dict[Strand, None] = {}
        self._turn = self._loop_turn = 0
        self._body_waits = False
        self._placeholder: Task | None = None

    def attach(self, world: World, tell: Callable[[str], None]) -> None:
        self._watch = watch = world.watch
        self._tell, self._queue = tell, watch.loop.queue
        self.strands = Strands(watch.body, self._meet)
        body = self.strands[watch.body]
        assert body is not None
        self._body = self._last = body

    @property
    def switches(self) -> tuple[Switch, ...]:
        return tuple(map(Switch._make, self._switches))

    def meet_asyncio(self, host: Host) -> None:
        if self._asyncio_tasks:
            host.let_tasks_lag()
            self.strands.host = host
        else:
            host.let_io_lag()

    def on_batch(self, batch: list[Task]) -> None:
        """Cut a batch down to one of the test's tasks. Trio's own tasks are never held back."""
        ready, strands = self._ready, self.strands
        if strands.host is not None and self._loop_goes_first(batch):
            return
        if self._placeholder is not None:
            batch.remove(self._placeholder)
            self._placeholder = None
        arrived = []
        system: tuple[Task, ...] = ()
        for task in batch:
            if (strand := strands[task]) is None:
                system += (task,)
            else:
                ready[strand] = None
                arrived.append(strand)
        if not ready:
            return
        if self._last is self._body:
            self._see_if_body_waits()
        if self._body_waits and self._body in arrived:
            # A test that waited for something sees it as it happens, not after the code has moved on.
            arrived.remove(self._body)
            self._admit(arrived)
            batch[:] = (*system, self._pick(self._body))  # the last runs first
        else:
            batch[:] = (self._pick(self._next(arrived)), *system)
        if ready:  # one task in Trio's queue keeps the loop from going idle
            self._placeholder = next(reversed(ready)).task
            self._queue.append(self._placeholder)

    def _loop_goes_first(self, batch: list[Task]) -> bool:
        """If it does, the rest of the batch is put off. A loop that stays busy may be polling for them."""
        if self._last is self._body:
            self._see_if_body_waits()
        attendants = [task for task in batch if self.strands[task] is None]
        self._loop_turn = self._loop_turn + 1 if attendants else 0
        if not 0 < self._loop_turn <= LONGEST_TURN or (self._body_waits and self._body.task in batch):
            return False
        self._queue += [task for task in batch if self.strands[task] is not None]
        batch[:] = attendants
        return True

    def _see_if_body_waits(self) -> None:
        self._body_waits |= any(waiter.task is self._body.task for waiter in self._watch.waiters)

    def _next(self, arrived: list[Strand]) -> Strand:
        ready, last = self._ready, self._last
        if len(ready) == len(arrived) == 1:
            return arrived[0]
        plain = last if last in ready and self._turn < LONGEST_TURN else next(iter(ready))
        if (chosen := self._choose(arrived, plain)) is not plain:
            self._switches.append((last.number, last.steps, chosen.number))
        return chosen

    def _pick(self, chosen: Strand) -> Task:
        del self._ready[chosen]
        self._turn = self._turn + 1 if chosen is self._last else 0
        self._last = chosen
        chosen.steps += 1
        if chosen is self._body:
            self._body_waits = False
        return chosen.task

    def _meet(self, strand: Strand) -> None:
        pass

    def _admit(self, arrived: list[Strand]) -> None:
        pass

    def _choose(self, arrived: list[Strand], plain: Strand) -> Strand:
        return plain


class Dictated(Scheduler):
    """Makes the given switches as well as it can, and puts each into words."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(asyncio_tasks=plan.asyncio_tasks)
        self._wanted = {(task, steps): to for task, steps, to in plan.switches or ()}

    def _choose(self, arrived: list[Strand], plain: Strand) -> Strand:
        last, ready = self._last, self._ready
        if (to := self._wanted.get((last.number, last.steps))) is None:
            return plain
        # Once the shrinker has dropped other switches, `to` may be gone. Giving way is often all that counts.
        others = [strand for strand in ready if strand is not last]
        chosen = next((strand for strand in ready if strand.number == to), others[0] if others else plain)
        if chosen is not plain:
            name = self.strands.name_of
            position = f"was at {quote(plain.site())}" if plain.steps else "had yet to start"
            self._tell(f"ran {name(chosen)} while {name(plain)} {position}")
        return chosen
