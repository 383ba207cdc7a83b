"""Every private name of asyncio, and of anyio's backend for it, that the library relies on."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context
from importlib import import_module
from typing import Any

from ..._data.moved import PYTHON, require
from ..patches import Patches

__tracebackhide__ = True

require(
    PYTHON,
    asyncio,
    "_set_running_loop",
    "base_subprocess.BaseSubprocessTransport._process_exited",
    "base_subprocess.BaseSubprocessTransport._wait",
    "futures._set_result_unless_cancelled",
    "Handle._callback",
    "Handle._context",
    "Handle._run",
    "Task._fut_waiter",
    "Task._log_destroy_pending",
    "Task._log_traceback",
)

_asyncio: Any = asyncio
set_running_loop = _asyncio._set_running_loop
run_handle = _asyncio.Handle._run
ENDS_SLEEP = _asyncio.futures._set_result_unless_cancelled
report_exit = _asyncio.base_subprocess.BaseSubprocessTransport._process_exited
await_exit = _asyncio.base_subprocess.BaseSubprocessTransport._wait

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


def subprocess_transport(*args: Any, **options: Any) -> asyncio.SubprocessTransport:
    require(PYTHON, asyncio, "unix_events._UnixSubprocessTransport")  # here, since Windows has none
    transport: asyncio.SubprocessTransport = _asyncio.unix_events._UnixSubprocessTransport(*args, **options)
    return transport


def put_in_context(handle: Any, context: Context | None) -> Any:
    """Have a handle run in a context, if one is given."""
    if context is not None:
        handle._context = context
    return handle


@contextmanager
def lending_base_classes() -> Iterator[None]:
    """trio-asyncio subclasses two classes that Python 3.14 took away. Nothing calls its child watcher."""
    with ExitStack() as undo:
        if sys.version_info >= (3, 14):
            require(PYTHON, asyncio, "events._BaseDefaultEventLoopPolicy")
            for module, name, base in (
                (asyncio.events, "BaseDefaultEventLoopPolicy", _asyncio.events._BaseDefaultEventLoopPolicy),
                (asyncio, "AbstractChildWatcher", object),
            ):
                setattr(module, name, base)
                undo.callback(delattr, module, name)
        yield


def zero_sleep_patch(wrap: Callable[[Callable[[], Awaitable[None]]], object]) -> Patches:
    """Wraps what `asyncio.sleep(0)` awaits. That reaches modules that have imported `sleep` already."""
    return Patches({"asyncio.tasks": {"__sleep0": wrap}})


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
