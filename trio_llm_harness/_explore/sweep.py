"""One call of `interrupt_anywhere`: offers each checkpoint to the run, and acts at the one it takes."""

from __future__ import annotations

import contextvars
import inspect
from collections.abc import Callable, Hashable, Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

import trio
from trio.lowlevel import Task

from .._core.job import Job, function_name
from .._core.sites import Site, is_library, quote, task_site
from .._core.trio_internals import throw
from .strands import frames_of, is_below, lines_of, short_name

if TYPE_CHECKING:
    from .trial import Trial

__tracebackhide__ = True


class Checkpoint(NamedTuple):
    """Where a task waits. It is looked up only if the run needs it."""

    site: Callable[[], Site | None]
    frames: Callable[[], Iterable[FrameType]]

    def place(self) -> Hashable:
        """The user's whole stack, since a helper's one line may be reached from many."""
        return tuple(line for line in lines_of(self.frames()) if not is_library(line[0])) or self.site()


NOWHERE = Checkpoint(lambda: None, tuple)


class Sweep(trio.abc.Instrument):
    def __init__(self, trial: Trial, job: Job[Any] | None, action: Callable[[], object], site: Site) -> None:
        self._trial = trial
        self._world = trial.world
        self._job = job
        self._action = action
        self._context = contextvars.copy_context()
        self._caller = trio.lowlevel.current_task()
        self._asyncio_hooks: list[Any] | None = None
        self._is_asyncio = self._world.asyncio is not None and job in self._world.asyncio.jobs
        self._fired = False
        self.site = site
        self.points = 0
        self.stalls = False
        self.target: int | None = None
        """In a sampled run, the point that was drawn."""

    async def run(self) -> bool:
        job, watch = self._job, self._world.watch
        self._trial.sweeps.setdefault(self.site, False)
        if job is None or not job.done:
            self._offer_start()
        trio.lowlevel.add_instrument(self)
        self._follow_asyncio()
        watch.rescuers.append(self._rescue)
        try:
            await (watch.advance(0) if job is None else job._ended(blames_jobs=False))
        finally:
            watch.rescuers.remove(self._rescue)
            if self._asyncio_hooks is not None:
                self._asyncio_hooks.remove(self._after_asyncio_step)
            trio.lowlevel.remove_instrument(self)
        return self._fired

    def _offer_start(self) -> None:
        task = self._job._trio_task if self._job else None
        if task is not None:
            self._offer_task(task)
        elif self._trial.takes(self, NOWHERE):
            self._fire(f"before the first step of {self._job.label if self._job else 'any task'}")

    def after_task_step(self, task: Task) -> None:
        if self._fired:
            return
        if self._asyncio_hooks is None:
            self._follow_asyncio()
        if (job := self._job) is None:
            body = self._world.watch.body
            swept = task is not body and task is not self._caller and is_below(task, body)
            swept = swept and not (self._world.asyncio is not None and self._world.asyncio.hides_step(task))
        else:
            root = job._trio_task
            swept = not (job.done or self._is_asyncio or root is None) and is_below(task, root or task)
        if swept:
            self._offer_task(task)

    def _follow_asyncio(self) -> None:
        """All asyncio tasks take their steps inside one Trio task, so their loop reports them."""
        if self._world.asyncio is not None:
            self._asyncio_hooks = hooks = self._world.asyncio.on_step
            hooks.append(self._after_asyncio_step)

    def _after_asyncio_step(self, job: Job[Any] | None, task: object) -> None:
        if not self._fired and (self._job is None or (job is self._job and not self._asyncio_ended())):
            host = self._world.asyncio
            checkpoint = Checkpoint(lambda: host.site_of(task), lambda: host.frames_of(task))
            self._offer(job.label if job else "an asyncio task", checkpoint)

    def _asyncio_ended(self) -> bool:
        task = self._world.asyncio.jobs.get(self._job)
        return task is None or bool(task.done())

    def _offer_task(self, task: Task) -> None:
        self._offer(short_name(task.name), Checkpoint(lambda: task_site(task), lambda: frames_of(task)))

    def _offer(self, name: str, checkpoint: Checkpoint) -> None:
        self._trial.sweeps[self.site] = True
        if self._trial.takes(self, checkpoint):
            site = checkpoint.site()
            self._fire(f"while {name} was at {quote(site)}" if site else f"right after a step of {name}")

    def _rescue(self) -> bool:
        """A job that never ends by itself has no run without an interrupt. It gets one where it stalls."""
        if self._fired or self._job is None or not self._trial.rescues(self):
            return False
        self._fire(f"when {self._job.label} could go no further by itself")
        return True

    def _fire(self, moment: str) -> None:
        self._fired = True
        job, name = self._job, function_name(self._action)
        deed = f"cancelled {job.label}" if job and self._action == job.cancel else f"called {name}"
        self._trial.tell(f"{deed} {moment}")
        try:
            self._context.run(self._act, name)
        except BaseException as error:  # Trio would log and swallow what an instrument raises
            if trio.lowlevel.in_trio_task() and trio.lowlevel.current_task() is self._caller:
                raise
            throw(self._caller, error)

    def _act(self, name: str) -> None:
        """An asyncio job's action is asyncio code too, unless it is a job's own method."""
        in_asyncio = self._is_asyncio and not isinstance(getattr(self._action, "__self__", None), Job)
        result = self._world.asyncio.loop.inside(self._action) if in_asyncio else self._action()
        if not inspect.isawaitable(result):
            return
        if in_asyncio:
            from .._core.aio.job import AsyncioJob

            AsyncioJob[Any](self._world, name, self.site)._launch(lambda: result)
        else:
            Job[Any](self._world, name, self.site)._start(result)
            self._trial.run_newest_task_next()  # or the checkpoint could pass before it begins
