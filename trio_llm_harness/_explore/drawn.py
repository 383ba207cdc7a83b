"""The scheduler of a sampled run."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush, heappushpop
from typing import TYPE_CHECKING, Protocol

from trio.lowlevel import Task

from .scheduler import LONGEST_TURN, Scheduler
from .strands import Strand

if TYPE_CHECKING:
    from .._core.world import World


class Strategy(Protocol):
    def meet(self, strand: Strand) -> None:
        """A task has appeared."""

    def due(self, strand: Strand, now: float) -> float:
        """Rank a task that has become runnable. The lowest goes first; `now` is the rank that last did."""


class Drawn(Scheduler):
    """Follows a strategy for `patience` steps. Then it takes turns, so that no task starves."""

    def __init__(
        self,
        strategy: Strategy,
        patience: int,
        study: Callable[[list[Strand]], None] | None,
        *,
        asyncio_tasks: bool,
    ) -> None:
        super().__init__(asyncio_tasks=asyncio_tasks)
        self._study = study
        self._strategy, self._due = strategy, strategy.due
        self._patience = patience
        self._heap: list[tuple[float, int, Strand]] = []
        self._now = 0.0
        self._batch: list[Task] = []
        self._may_skip = False

    def attach(self, world: World, tell: Callable[[str], None]) -> None:
        world.watch.loop.skip_turns(self._go_on)
        super().attach(world, tell)
        self._limits = world.limits

    def on_batch(self, batch: list[Task]) -> None:
        self._batch, self._may_skip = batch, False
        super().on_batch(batch)

    def _go_on(self, task: Task) -> bool:
        """If a turn of Trio's loop would only bring this task back to `on_batch`, make the same pick now.

        A turn for each step costs more than the steps do.
        """
        last, watch, ready = self._last, self._watch, self._ready
        if (
            task is not last.task
            or last is self._body
            or len(self._queue) != (self._placeholder is not None)
            or watch.idle_steps >= self._limits.idle_steps
            or not self._patience
        ):
            return False
        if not self._may_skip:  # only a task that blocks can change this, and that ends the batch
            if self.strands.host is not None or watch.loop.waits_for_io():
                return False
            self._may_skip = True
        chosen = last
        if ready:
            self._patience -= 1
            if self._study is not None:
                self._study([last])
            self._now, _, chosen = heappushpop(self._heap, (self._due(last, self._now), last.number, last))
            if chosen is not (last if self._turn < LONGEST_TURN else next(iter(ready))):
                self._switches.append((last.number, last.steps, chosen.number))
        ready[last] = None
        self._batch.append(self._pick(chosen))
        watch.idle_steps += 1
        return True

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
        self._admit(arrived)
        self._now, _, strand = heappop(self._heap)
        return strand
