"""Reading the frames of other threads. Nothing else may use their `f_back` or `f_locals`.

Before Python 3.13, both can run a finaliser halfway through. If that lets the frame's thread go on and
return, the interpreter reads freed memory and crashes. So finalisers are put off until the read is over.
"""

import gc
import sys
import threading
from types import FrameType
from typing import Any, TypeAlias

from .collector import collector_paused

Stack: TypeAlias = list[FrameType]
"""From the inside out."""

_last_read: dict[FrameType, dict[str, Any]] = {}


def own_stack(frame: FrameType | None) -> Stack:
    """From a frame of the calling thread."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def stack_of(ident: int) -> Stack:
    """It is empty if there is no such thread."""
    # On 3.11, `_current_frames` also deadlocks if a collection in it frees a `threading.local`.
    with collector_paused:
        return own_stack(sys._current_frames().get(ident))


def other_stacks() -> dict[int, Stack]:
    """Those of all threads but this one."""
    me = threading.get_ident()
    with collector_paused:
        return {ident: own_stack(frame) for ident, frame in sys._current_frames().items() if ident != me}


def variables(frame: FrameType) -> dict[str, Any]:
    """Its locals. `f_locals` drops the values that it showed last time, so we hold those across it."""
    with collector_paused:
        _last_read[frame] = found = dict(frame.f_locals)
    return found


def release_ended() -> None:
    """Let go of the variables of frames that have returned. Only those does the collector track."""
    for frame in filter(gc.is_tracked, _last_read.copy()):
        _last_read.pop(frame, None)
