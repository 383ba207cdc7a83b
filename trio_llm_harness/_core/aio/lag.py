"""Lets an explorer hold asyncio tasks back, without breaking a promise of asyncio's.

Callbacks still run first in, first out, so a new task starts, and a future wakes its waiters, as always.
What asyncio does not promise is how long a wait takes. So a wait that lags is ended by a Trio task of its
own, a stand-in, and the explorer decides when that runs. Cancelling the waiter ends the wait as usual.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from ..sites import is_library, outwards, user_caller, where
from .asyncio_internals import zero_sleep_patch
from .tasks import Task, package_of
from .trio_asyncio_internals import running_loop

if TYPE_CHECKING:
    from .loop import Loop

__tracebackhide__ = True

T = TypeVar("T")

# anyio's checkpoints promise no order, since they also run on Trio.
_RELAYS = ("asyncio", "anyio", "contextlib")

_stands_for: ContextVar[Task | None] = ContextVar("stands_for", default=None)


class NoLag:
    """Every wait takes as long as it does in asyncio."""

    def io(self) -> Awaitable[None]:
        """A read from the fake model, or a call to a stub or a gate."""
        return asyncio.sleep(0)

    def timer(self, end_sleep: Callable[..., None]) -> Callable[..., None]:
        """What to call when the current task's `sleep` is over."""
        return end_sleep

    def thread(self, result: asyncio.Future[T]) -> asyncio.Future[T]:
        """What the current task is to await, for the result of a thread."""
        return result


class IoLag(NoLag):
    """Only the harness's own I/O lags. Each stand-in counts as a new task."""

    def __init__(self, loop: Loop, nursery: trio.Nursery) -> None:
        self._loop = loop
        self._nursery = nursery

    async def io(self) -> None:
        arrived: asyncio.Future[None] = self._loop.create_future()

        async def arrive() -> None:
            _end(arrived)

        self._nursery.start_soon(arrive, name=f"the asyncio loop's I/O at {where(user_caller())}")
        await arrived


class TaskLag(NoLag):
    """Sleeps and threads lag too, and so does a `sleep(0)` of the user's, which stands for any slow call.

    A library's `sleep(0)` is left alone, since it may be counting turns of the loop.
    """

    def __init__(self, loop: Loop, cleanup: ExitStack) -> None:
        self._loop = loop
        self._held: dict[Task, list[Callable[[], None]]] = {}
        _ZERO_SLEEP.hold(self)
        cleanup.callback(_ZERO_SLEEP.release, self)

    def io(self) -> Awaitable[None]:
        arrived: asyncio.Future[None] = self._loop.create_future()
        self._hold(asyncio.current_task(self._loop), partial(_end, arrived))
        return arrived

    def timer(self, end_sleep: Callable[..., None]) -> Callable[..., None]:
        task = asyncio.current_task(self._loop)
        return lambda *args: self._hold(task, partial(end_sleep, *args))

    def thread(self, result: asyncio.Future[T]) -> asyncio.Future[T]:
        task, late = asyncio.current_task(self._loop), self._loop.create_future()
        late.add_done_callback(lambda _: result.cancel())
        result.add_done_callback(lambda _: self._hold(task, partial(_hand_on, result, late)))
        return late  # type: ignore[no-any-return]

    def _hold(self, task: Task | None, end: Callable[[], None]) -> None:
        if task is None:
            end()
        elif task in self._held:  # it was cancelled out of its last wait, or waits for several things
            self._held[task].append(end)
        else:
            self._held[task] = [end]
            context = copy_context()
            context.run(_stands_for.set, task)
            context.run(self._loop.start_helper, partial(self._release, task), "the asyncio loop's stand-in")

    async def _release(self, task: Task) -> None:
        for end in self._held.pop(task):
            end()


def stands_for(stand_in: trio.lowlevel.Task) -> Task | None:
    """The asyncio task whose wait this Trio task ends."""
    return stand_in.context.get(_stands_for)


def _end(wait: asyncio.Future[None]) -> None:
    if not wait.done():
        wait.set_result(None)


def _hand_on(result: asyncio.Future[T], late: asyncio.Future[T]) -> None:
    if result.cancelled():
        late.cancel()
    elif (error := result.exception()) is not None and not late.done():
        late.set_exception(error)
    elif not late.done():
        late.set_result(result.result())


def _lagging(yield_once: Callable[[], Awaitable[None]]) -> Callable[[], Awaitable[Any]]:
    def sleep_zero() -> Awaitable[None]:
        lag = getattr(running_loop(), "lag", None)
        if isinstance(lag, TaskLag):
            caller = next(frame for frame in outwards(sys._getframe(1)) if package_of(frame) not in _RELAYS)
            if not is_library(caller.f_code.co_filename):
                return lag.io()
        return yield_once()

    return sleep_zero


_ZERO_SLEEP = zero_sleep_patch(_lagging)
