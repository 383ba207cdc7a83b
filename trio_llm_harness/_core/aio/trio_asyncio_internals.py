"""Importing trio-asyncio, and every private name of it that the library relies on."""

import asyncio
import sys
import warnings
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any

import trio

from ..._data.extras import need
from ..._data.moved import require
from .asyncio_internals import lending_base_classes, put_in_context
from .subprocesses import Subprocesses

__tracebackhide__ = True

_LOOP_NAMES = (
    "_add_reader",
    "_add_writer",
    "_cancel_fds",
    "_check_closed",
    "_close_self_pipe",
    "_handle_sig",
    "_io_task",
    "_make_self_pipe",
    "_make_subprocess_transport",
    "_nursery",
    "_queue_handle",
    "_timer_handle_cancelled",
    "_token",
)
_NAMES = (
    *(f"TrioEventLoop.{name}" for name in _LOOP_NAMES),
    "_handles.AsyncHandle._context",
    "_handles.AsyncHandle._run",
    "_handles.ScopedHandle._raise",
    "_handles.ScopedHandle._scope",
    "_loop._faked_policy",
    "_loop._orig_run_get",
    "_loop._original_policy",
    "_loop._trio_policy",
)


class _ChosenPolicy:
    """The policy for code outside Trio: the one it chose, or else the one from before the import."""

    def __init__(self, default: Any) -> None:
        self._default = self._chosen = default

    @property
    def policy(self) -> object:
        return self._chosen

    @policy.setter
    def policy(self, policy: object) -> None:
        self._chosen = policy or self._default

    def new_event_loop(self) -> Any:
        return self._chosen.new_event_loop()


def _import_trio_asyncio() -> Any:
    """Left alone, the import would put every later `asyncio.run` of the process on a Trio loop."""
    imported_by_user = "trio_asyncio" in sys.modules
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning), lending_base_classes():
        library = need("trio_asyncio", "asyncio")
    require(f"trio-asyncio {library.__version__}", library, *_NAMES)
    if not imported_by_user:
        library._loop._faked_policy = chosen = _ChosenPolicy(library._loop._original_policy)
        # It would also refuse to make a loop inside Trio, even one that is meant for another thread.
        library._loop._trio_policy.new_event_loop = chosen.new_event_loop
    return library


trio_asyncio = _import_trio_asyncio()

running_loop: Callable[[], Any] = trio_asyncio._loop._orig_run_get
"""The loop whose callback is running. trio-asyncio's version answers for whole Trio tasks."""


class BaseLoop(trio_asyncio.TrioEventLoop):  # type: ignore[misc,name-defined]
    """trio-asyncio's loop without its scheduler, which a subclass supplies."""

    def __init__(self) -> None:
        super().__init__()
        self.token = self._token = trio.lowlevel.current_trio_token()
        self.subprocesses = Subprocesses(self)

    def enqueue(self, handle: asyncio.Handle) -> None:
        """A callback or a timer has been scheduled."""
        raise NotImplementedError

    def timer_cancelled(self) -> None:
        raise NotImplementedError

    def use_nursery(self, helpers: trio.Nursery) -> None:
        """Say where the Trio tasks that serve the loop are to run."""
        self._nursery = helpers

    def start_helper(self, trio_fn: Callable[[], Awaitable[None]], name: str | None = None) -> None:
        self._nursery.start_soon(trio_fn, name=name)

    def start_if_trio(self, handle: Any) -> bool:
        """Start a handle that `trio_as_aio` has made. Any other is left to the caller."""
        if is_trio := isinstance(handle, trio_asyncio._handles.AsyncHandle):
            handle._context.run(self.start_helper, handle._run)
        return is_trio

    def check_open(self) -> None:
        self._check_closed()

    def dispose(self) -> None:
        self._cancel_fds()
        self._default_executor = None
        super().close()

    def _queue_handle(self, handle: asyncio.Handle) -> asyncio.Handle:
        self._check_closed()
        self.enqueue(handle)
        return handle

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        self.timer_cancelled()

    def _handle_sig(self, number: int, frame: object) -> None:
        self.call_soon_threadsafe(self._signal_handlers[number]._run)

    # From Python 3.15, transports pass a context, which trio-asyncio does not take.

    def _add_reader(self, *args: Any, context: Context | None = None) -> Any:
        return put_in_context(super()._add_reader(*args), context)

    def _add_writer(self, *args: Any, context: Context | None = None) -> Any:
        return put_in_context(super()._add_writer(*args), context)

    async def _io_task(self, fd: Any, handle: Any, wait_ready: Callable[[Any], Awaitable[None]]) -> None:
        with handle._scope:
            while not handle.cancelled():
                try:
                    await wait_ready(fd)
                except (OSError, trio.ClosedResourceError) as error:
                    if not handle.cancelled():
                        handle._raise(error)
                    return
                self._queue_handle(handle)
                await self.synchronize()

    async def _make_subprocess_transport(self, *args: Any, **options: Any) -> asyncio.SubprocessTransport:
        return await self.subprocesses.start(*args, **options)

    def _make_self_pipe(self) -> None:
        """Trio does the waking."""

    def _close_self_pipe(self) -> None:
        pass
