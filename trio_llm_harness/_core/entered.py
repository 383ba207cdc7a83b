"""`harness.enter`: an `async with` that lasts until the test ends."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager, suppress
from typing import TYPE_CHECKING, Generic, TypeVar

import trio

from .._data.failures import WaitTimeout
from .._data.values import wrong_type
from .job import Job
from .sites import Site

if TYPE_CHECKING:
    from .world import World

__tracebackhide__ = True

T = TypeVar("T")

EXIT_SECONDS = 60


class Entered(Generic[T]):
    """Holds the block open in a job, since its cancel scopes could not nest inside the test's."""

    def __init__(
        self, world: World, manager: AbstractAsyncContextManager[T], site: Site, *, on_asyncio: bool = False
    ) -> None:
        if not isinstance(manager, AbstractAsyncContextManager):
            raise wrong_type("enter's argument", "an async context manager, as after `async with`", manager)
        self._manager = manager
        self._ready = trio.Event()
        self._leave = trio.Event()
        self._value: list[T] = []
        name = getattr(getattr(manager, "gen", None), "__name__", type(manager).__name__)
        if on_asyncio:
            from .aio.job import AsyncioJob

            self.job: Job[None] = AsyncioJob(world, name, site)
            self.job._launch(lambda: self._hold(world))
        else:
            self.job = Job(world, name, site)
            self.job._start(self._hold(world))
        world.entered.append(self)

    async def _hold(self, world: World) -> None:
        try:
            async with self._manager as value:
                self._value.append(value)
                self._ready.set()
                await world.side().run(self._leave.wait)
        finally:
            self._ready.set()

    async def value(self) -> T:
        await self._ready.wait()
        if not self._value:
            await self.job.result()
        return self._value[0]

    async def exit(self) -> None:
        """Leave the block normally. An exit that waits for endless children is cancelled."""
        self._leave.set()
        with suppress(WaitTimeout):
            await self.job._ended(blames_jobs=False, within=EXIT_SECONDS)
        await self.job.interrupt()
