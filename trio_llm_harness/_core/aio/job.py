"""A job whose code is an asyncio task."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from ..job import Job, call_async, function_name
from ..sites import Site
from .host import host_of
from .tasks import Origin, follows_job, inherited
from .trio_asyncio_internals import trio_asyncio

if TYPE_CHECKING:
    from ..world import World

__tracebackhide__ = True

T = TypeVar("T")


def start_job(
    world: World,
    site: Site | None,
    async_fn: Callable[..., Awaitable[T]],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Job[T]:
    job: AsyncioJob[T] = AsyncioJob(world, function_name(async_fn), site)
    job._launch(lambda: call_async("what start_asyncio runs", async_fn, *args, **kwargs))
    return job


class AsyncioJob(Job[T]):
    """Its Trio task only follows the asyncio one."""

    def cancel(self) -> None:
        """`Task.cancel`, at once. A repeat does nothing, unless the task has called `uncancel`."""
        first = not self._scope.cancel_called
        super().cancel()
        if not self._host.closed.is_set() and (first or not self._task.cancelling()):
            self._task.cancel()

    def _launch(self, call: Callable[[], Awaitable[T]]) -> None:
        self._host = host = host_of(self._world)
        origin = Origin(self, self._site, by_user=True)

        def create() -> asyncio.Task[T]:
            inherited.set(origin)
            trio_asyncio.current_loop.set(host.loop)
            pending = call()
            task: asyncio.Task[T] = host.loop.create_task(
                pending if asyncio.iscoroutine(pending) else _await(pending)
            )
            return task

        context = copy_context()
        token = trio_asyncio.current_loop.set(host.loop)  # its `get_running_loop` reads the Trio task's
        try:
            self._task = host.jobs[self] = context.run(host.loop.inside, create)
        finally:
            trio_asyncio.current_loop.reset(token)
        host.tasks[self._task] = origin
        self._over = trio.Event()
        self._task.add_done_callback(lambda _: self._over.set())
        host.at_close.append(self._over.set)
        follower = copy_context()
        follower.run(follows_job.set, True)
        follower.run(self._start, self._follow())

    async def _follow(self) -> T:
        task: asyncio.Task[T] = self._task
        try:
            await self._over.wait()
        except trio.Cancelled:
            if not self._scope.cancel_called:  # the whole nursery was
                self.cancel()
            with trio.CancelScope(shield=True):
                await self._over.wait()
        finally:
            del self._host.jobs[self]
        if task.cancelled():
            with suppress(asyncio.CancelledError):
                task.result()  # until this is read, the task keeps the frames of the cancelled code alive
        # asyncio lets these two out of the loop, whose Trio task raises them.
        if (
            task.cancelled()
            or not task.done()
            or isinstance(task.exception(), KeyboardInterrupt | SystemExit)
        ):
            self._scope.cancel()
            await trio.lowlevel.checkpoint()
        return task.result()

    def _foreign_tasks(self) -> list[str]:
        return self._host.describe(self)


async def _await(pending: Awaitable[T]) -> T:
    return await pending
