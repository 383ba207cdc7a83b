"""Serving callers that block: sync clients on other threads, and on Trio's own."""

from __future__ import annotations

import functools
import gc
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack, suppress
from typing import Any, NoReturn, TypeAlias, TypeVar

import outcome
import trio

from .._core import threads
from .._core.job import Job
from .._core.patches import Patches
from .._core.sides import TRIO, Side
from .._core.sites import Site, quote, remote_site, user_caller
from .._core.trio_internals import SERVES_THREAD, cancelled
from .._core.world import World
from .._data.failures import HarnessError

__tracebackhide__ = True

T = TypeVar("T")

Work: TypeAlias = Callable[[Side], Coroutine[Any, Any, T]]

_LOOK_EVERY = 0.05
_LOOKS_TO_DEADLOCK = 10
_SECONDS_TO_UNWIND = 1.0
_USE_A_THREAD = (
    "Run the blocking code with `await trio.to_thread.run_sync(function)`, or asyncio's `to_thread`."
)


class _ThisThread(threading.local):
    bridge: Bridge | None = None
    """The one that served its last request."""
    collecting = False


_this_thread = _ThisThread()
_bridges: dict[World, Bridge] = {}
_bridges_lock = threading.Lock()


def bridge_to(world: World) -> Bridge:
    with _bridges_lock:
        if world not in _bridges:
            _bridges[world] = Bridge(world)
            world.cleanup.callback(_bridges.pop, world)
        return _bridges[world]


def sleep(seconds: float) -> None:
    """`time.sleep` for a retry loop: virtual, if the thread has been talking to a fake model."""
    bridge = _this_thread.bridge
    if bridge is None or bridge.world.closed:
        time.sleep(seconds)
    elif bridge.on_trio_thread():
        bridge.world.clock.mock.jump(seconds)  # as for real, no task runs meanwhile
    else:
        bridge.run(lambda _: trio.sleep(seconds))


def too_late() -> BaseException:
    """What ends a thread that outlasts its test. An SDK would retry after an `Exception`."""
    return cancelled("the test has ended")


