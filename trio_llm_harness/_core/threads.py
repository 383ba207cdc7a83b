"""What other threads are doing, as their stacks show it."""

import select
import threading
from concurrent.futures import thread as _executor
from contextlib import suppress
from types import FrameType
from typing import Any

from .._data.moved import PYTHON, require, require_variables
from .executors import has_unstarted_work
from .stacks import Stack, other_stacks, variables
from .trio_internals import POOL_MODULE, RUNS_WORKER, THREAD_AWAITS_TRIO, THREADS_MODULE

require(PYTHON, _executor, "_worker")
require_variables(PYTHON, _executor._worker.__code__, "executor_reference", "work_item", "work_queue")
require_variables(PYTHON, threading.Condition.wait.__code__, "timeout", "waiter")

_EXECUTOR = _executor.__name__
_POOLS = (_EXECUTOR, "anyio._backends._asyncio")
_POOL_PLUMBING = ("concurrent.futures.", "anyio._backends.")
SLEEP_LIKE = 2.0
"""A wait with a timeout of up to this many seconds is taken for a sleep, which ends by itself."""


def module(frame: FrameType) -> str:
    name: str = frame.f_globals.get("__name__", "")
    return name


def work_frame(frames: Stack) -> FrameType | None:
    """A frame that lasts as long as a thread's present piece of work. A pool's spare thread has none."""
    inwards = frames[::-1]
    own = [frame for frame in inwards if module(frame) not in ("threading", "queue")]
    if own and module(own[0]) == POOL_MODULE:
        return frame_of(own, RUNS_WORKER, THREADS_MODULE)
    if own and module(own[0]) in _POOLS:
        return next((frame for frame in own if not module(frame).startswith(_POOL_PLUMBING)), None)
    return inwards[0]


def work_frames() -> dict[int, FrameType]:
    """For each other thread that has work."""
    return {ident: frame for ident, frames in other_stacks().items() if (frame := work_frame(frames))}


def frame_of(frames: Stack, function: str, in_module: str) -> FrameType | None:
    return next((f for f in frames if f.f_code.co_name == function and module(f) == in_module), None)


def belongs_to_executor(thread: threading.Thread) -> bool:
    return getattr(getattr(thread, "_target", None), "__module__", None) == _EXECUTOR


def is_spare(frames: Stack) -> bool:
    """Whether it is a pool's worker with no work in hand or in its queue, or a server between requests."""
    if module(frames[0]) == _EXECUTOR:
        executor = variables(frames[0]).get("executor_reference")
        if executor is None or has_unstarted_work(executor()):
            return False
        local = variables(frames[0])  # read second, since work that has just begun shows only here
        return not local.get("work_item") and local["work_queue"].empty()
    if not frame_of(frames[:1], "select", "selectors"):
        return module(frames[0]) == POOL_MODULE
    if module(frames[1]) == "asyncio.base_events":
        require_variables(PYTHON, frames[1].f_code, "event_list", "timeout")  # here, so as not to import it
        woken = _has_events(variables(frames[0])["self"])
        local = variables(frames[1])  # read second, since events that it has just taken show only here
        return not woken and "event_list" not in local and _is_long(local.get("timeout"))
    return not awaits_process(frames)


def _has_events(selector: Any) -> bool:
    with suppress(ValueError, TypeError, AttributeError):  # it is closed, or of a kind that cannot be polled
        poll = select.poll()
        poll.register(selector, select.POLLIN)
        return bool(poll.poll(0))
    return False


def _is_long(timeout: float | None) -> bool:
    return timeout is None or timeout > SLEEP_LIKE


def awaits_signal(frames: Stack) -> bool:
    """Whether it is in a `threading` primitive's wait. That of `Thread.start` ends by itself."""
    waits = bool(frames) and frames[0].f_code is threading.Condition.wait.__code__
    return waits and not frame_of(frames[:3], "start", "threading")


def is_locked(frames: Stack) -> bool:
    """Whether it waits, with no short timeout, on a `threading` primitive that nobody has signalled yet."""
    if not awaits_signal(frames):
        return False
    local = variables(frames[0])
    return local.get("waiter") in local["self"]._waiters and _is_long(local["timeout"])


def calls_trio(frames: Stack) -> bool:
    """Whether it is blocked in a call into Trio: `trio.from_thread`, or a sync client's request."""
    return any(frame.f_code.co_name in (THREAD_AWAITS_TRIO, "_wait_for_trio") for frame in frames[:3])


def awaits_future(frames: Stack) -> bool:
    return any(module(frame) == "concurrent.futures._base" for frame in frames[:3])


def joins(frames: Stack) -> int | None:
    """The thread that it waits for, if it is in `Thread.join`."""
    frame = frame_of(frames[:2], "join", "threading")
    return variables(frame)["self"].ident if frame else None


def reads_socket(frames: Stack) -> bool:
    """`sdk.listen` wraps the read in a frame of its own, which does not count."""
    innermost = next((name for name in map(module, frames) if not name.startswith("trio_llm_harness.")), "")
    return innermost in ("socket", "httpcore._backends.sync", "httpcore2._backends.sync")


def awaits_process(frames: Stack) -> bool:
    """Whether it waits for a subprocess that has been started."""
    inside = {frame.f_code.co_name for frame in frames if module(frame) == "subprocess"}
    return not inside.isdisjoint(("wait", "communicate"))


def debugging() -> bool:
    """Whether another thread is stopped at a breakpoint."""
    frames = (frame for frames in other_stacks().values() for frame in frames)
    return any(f.f_code.co_name == "interaction" and "pdb" in f.f_code.co_filename for f in frames)
