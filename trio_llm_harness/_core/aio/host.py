"""Hosts a harness's asyncio loop, from its first job until the harness's nursery is cancelled."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import outcome
import trio

from ..._data.failures import TaskLeak
from ..sides import TRIO
from ..sites import Site, is_library, quote, where
from ..verdict import add_note
from ..waits import Waiter
from .asyncio_internals import (
    awaits_no_future,
    forget,
    is_unretrieved,
    run_handle,
    stepped_task,
    wrapping_anyio_threads,
)
from .generators import Generators
from .lag import IoLag, TaskLag, stands_for
from .loop import Loop
from .offline import stay_offline
from .side import AsyncioSide
from .tasks import (
    COLLECTOR,
    Origin,
    Task,
    follows_job,
    frames_of,
    inherited,
    is_users,
    name_of,
    origin_here,
    task_leak,
    undo_trio_wait,
    waiting_site,
)
from .threads import Threads
from .trio_asyncio_internals import running_loop

if TYPE_CHECKING:
    from ..job import Job
    from ..world import World

__tracebackhide__ = True

_DRIVER = "the asyncio loop"
"""The name of the Trio task that runs the callbacks. Those of its attendants begin with it."""


def host_of(world: World) -> Host:
    """The world's host, which starts on first use."""
    host: Host | None = world.asyncio
    if host is None or host.closed.is_set():  # a stall that was then forgiven can close it
        host = world.asyncio = Host(world, host.on_step if host else [])
    return host


