"""Knowing when a `ThreadPoolExecutor` has work that no thread has begun.

A worker that has just been handed work looks spare until it next holds the GIL, and from Python 3.13 the
queue is empty by then too. So the futures are noted as they are submitted.
"""

import functools
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary

from .patches import Patches

_MOST_WORKERS = 1024

_latest: WeakKeyDictionary[ThreadPoolExecutor, deque[Future[Any]]] = WeakKeyDictionary()


def _noted(submit: Callable[..., Future[Any]]) -> Callable[..., Future[Any]]:
    @functools.wraps(submit)
    def noting(executor: ThreadPoolExecutor, /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = submit(executor, *args, **kwargs)
        _latest.setdefault(executor, deque(maxlen=_MOST_WORKERS)).append(future)
        return future

    return noting


_PATCHES = Patches({ThreadPoolExecutor.__module__: {"ThreadPoolExecutor.submit": _noted}})


def note_submissions(cleanup: ExitStack) -> None:
    _PATCHES.hold(cleanup)
    cleanup.callback(_PATCHES.release, cleanup)
    cleanup.callback(_latest.clear)


def has_unstarted_work(executor: ThreadPoolExecutor | None) -> bool:
    futures = _latest.get(executor, ()) if executor else ()
    return any(not (future.running() or future.done()) for future in tuple(futures))
