"""Serving callers that block: sync clients on other threads, and on Trio's own."""

from __future__ import annotations

import functools
import gc
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack, suppress
from typing import Any, NoReturn, TypeAlias, TypeVar

import outcome
import trio

from .._core.sides import TRIO, Side
from .._core.sites import Site, innermost_site, quote, remote_site, user_caller
from .._core.stacks import stack_of
from .._core.trio_internals import SERVES_THREAD
from .._core.world import World
from .._data.failures import HarnessError
from ._strays import Ended, Strays, too_late
from ._unwaiting import USE_A_THREAD, Unwaiting, finish

__tracebackhide__ = True

T = TypeVar("T")

Work: TypeAlias = Callable[[Side], Coroutine[Any, Any, T]]

_LOOK_EVERY = 0.05
_LOOKS_TO_DEADLOCK = 10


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


class Bridge:
    """Runs a blocking caller's work in the harness's Trio run."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._token = world.watch.outside.token
        self._trio_thread = world.watch.outside.trio_thread
        self._used = False
        self._deadlocked_at: object = None
        self.after_threads = world.cleanup.enter_context(ExitStack())
        """Unwound when the harness closes, once the threads that it turned away have had time to end."""
        self._strays = Strays(world)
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
            return finish(work(Unwaiting(self.world)))
        hosted = functools.partial(self._host, work, user_caller(), threading.get_ident())
        try:
            trio.from_thread.check_cancelled()
        except RuntimeError:  # not one of Trio's workers
            return self._hand_over(hosted)
        return trio.from_thread.run(self._for_worker, hosted)

    def run_soon(self, work: Work[None]) -> None:
        """For work that cannot wait. It is safe in a finaliser, and is done before the caller's next work."""
        side = Unwaiting(self.world, closing=True, collected=_this_thread.collecting)
        if self.on_trio_thread() and not _this_thread.collecting:
            finish(work(side))
        else:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(lambda: finish(work(side)))

    async def _host(self, work: Work[T], site: Site | None, thread: int, *, owned: bool) -> T:
        """`owned` work runs in the task that waits for the thread, and is cancelled with it."""
        token = remote_site.set(site)
        self.world.watch.outside.parked.add(thread)
        try:
            return await (work(TRIO) if owned else self._strays.serve(thread, lambda: work(TRIO)))
        finally:
            self.world.watch.outside.parked.discard(thread)
            self.world.watch.outside.note_progress()
            remote_site.reset(token)

    async def _for_worker(self, hosted: Callable[..., Awaitable[T]]) -> T:
        abandonable = trio.lowlevel.current_task().coro.cr_code.co_name == SERVES_THREAD
        try:
            return await hosted(owned=not abandonable)
        except Ended:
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
            except Ended:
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
            stack = stack_of(self._trio_thread)
            blocked = stack[0] if stack and stack[0].f_globals is vars(threading) else None
            last, looks = blocked, looks + 1 if blocked is last else 0
            if blocked and (looks >= _LOOKS_TO_DEADLOCK or blocked is self._deadlocked_at):
                self._deadlocked_at = blocked
                site = innermost_site(stack)
                raise self.world.ledger.record(
                    HarnessError(
                        "a sync client on another thread cannot be answered while Trio's thread is blocked."
                        f"\n  blocked at {quote(site)}\n  sent from {quote(user_caller())}\n{USE_A_THREAD}"
                    )
                )

    def _turn_away(self) -> NoReturn:
        if self.on_trio_thread():
            self.world.check_open()
        self._strays.expect_unwinding(threading.get_ident())
        raise too_late()

    def _on_collection(self, phase: str, info: object) -> None:
        _this_thread.collecting = phase == "start"

    def _close(self) -> None:
        if self._used:
            gc.callbacks.remove(self._on_collection)
        self._strays.let_unwind()
