"""trio-asyncio's event loop, with a scheduler that suits virtual time.

Sockets, pipes, signals and `trio_as_aio` are trio-asyncio's. Its own scheduler is replaced because
it wakes for cancelled timers (which would move the clock), fires timers ahead of ready callbacks, takes
results from threads at a moment that differs from run to run, and cannot be watched.
"""

import asyncio
import heapq
import itertools
import math
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, Protocol, TypeVar

import sniffio
import trio

from .asyncio_internals import ENDS_SLEEP, set_running_loop, stepped_task
from .lag import NoLag
from .threads import Threads
from .trio_asyncio_internals import BaseLoop, running_loop, trio_asyncio

__tracebackhide__ = True

T = TypeVar("T")


class Observer(Protocol):
    def meet(self, task: asyncio.Task[Any]) -> None:
        """A task that may be new: it has been created, or is about to take a step."""

    def run(self, handle: asyncio.Handle) -> None:
        """Run a callback."""

    def crashed(self, error: BaseException, message: str) -> None:
        """An exception has nowhere to go."""


class Loop(BaseLoop):
    _halted = True

    def __init__(self, now: Callable[[], float], threads: Threads, observer: Observer) -> None:
        super().__init__()
        self.time = now
        self.generator_hooks: tuple[Any, Any] = (None, None)
        self.lag = NoLag()
        self._threads = threads
        self._observer = observer
        self._executor: Executor | None = None
        self._due: deque[Any] = deque()
        self._later: list[tuple[float, int, asyncio.TimerHandle]] = []
        self._serial = itertools.count()
        self._asleep: trio.CancelScope | None = None
        self._halted = False
        self._home = threading.get_ident()

    def inside(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function as asyncio code.

        trio-asyncio patches `get_running_loop`, which misses modules that imported the name earlier.
        """
        outer = running_loop(), sniffio.thread_local.name, sys.get_asyncgen_hooks()
        set_running_loop(self)
        sniffio.thread_local.name = "asyncio"
        sys.set_asyncgen_hooks(*self.generator_hooks)
        try:
            return function(*args)
        finally:
            set_running_loop(outer[0])
            sniffio.thread_local.name = outer[1]
            sys.set_asyncgen_hooks(*outer[2])

    async def drive(self, helpers: trio.Nursery) -> None:
        """Run callbacks in asyncio's order, one to a Trio step, until `halt`."""
        self.use_nursery(helpers)
        trio_asyncio.current_loop.set(self)
        due, later = self._due, self._later
        while not self._halted:
            while later and (later[0][0] <= self.time() or later[0][2].cancelled()):
                due.append(heapq.heappop(later)[2])
            if not due:
                await self._sleep(later[0][0] if later else math.inf)
                continue
            for _ in range(len(due)):
                handle = due.popleft()
                if not (self.start_if_trio(handle) or handle.cancelled()):
                    self._observer.run(handle)
                    self._threads.keep_step()
                    await trio.lowlevel.cancel_shielded_checkpoint()

    def halt(self) -> None:
        self._halted = True
        self._wake()

    def dispose(self) -> None:
        self._halted = True
        super().dispose()

    async def _sleep(self, deadline: float) -> None:
        try:
            with trio.CancelScope(deadline=deadline) as self._asleep:
                if not self._due:  # a thread may have come just before `_asleep` was set
                    await trio.sleep_forever()
        finally:
            self._asleep = None

    def _wake(self) -> None:
        if self._asleep is not None:
            self._asleep.cancel()

    def enqueue(self, handle: asyncio.Handle) -> None:
        if isinstance(handle, asyncio.TimerHandle):
            heapq.heappush(self._later, (handle.when(), next(self._serial), handle))
        else:
            self._due.append(handle)
            if (task := stepped_task(handle)) is not None:  # it may come from `asyncio.Task(...)`
                self._observer.meet(task)
        self._wake()

    def timer_cancelled(self) -> None:
        if not self._halted and threading.get_ident() == self._home:
            self._wake()

    # What follows overrides trio-asyncio.

    def create_task(self, coro: Any, **options: Any) -> Any:
        self._observer.meet(task := super().create_task(coro, **options))  # an eager one has queued nothing
        return task

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:
        if callback is ENDS_SLEEP:
            callback = self.lag.timer(callback)
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:
        self.check_open()
        with self._threads.calling_back():
            self._due.append(handle := asyncio.Handle(callback, args, self, context))
            if self._asleep is not None:  # the garbage collector may call this in the middle of Trio's code
                self.token.run_sync_soon(self._wake)
        return handle

    def run_in_executor(self, executor: Any, function: Callable[..., T], *args: Any) -> asyncio.Future[T]:
        self.check_open()
        executor = executor or self._executor
        if isinstance(executor, trio_asyncio.TrioExecutor):
            executor = None
        result = self._threads.submit(self, executor, function, args)
        return result if executor else self.lag.thread(result)  # the user's may promise an order

    def set_default_executor(self, executor: Executor) -> None:
        self._executor = executor

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        # What the garbage collector reports comes at no fixed moment, so it is only logged.
        if self._halted or "future" in context or "exception" not in context:
            asyncio.BaseEventLoop.default_exception_handler(self, context)
        else:
            self._observer.crashed(context["exception"], context["message"])

    def is_running(self) -> bool:
        return not self._halted

    def stop(self) -> None:
        raise RuntimeError("this loop is shared by the harness's asyncio jobs, and stops when the test ends")

    def close(self) -> None:
        if not self._halted:
            self.stop()
