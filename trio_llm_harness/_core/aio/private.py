"""Importing trio-asyncio, and the private names of asyncio and anyio that this package relies on.

Those of trio-asyncio's loop are checked here, and used by its subclass in `loop.py`.
"""

import asyncio
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ..._data.extras import need

__tracebackhide__ = True


class _ChosenPolicy:
    """The policy for code outside Trio: the one it chose, or else the one from before the import."""

    def __init__(self, default: object) -> None:
        self._default = self._chosen = default

    @property
    def policy(self) -> object:
        return self._chosen

    @policy.setter
    def policy(self, policy: object) -> None:
        self._chosen = policy or self._default


def _import_trio_asyncio() -> Any:
    """Left alone, the import would put every later `asyncio.run` of the process on a Trio loop."""
    imported_by_user = "trio_asyncio" in sys.modules
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        library = need("trio_asyncio", "asyncio")
    try:
        for name in ("_queue_handle", "_io_task", "_handle_sig", "_cancel_fds", "_nursery", "_token"):
            getattr(library.TrioEventLoop, name)
        library._handles.AsyncHandle, library._loop._faked_policy  # noqa: B018
        if not imported_by_user:
            library._loop._faked_policy = _ChosenPolicy(library._loop._original_policy)
    except AttributeError as error:
        raise RuntimeError(
            f"trio_llm_harness does not work with trio-asyncio {library.__version__}, which lacks the "
            f"private name {error.name!r}. Upgrade trio_llm_harness, or install an older trio-asyncio."
        ) from None
    return library


trio_asyncio = _import_trio_asyncio()

_STEPS = ("task_wakeup", "__step", "__wakeup", None)  # the C task's step has no name


def stepped_task(handle: Any) -> asyncio.Task[Any] | None:
    """The task that a callback resumes, if it resumes one."""
    task = getattr(handle._callback, "__self__", None)
    if isinstance(task, asyncio.Task) and getattr(handle._callback, "__name__", None) in _STEPS:
        return task
    return None


def is_unretrieved(task: Any) -> bool:
    """Whether a task has failed and nobody has looked at its exception."""
    return bool(task._log_traceback)


def awaits_no_future(task: Any) -> bool:
    """Whether a suspended task has yielded something else: `sleep(0)` does, and so does Trio."""
    return task._fut_waiter is None


def forget(task: Any) -> None:
    """Keep asyncio from logging that a task was destroyed while pending."""
    task._log_destroy_pending = False


@contextmanager
def wrapping_anyio_threads(wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> Iterator[None]:
    """Pass each function that anyio sends to a thread through `wrap`.

    An anyio with no shared pool starts threads for each loop, and the clock waits for those by itself.
    """
    try:
        pool = import_module("anyio._backends._asyncio")._threadpool
    except (ImportError, AttributeError):
        yield
        return
    submit = pool.submit
    pool.submit = lambda context, function, *rest: submit(context, wrap(function), *rest)
    try:
        yield
    finally:
        vars(pool).pop("submit", None)
