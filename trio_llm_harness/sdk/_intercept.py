"""Redirecting the model requests of clients that the test never sees."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any
from urllib.parse import urlsplit

import trio
from msgspec.structs import replace

from .._core import threads
from .._core.llm import FakeLLM
from .._core.patches import Patches
from .._core.sites import descendants, quote, user_caller
from .._data.failures import UnexpectedRequest
from .._data.http import HttpRequest
from .._wire import is_model_request
from . import _requests
from ._blocking import too_late
from ._keys import dummy_keys
from ._private import AIOHTTP_TRANSPORTS, SELF_BUILT_GEMINI
from ._transport import Transport, headers_of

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
    return llm._world.undone_at_close(_intercepting(interceptor))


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


def _interceptor_for(
    method: str, url: str, headers: Mapping[str, str], body: object = None
) -> _Interceptor | None:
    known = body.encode() if isinstance(body, str) else body if isinstance(body, bytes) else None
    if not is_model_request(method, url, headers, known) or (LISTENING and urlsplit(url).netloc in LISTENING):
        return None
    if innermost := _open[-1:]:
        return innermost[0]
    work = threads.work_frame(threads.stack(sys._getframe()))
    return next((left for left in _left.copy() if left is _started_in.get() or work in left.stragglers), None)


def _content_at_hand(request: Any) -> object:
    try:
        return request.content
    except RuntimeError:  # It is a stream, which reading here would use up.
        return None


def _served_async(send: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    async def handle_async_request(self: object, request: Any) -> Any:
        if fake := _interceptor_for(
            request.method, str(request.url), headers_of(request), _content_at_hand(request)
        ):
            return await fake.handle_async_request(request)
        return await send(self, request)

    return handle_async_request


def _served(send: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    def handle_request(self: object, request: Any) -> Any:
        if fake := _interceptor_for(
            request.method, str(request.url), headers_of(request), _content_at_hand(request)
        ):
            return fake.handle_request(request)
        return send(self, request)

    return handle_request


def _served_to_requests(send: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    def served(
        self: object, request: Any, stream: bool = False, timeout: Any = None, *a: Any, **k: Any
    ) -> Any:
        if fake := _interceptor_for(request.method, request.url, _requests.headers_of(request), request.body):
            return _requests.send(fake.serve_blocking, request, timeout)
        return send(self, request, stream, timeout, *a, **k)

    return served


def _refused(
    library: str, describe: Callable[..., tuple[str, str, Mapping[str, Any] | None]]
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`describe` takes the guarded function's arguments, and gives the method, URL and headers."""

    def change(send: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(send)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            method, url, headers = describe(*args, **kwargs)
            plain = {str(name).lower(): str(value) for name, value in (headers or {}).items()}
            if fake := _interceptor_for(method, url, plain):
                parts = urlsplit(url)  # the query and the user part may hold a key
                shown = f"{method} {parts.netloc.rpartition('@')[2]}{parts.path}"
                raise fake.refuse(shown.strip(), library)
            return send(*args, **kwargs)

        return guarded

    return change


def _url(host: str, port: object, target: str) -> str:
    """Through a proxy, the target is a whole URL."""
    if "://" in target.partition("?")[0]:
        return target
    name = host.strip("[]")
    return f"http://[{name}]:{port}{target}" if ":" in name else f"http://{name}:{port}{target}"


def _of_aiohttp(connector: object, req: Any, *args: Any, **kwargs: Any) -> tuple[str, str, Any]:
    return req.method, str(req.url), req.headers


def _of_urllib3(
    pool: Any, method: str, url: str, body: object = None, headers: Any = None, *args: Any, **kwargs: Any
) -> tuple[str, str, Any]:
    return method, _url(pool.host, pool.port, url), headers


def _of_http_client(
    connection: Any, method: str, url: str, *args: Any, **kwargs: Any
) -> tuple[str, str, Any]:
    if connection._tunnel_host:
        return method, _url(connection._tunnel_host, connection._tunnel_port, url), None
    return method, _url(connection.host, connection.port, url), None


def _of_lookup(host: object = None, *args: Any, **kwargs: Any) -> tuple[str, str, Any]:
    name = os.fsdecode(host) if isinstance(host, bytes | str) else ""
    return "a connection to", f"//{name}" if name.replace(".", "").replace("-", "").isalnum() else "", None


_HTTPX = {
    "AsyncHTTPTransport.handle_async_request": _served_async,
    "HTTPTransport.handle_request": _served,
}
_PATCHES = Patches(
    {
        "httpx": _HTTPX,
        "httpx2": _HTTPX,
        **{
            where: {f"{name}.handle_async_request": _served_async}
            for where, name in AIOHTTP_TRANSPORTS.items()
        },
        **SELF_BUILT_GEMINI,
        "requests.adapters": {"HTTPAdapter.send": _served_to_requests},
        "aiohttp.connector": {"BaseConnector.connect": _refused("aiohttp", _of_aiohttp)},
        "urllib3.connectionpool": {"HTTPConnectionPool.urlopen": _refused("urllib3", _of_urllib3)},
        "http.client": {"HTTPConnection.putrequest": _refused("urllib or http.client", _of_http_client)},
        # The last net, for WebSockets and for HTTP libraries that are not listed here.
        "socket": {"getaddrinfo": _refused("a socket", _of_lookup)},
    },
    optional=[*AIOHTTP_TRANSPORTS, *SELF_BUILT_GEMINI],  # without these changes, aiohttp is refused
)
