"""Redirecting the model requests of clients that the test never sees."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import FrameType
from urllib.parse import urlsplit

import trio
from msgspec.structs import replace

from .._core import threads
from .._core.llm import FakeLLM
from .._core.sites import descendants, direct_caller, quote, user_caller
from .._core.stacks import own_stack
from .._data.failures import UnexpectedRequest
from .._data.http import HttpRequest
from .._wire import is_model_request
from ._certificates import load_certificates_lazily
from ._hooks import hooks
from ._keys import dummy_keys
from ._strays import too_late
from ._transport import Transport

__tracebackhide__ = True

LISTENING: set[str] = set()
"""The `host:port` of each open `listen`. A request that is sent there has a fake model already."""

_open: list[_Interceptor] = []
_left: list[_Interceptor] = []  # their blocks have ended, but not all that was started in them
_started_in: ContextVar[_Interceptor | None] = ContextVar("started_in", default=None)


def intercept(llm: FakeLLM) -> AbstractContextManager[None]:
    """In this block `llm` answers every model request of the process, whenever its client was built.

    Clients on httpx, httpx2 or requests are served. Any other client is refused, so no model request
    gets out. Other URLs pass untouched. The environment holds dummy API keys meanwhile. Of nested blocks
    the innermost wins. Tasks and threads that were started in the block stay intercepted after it.
    """
    interceptor = _Interceptor(llm)
    load_certificates_lazily(llm._world)
    return llm._world.block("sdk.intercept()", _intercepting(interceptor), direct_caller())


@contextmanager
def _intercepting(interceptor: _Interceptor) -> Iterator[None]:
    for earlier in _left.copy():
        earlier.release_if_done()
    _PATCHES.hold(interceptor)
    _open.append(interceptor)
    outer, before = _started_in.get(), threads.work_frames()
    _started_in.set(interceptor)
    try:
        with dummy_keys() as interceptor.hide_keys:
            yield
    finally:
        _started_in.set(outer)
        interceptor.stragglers = {*threads.work_frames().values()} - {*before.values()}
        _left.append(interceptor)
        _open.remove(interceptor)
        interceptor.release_if_done()
        interceptor.bridge.after_threads.callback(interceptor.release_if_done)


class _Interceptor(Transport):
    hide_keys: Callable[[str], str] = str
    stragglers: set[FrameType]

    def _as_recorded(self, http: HttpRequest) -> HttpRequest:
        headers = {name: self.hide_keys(value) for name, value in http.headers.items()}
        return replace(http, url=self.hide_keys(http.url), headers=headers)

    def refuse(self, what: str, library: str) -> BaseException:
        if self._llm._world.closed:
            return too_late()
        error = UnexpectedRequest(
            f"{what} was about to go out through {library}, which sdk.intercept does not serve. "
            f"Nothing was sent.\n  sent from {quote(user_caller())}\n"
            "Use a client that is built on httpx or requests, or point this one at the URL from "
            "`async with sdk.listen(llm) as url`."
        )
        return self._llm._world.ledger.record(error)

    def release_if_done(self) -> None:
        if self not in _left:
            return
        self.stragglers &= {*threads.work_frames().values()}
        if not self.stragglers and (self._llm._world.closed or not self._has_tasks()):
            _left.remove(self)
            _PATCHES.release(self)

    def _has_tasks(self) -> bool:
        if not self.bridge.on_trio_thread():
            return True
        root = trio.lowlevel.current_root_task()
        return root is not None and any(task.context.get(_started_in) is self for task in descendants(root))


def _interceptor_for(method: str, url: str, headers: Mapping[str, str], body: object) -> _Interceptor | None:
    known = body.encode() if isinstance(body, str) else body if isinstance(body, bytes) else None
    if not is_model_request(method, url, headers, known) or (LISTENING and urlsplit(url).netloc in LISTENING):
        return None
    if innermost := _open[-1:]:
        return innermost[0]
    work = threads.work_frame(own_stack(sys._getframe()))
    return next((left for left in _left.copy() if left is _started_in.get() or work in left.stragglers), None)


_PATCHES = hooks(_interceptor_for)