class Host:
    def __init__(self, world: World, on_step: list[Callable[[Job[Any] | None, Task], None]]) -> None:
        nursery = world.open_nursery()
        self.on_step = on_step
        """Called after each step of a task, with its job and the task."""
        self.tasks: dict[Task, Origin] = {}
        """The unfinished tasks, oldest first."""
        self.jobs: dict[Job[Any], Task] = {}
        self.closed = trio.Event()
        self.at_close: list[Callable[[], None]] = []
        self._world = world
        self._failed: dict[Task, Origin] = {}
        self._excused: set[Task] = set()
        self._stepping: Origin | None = None
        self._threads = Threads(world.watch.outside)
        self.loop = loop = Loop(world.clock.read, self._threads, self)
        self._generators = Generators(loop)
        side = AsyncioSide(loop)
        world.side = lambda: side if running_loop() is loop else TRIO
        world.cleanup.enter_context(
            wrapping_anyio_threads(lambda work: self._threads.adopt(work) if running_loop() is loop else work)
        )
        stay_offline(world.cleanup)
        nursery.start_soon(self._drive, name=_DRIVER)
        nursery.start_soon(self._keep, name=f"{_DRIVER}'s keeper")
        if world.explorer is not None:
            world.explorer.meet_asyncio(self)

    def let_io_lag(self) -> None:
        self.loop.lag = IoLag(self.loop, self._world.open_nursery())

    def let_tasks_lag(self) -> None:
        self.loop.lag = TaskLag(self.loop, self._world.cleanup)

    def is_attendant(self, task: trio.lowlevel.Task) -> bool:
        """Whether a Trio task only runs the loop, ends one of its waits or follows one of its jobs."""
        return task.name.startswith(_DRIVER) or task.context.get(follows_job, False)

    def hides_step(self, task: trio.lowlevel.Task) -> bool:
        """Whether a step that a Trio task has taken is no point for an interrupt. A job's end is one."""
        return task.name.startswith(_DRIVER) or any(job._trio_task is task for job in self.jobs)

    # For the explorer, which cannot import this package: it works without trio-asyncio.
    stands_for = staticmethod(stands_for)
    name_of = staticmethod(name_of)
    frames_of = staticmethod(frames_of)

    def site_of(self, task: Task) -> Site | None:
        """The user's line where a task waits, or else the one that led to its creation."""
        if task not in self.tasks:
            return None
        site = waiting_site(task)
        return site if site and not is_library(site[0]) else self.tasks[task].site or site

    def describe(self, job: Job[Any] | None) -> list[str]:
        """For a stall report: where a job's tasks wait. `None` stands for every job that has ended."""
        lines = []
        for task, origin in self.tasks.items():
            if (origin.job if origin.job in self.jobs else None) is job:
                name = job.label if job and task is self.jobs[job] else f"asyncio task {name_of(task)}"
                site = waiting_site(task)
                lines.append(f"{name}, at {quote(site)}" if site else f"{name}, from {quote(origin.site)}")
        return lines

    def leak(self, *, excuse: bool = False) -> TaskLeak | None:
        """The error for the tasks that have outlived their jobs. `excuse` leaves them out from now on."""
        left = {
            task: origin
            for task, origin in self.tasks.items()
            if origin.job not in self.jobs
            and task not in self._excused
            and task not in self._generators.closers
            and is_users(task, origin)
        }
        if excuse:
            self._excused.update(left)
        return task_leak(left) if left else None

    def meet(self, task: Task) -> None:
        if task not in self.tasks:
            self.tasks[task] = origin_here(self._stepping or inherited.get())
            self._retire_if_done(task)

    def run(self, handle: asyncio.Handle) -> None:
        task = stepped_task(handle)
        self._stepping = origin = None if task is None else self.tasks.get(task)
        try:
            self.loop.inside(run_handle, handle)
        finally:
            self._stepping = None
        if task is None or origin is None:
            return
        self._retire_if_done(task)
        if awaits_no_future(task) and (mistake := undo_trio_wait(task)) is not None:
            self._world.ledger.record(mistake)
        if self.on_step and origin is not COLLECTOR:
            for hook in list(self.on_step):
                hook(origin.job, task)

    def crashed(self, error: Any, message: str) -> None:
        add_note(error, f"asyncio had nobody to raise this to: {message}")
        self._world.ledger.record(error)

    def _retire_if_done(self, task: Task) -> None:
        if task.done():
            origin = self.tasks.pop(task)
            if is_unretrieved(task) and (origin.job is None or task is not self.jobs.get(origin.job)):
                self._failed[task] = origin

    async def _drive(self) -> None:
        failure = None
        try:
            async with trio.open_nursery() as helpers:
                helpers.cancel_scope.shield = True
                try:
                    await self.loop.drive(helpers)
                except BaseException as error:  # kept out of the nursery's group
                    failure = error
                helpers.cancel_scope.cancel()
        finally:
            self._close()
        if failure is not None:
            raise failure

    async def _keep(self) -> None:
        try:
            await self.closed.wait()
        except trio.Cancelled:
            with trio.CancelScope(shield=True):
                await self._wind_down()
            raise
        finally:
            self.loop.halt()

    async def _wind_down(self) -> None:
        world = self._world
        await self._until(lambda: not self.jobs)
        await world.watch.advance(0)
        # A job's own failure says more than the tasks that it left by failing.
        failures = [job._result.error for job in world.unread if isinstance(job._result, outcome.Error)]
        if all(map(world.ledger.is_forgiven, failures)) and (leak := self.leak()) is not None:
            world.ledger.record(leak)
        while not self.closed.is_set() and (self.tasks or self._generators.finalize_oldest()):
            await self._end_tasks()
            await world.watch.advance(0)
        if not self.closed.is_set() and self.loop.subprocesses.kill():
            await self._until(self.loop.subprocesses.have_ended)
            await world.watch.advance(0)

    async def _end_tasks(self) -> None:
        tasks = list(self.tasks)
        for task in tasks:
            if task not in self._generators.closers:
                task.cancel()

        def ended() -> bool:
            while tasks and tasks[-1].done():
                tasks.pop()
            return not tasks

        await self._until(ended)

    async def _until(self, ended: Callable[[], bool]) -> None:
        waiter = Waiter(
            lambda: ended() or self.closed.is_set() or None,
            lambda: "for the asyncio tasks to end",
            blames_jobs=False,
        )
        await self._world.watch.wait(waiter, None)

    def _close(self) -> None:
        """Tasks are left only after a stall, Ctrl-C or a crash. They get no more turns."""
        for task in list(self.tasks):
            forget(task)
            coroutine: Any = task.get_coro()
            with suppress(Exception, asyncio.CancelledError):
                self.loop.inside(coroutine.close)
        self.tasks.clear()
        for task, origin in self._failed.items():
            error: Any = task.exception() if is_unretrieved(task) else None
            if error is not None and not self._is_known(error):
                add_note(
                    error,
                    f"the asyncio task {name_of(task)} (created at {where(origin.site)}) failed, and "
                    "nothing awaited it or read its exception.",
                )
                self._world.ledger.record(error)
        self._threads.close()
        self.loop.dispose()
        self.closed.set()
        for callback in self.at_close:
            callback()

    def _is_known(self, error: BaseException) -> bool:
        ledger = self._world.ledger
        return ledger.is_forgiven(error) or any(error is recorded for recorded in ledger.errors)
