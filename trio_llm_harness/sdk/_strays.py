"""Threads that no task waits for, so that no cancellation reaches them when the test ends."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio

from .._core import threads
from .._core.job import Job
from .._core.patches import Patches
from .._core.trio_internals import cancelled
from .._core.world import World

__tracebackhide__ = True

T = TypeVar("T")

_SECONDS_TO_UNWIND = 1.0
_LOOK_EVERY = 0.001


class Ended(Exception):
    """The harness has ended its jobs, and serves such threads no more."""


def too_late() -> BaseException:
    """What ends a thread that outlasts its test. An SDK would retry after an `Exception`."""
    return cancelled("the test has ended")


class Strays:
    def __init__(self, world: World) -> None:
        self._world = world
        self._ended = False
        self._keeper: Job[None] | None = None
        self._scopes: dict[trio.CancelScope, None] = {}
        self._unwinding: dict[int, object] = {}

    async def serve(self, thread: int, work: Callable[[], Awaitable[T]]) -> T:
        """Do a thread's work, or raise `Ended` once the harness ends its jobs."""
        if not self._ended and self._world.nursery is not None:
            if self._keeper is None:
                self._keeper = Job(self._world, "threads", None)
                self._keeper._start(self._end_with_the_jobs())
            with trio.CancelScope() as scope:
                self._scopes[scope] = None
                try:
                    return await work()
                finally:
                    del self._scopes[scope]
        self.expect_unwinding(thread)
        raise Ended

    async def _end_with_the_jobs(self) -> None:
        try:
            await trio.sleep_forever()
        finally:
            self._ended = True
            for scope in self._scopes:
                scope.cancel()

    def expect_unwinding(self, thread: int) -> None:
        """The thread is about to get `too_late()`, which is no error of its own to report."""
        if not self._world.closed:
            self._unwinding[thread] = threads.work_frames().get(thread)
            _QUIET.hold(self)

    def let_unwind(self) -> None:
        """Give the threads that were turned away a moment to end."""
        if self._unwinding:
            for _ in range(round(_SECONDS_TO_UNWIND / _LOOK_EVERY)):
                if not self._unwinding.items() & threads.work_frames().items():
                    break
                time.sleep(_LOOK_EVERY)
            _QUIET.release(self)


def _without_cancellations(hook: Callable[[Any], object]) -> Callable[[Any], object]:
    return lambda args: isinstance(args.exc_value, trio.Cancelled) or hook(args)


_QUIET = Patches({"threading": {"excepthook": _without_cancellations}})
