"""Thread work of asyncio code, run in lock step with the loop.

Frameworks use a thread on almost every call. Here the function starts once the callback that sent it has
ended, and the loop stands still until it returns. So it takes no virtual time, and its result arrives at
the same step of every run. The loop goes on without a thread that waits for something, or takes long.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any, TypeVar

import outcome
import trio

from .. import threads
from ..outside import Outside
from ..stacks import stack_of
from .patience import LONG, Patience
from .servants import Servants

__tracebackhide__ = True

T = TypeVar("T")

_POLL = 0.0005


class _State(Enum):
    RUNNING = auto()
    LOCKED = auto()
    AWAITS_LOOP = auto()
    AWAITS_TRIO = auto()


_AWAITING = (_State.AWAITS_LOOP, _State.AWAITS_TRIO)


class _Work:
    def __init__(self) -> None:
        self.go = threading.Event()
        self.delivered = threading.Event()
        self.ident = self.parked = 0  # its thread, once it has begun; the same, while it awaits the loop
        self.called_back = self.returned = False

    def state(self) -> _State:
        stack = stack_of(self.ident)
        if threads.calls_trio(stack):
            return _State.AWAITS_TRIO
        if not threads.awaits_signal(stack):
            return _State.RUNNING
        if not threads.awaits_future(stack):
            return _State.LOCKED
        if not self.called_back:
            return _State.RUNNING  # another thread is working for it
        return _State.AWAITS_LOOP if threads.is_locked(stack) else _State.LOCKED


class Threads:
    def __init__(self, outside: Outside) -> None:
        self._outside = outside
        self._local = threading.local()
        self._servants = Servants()
        self._followed: dict[_Work, None] = {}  # new, or waiting for the loop
        self._callers: deque[_Work] = deque()
        self._behind: set[_Work] = set()  # the loop has gone on without these

    def submit(
        self, loop: Any, executor: Executor | None, function: Callable[..., T], args: tuple[Any, ...]
    ) -> asyncio.Future[T]:
        if executor is not None and not isinstance(executor, ThreadPoolExecutor):
            return self.submit(loop, None, executor.submit(function, *args).result, ())
        work = _Work()
        future = (executor.submit if executor else _in_daemon)(self._paced(work, function), *args)
        self._followed[work] = None
        result = asyncio.wrap_future(future, loop=loop)
        future.add_done_callback(lambda _: work.delivered.set())
        return result

    def adopt(self, function: Callable[..., T]) -> Callable[..., T]:
        """For a function that someone else sends to a thread, and whose result they send to the loop."""
        self._followed[work := _Work()] = None
        return self._paced(work, function)

    @contextmanager
    def calling_back(self) -> Iterator[None]:
        """The current thread schedules a callback in this block. That brings it back into step."""
        work: _Work | None = getattr(self._local, "work", None)
        if work is not None:
            work.called_back = True
            self._callers.append(work)
        else:
            self._servants.answered()
        yield
        if work is not None and work.returned:
            self._local.work = None
            work.delivered.set()

    def keep_step(self) -> None:
        """After a callback: wait for the work that it started or answered."""
        self._servants.keep_step()
        while self._callers:
            self._followed[self._callers.popleft()] = None
        for work in list(self._followed):
            self._outside.parked.discard(work.parked)
            state, work.parked = self._follow(work), 0
            if state is _State.AWAITS_LOOP:
                work.parked = work.ident
                self._outside.parked.add(work.ident)
            else:
                del self._followed[work]
            if state is None:
                self._behind.discard(work)
            else:
                self._behind.add(work)

    def close(self) -> None:
        for work in self._followed:
            work.go.set()

    def _paced(self, work: _Work, function: Callable[..., T]) -> Callable[..., T]:
        def paced(*args: Any) -> T:
            work.go.wait(LONG)  # the callback may itself be blocked on this thread
            self._local.work, work.ident = work, threading.get_ident()
            self._outside.watch(threading.current_thread())  # anyio's threads outlast a test
            try:
                return function(*args)
            finally:
                work.returned = True

        return paced

    def _follow(self, work: _Work) -> _State | None:
        """Wait for the work's end, or else say in what state it is left."""
        pause = 0.0 if work.go.is_set() else _POLL
        work.go.set()
        patience = Patience()
        while not work.delivered.wait(pause):
            state, pause = work.state(), max(_POLL, patience.waited / 10)
            queued = not work.ident and self._behind  # perhaps behind work that waits
            if state in _AWAITING or not patience.lasts(moving=state is _State.RUNNING and not queued):
                return state
        return None


def _in_daemon(function: Callable[..., T], /, *args: Any) -> Future[T]:
    """asyncio's own pool has a size that depends on the machine, and a stuck thread would block the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def deliver(result: outcome.Outcome[T]) -> None:
        if isinstance(result, outcome.Error):
            future.set_exception(result.error)
        else:
            future.set_result(result.unwrap())

    trio.lowlevel.start_thread_soon(lambda: function(*args), deliver)
    return future
