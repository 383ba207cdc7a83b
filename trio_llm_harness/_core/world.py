"""What the parts of one harness share."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import trio
from trio.testing import MockClock

from .._data.failures import Misuse
from .clock import Clock
from .ledger import Ledger
from .limits import Limits
from .sides import TRIO, Side
from .stall_report import stall_report
from .timeline import Timeline
from .trio_internals import is_closed
from .watch import Watch

if TYPE_CHECKING:
    from .endpoint import BaseCall, Endpoint
    from .entered import Entered
    from .explorer import Explorer
    from .gate import Gate
    from .job import Job
    from .scenario import Scenario
    from .sites import Site

__tracebackhide__ = True


class World:
    def __init__(self, mock: MockClock, seed: int, explorer: Explorer | None = None) -> None:
        self.seed = seed
        self.clock = Clock(mock)
        self.limits = Limits()
        self.timeline = Timeline(self.clock)
        self.ledger = Ledger(self.timeline)
        self.watch = Watch(self.clock, self.limits, self.ledger, self, seed)
        self.cleanup = ExitStack()
        """Undone when the harness closes, after its checks."""
        self.closed = False
        self.hosted_by: trio.Nursery | None = None
        self.explorer = explorer
        self.side: Callable[[], Side] = lambda: TRIO
        """The side that the current caller is on."""
        self.asyncio: Any = None
        """The asyncio loop, once a job has needed one."""
        self.requests = self.jobs = 0
        self.names: dict[str, itertools.count[int]] = {}
        self.endpoints: list[Endpoint[Any]] = []
        self.gates: list[Gate[Any]] = []
        self.scenarios: list[Scenario[Any]] = []
        self.entered: list[Entered[Any]] = []
        self.unentered: dict[object, tuple[str, Site]] = {}
        """Blocks that were made and not yet entered, each with what to say if it stays so."""
        self.running: dict[Job[Any], None] = {}
        self.unread: dict[Job[Any], None] = {}
        self.open_streams: dict[BaseCall, Site | None] = {}
        self.collected_streams: dict[BaseCall, Site | None] = {}

    @property
    def nursery(self) -> trio.Nursery | None:
        """The harness's nursery, while it takes new tasks."""
        return None if self.hosted_by is None or is_closed(self.hosted_by) else self.hosted_by

    def block(
        self, verb: str, manager: AbstractContextManager[object], site: Site
    ) -> AbstractContextManager[None]:
        """`manager`, which has to be entered, and is also left if the run is abandoned inside it."""
        self.unentered[manager] = (f"{verb} was called without `with`, so it did nothing.", site)
        return self._block(manager)

    @contextmanager
    def _block(self, manager: AbstractContextManager[object]) -> Iterator[None]:
        del self.unentered[manager]
        with self.cleanup.enter_context(ExitStack()) as block:
            block.enter_context(manager)
            yield

    def check_open(self) -> None:
        if self.closed:
            raise Misuse(
                "this harness's test has ended. A harness, and every model, client, stub and gate made from "
                "it, lasts for one test: build them in the test or in a function-scoped fixture."
            )

    def open_nursery(self) -> trio.Nursery:
        self.check_open()
        if self.nursery is None:
            raise Misuse("the harness has ended its jobs and can start no more: the test is being torn down")
        return self.nursery

    def need_explorer(self, verb: str) -> Explorer:
        self.check_open()
        if self.explorer is None:
            raise Misuse(
                f"{verb} needs the test to be run many times, and this one is not being explored. "
                "Mark it with @pytest.mark.explore, or run it with explore(test)."
            )
        return self.explorer

    def unique(self, name: str) -> str:
        """`name` the first time, then `name 2` and so on."""
        number = next(self.names.setdefault(name, itertools.count(1)))
        return name if number == 1 else f"{name} {number}"

    def abandon(self) -> None:
        """Undo everything now, since the run will not get as far as closing the harness."""
        self.closed = True
        self.watch.loop.abandon(self.watch.body)
        self.cleanup.close()

    def blame_job(self) -> BaseException | None:
        for job in list(self.unread):
            if (error := job.error) is not None and not self.ledger.is_forgiven(error):
                return error
        return None

    def report(self, reason: str, advice: str = "") -> str:
        return stall_report(self, reason, advice)