class Bridge:
    """Runs a blocking caller's work in the harness's Trio run."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._token = world.watch.outside.token
        self._trio_thread = world.watch.outside.trio_thread
        self._used = False
        self._ended = False
        self._keeper: Job[None] | None = None
        self._scopes: dict[trio.CancelScope, None] = {}
        self._unwinding: dict[int, object] = {}
        self._deadlocked_at: object = None
        self.after_threads = world.cleanup.enter_context(ExitStack())
        """Unwound when the harness closes, once the threads that it turned away have had time to end."""
        world.cleanup.callback(self._close)

    def on_trio_thread(self) -> bool:
        return threading.get_ident() == self._trio_thread

    def run(self, work: Work[T]) -> T:
        """Block until the work is done."""
        if self.world.closed:
            self._turn_away()
        with _bridges_lock:
            if not self._used:
                self._used = True
                gc.callbacks.append(self._on_collection)
        _this_thread.bridge = self
        if self.on_trio_thread():
            return _finish(work(_Unwaiting(self.world)))
        hosted = functools.partial(self._host, work, user_caller(), threading.get_ident())
        try:
            trio.from_thread.check_cancelled()
        except RuntimeError:  # not one of Trio's workers
            return self._hand_over(hosted)
        return trio.from_thread.run(self._for_worker, hosted)

    def run_soon(self, work: Work[None]) -> None:
        """For work that cannot wait. It is safe in a finaliser, and is done before the caller's next work."""
        side = _Unwaiting(self.world, closing=True, collected=_this_thread.collecting)
        if self.on_trio_thread() and not _this_thread.collecting:
            _finish(work(side))
        else:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(lambda: _finish(work(side)))

    async def _host(self, work: Work[T], site: Site | None, thread: int, *, owned: bool) -> T:
        """`owned` work runs in the task that waits for the thread, and is cancelled with it."""
        token = remote_site.set(site)
        self.world.watch.outside.parked.add(thread)
        try:
            if owned:
                return await work(TRIO)
            if self._keep():
                with trio.CancelScope() as scope:
                    self._scopes[scope] = None
                    try:
                        return await work(TRIO)
                    finally:
                        del self._scopes[scope]
            self._expect_unwinding(thread)
            raise _Ended
        finally:
            self.world.watch.outside.parked.discard(thread)
            self.world.watch.outside.note_progress()
            remote_site.reset(token)

    async def _for_worker(self, hosted: Callable[..., Awaitable[T]]) -> T:
        abandonable = trio.lowlevel.current_task().coro.cr_code.co_name == SERVES_THREAD
        try:
            return await hosted(owned=not abandonable)
        except _Ended:
            raise too_late() from None

    def _hand_over(self, hosted: Callable[..., Awaitable[T]]) -> T:
        self.world.watch.outside.watch(threading.current_thread())
        results: list[outcome.Outcome[T]] = []
        done, scope = threading.Event(), trio.CancelScope()

        async def work() -> None:
            try:
                with scope:
                    await trio.lowlevel.checkpoint_if_cancelled()
                    results.append(outcome.Value(await hosted(owned=False)))
            except _Ended:
                pass
            except Exception as error:
                results.append(outcome.Error(error))
            finally:
                done.set()

        def start() -> None:
            if self.world.nursery is None:
                done.set()
            else:
                self.world.nursery.start_soon(work, name="a thread's request")

        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(start)
            try:
                self._wait_for_trio(done)
            except HarnessError:
                self._token.run_sync_soon(scope.cancel)
                raise
        if not results:
            self._turn_away()
        return results[0].unwrap()

    def _wait_for_trio(self, done: threading.Event) -> None:
        """Give up if Trio's thread is itself blocked, as in `thread.join()` or `future.result()`."""
        last, looks = None, 0
        while not (done.wait(_LOOK_EVERY) or self.world.closed):
            frame = sys._current_frames().get(self._trio_thread)
            blocked = frame if frame and frame.f_globals is vars(threading) else None
            last, looks = blocked, looks + 1 if blocked is last else 0
            if blocked and (looks >= _LOOKS_TO_DEADLOCK or blocked is self._deadlocked_at):
                self._deadlocked_at = blocked
                site = threads.site(blocked)
                raise self.world.ledger.record(
                    HarnessError(
                        "a sync client on another thread cannot be answered while Trio's thread is blocked."
                        f"\n  blocked at {quote(site)}\n  sent from {quote(user_caller())}\n{_USE_A_THREAD}"
                    )
                )

    def _keep(self) -> bool:
        """Whether threads that no task owns are still served. A job tells when the harness winds down."""
        if self._ended or self.world.nursery is None:
            return False
        if self._keeper is None:
            self._keeper = Job(self.world, "threads", None)
            self._keeper._start(self._end_with_the_jobs())
        return True

    async def _end_with_the_jobs(self) -> None:
        try:
            await trio.sleep_forever()
        finally:
            self._ended = True
            for scope in self._scopes:
                scope.cancel()

    def _turn_away(self) -> NoReturn:
        if self.on_trio_thread():
            self.world.check_open()
        self._expect_unwinding(threading.get_ident())
        raise too_late()

    def _expect_unwinding(self, thread: int) -> None:
        if not self.world.closed:
            self._unwinding[thread] = threads.work_frames().get(thread)
            _QUIET.hold(self)

    def _on_collection(self, phase: str, info: object) -> None:
        _this_thread.collecting = phase == "start"

    def _close(self) -> None:
        if self._used:
            gc.callbacks.remove(self._on_collection)
        if self._unwinding:
            for _ in range(round(_SECONDS_TO_UNWIND / 0.001)):
                if not self._unwinding.items() & threads.work_frames().items():
                    break
                time.sleep(0.001)
            _QUIET.release(self)


class _Ended(Exception):
    pass


def _without_cancellations(hook: Callable[[Any], object]) -> Callable[[Any], object]:
    return lambda args: isinstance(args.exc_value, trio.Cancelled) or hook(args)


_QUIET = Patches({"threading": {"excepthook": _without_cancellations}})


class _Unwaiting:
    """The side of a caller that blocks Trio's own thread, so that nothing it waited for could happen."""

    def __init__(self, world: World, *, closing: bool = False, collected: bool = False) -> None:
        self._world = world
        self._closing = closing
        self._collected = collected

    async def checkpoint(self) -> None:
        pass

    async def run(self, trio_fn: Callable[[], Awaitable[Any]]) -> Any:
        if self._closing:
            return None  # what was told to stop does so by itself
        self._closing = True
        raise self._world.ledger.record(
            HarnessError(
                "a blocking client was called on Trio's own thread, and its reply has to wait (for a gate, "
                "for time or for the test). Nothing else can run until it returns, so it never would.\n"
                f"  sent from {quote(user_caller())}\n{_USE_A_THREAD}"
            )
        )

    async def shielded(self, async_fn: Callable[[], Awaitable[T]]) -> T:
        return await async_fn()

    def in_garbage_collection(self) -> bool:
        return self._collected


def _finish(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("work on a side that never waits was suspended")
