"""Where each HTTP library is stopped before it sends, to be served or refused."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from .._core.patches import Change, Patches
from . import _httpx, _requests
from ._private import AIOHTTP_TRANSPORTS, SELF_BUILT_GEMINI, destination, reconnects

__tracebackhide__ = True

Find: TypeAlias = Callable[[str, str, Mapping[str, str], object], Any]
"""Given a request's method, URL, headers and body, it returns the interceptor that takes it, or `None`."""

_Send: TypeAlias = Callable[..., Any]
_Described: TypeAlias = tuple[str, str, Mapping[str, Any] | None]
"""A method, a URL and headers."""


def hooks(find: Find) -> Patches:
    def refused(library: str, describe: Callable[..., _Described]) -> Change:
        return functools.partial(_refused, find, library, describe)

    served_async = functools.partial(_served_async, find)
    httpx: dict[str, Change] = {
        "AsyncHTTPTransport.handle_async_request": served_async,
        "HTTPTransport.handle_request": functools.partial(_served, find),
    }
    return Patches(
        {
            "httpx": httpx,
            "httpx2": httpx,
            **{module: {method: served_async} for module, method in AIOHTTP_TRANSPORTS.items()},
            **SELF_BUILT_GEMINI,
            "requests.adapters": {"HTTPAdapter.send": functools.partial(_served_to_requests, find)},
            "aiohttp.connector": {"BaseConnector.connect": refused("aiohttp", _of_aiohttp)},
            "urllib3.connectionpool": {"HTTPConnectionPool.urlopen": refused("urllib3", _of_urllib3)},
            "http.client": {"HTTPConnection.putrequest": refused("urllib or http.client", _of_http_client)},
            # The last net, for WebSockets and for HTTP libraries that are not listed here.
            "socket": {"getaddrinfo": refused("a socket", _of_lookup)},
        },
        optional=[*AIOHTTP_TRANSPORTS, *SELF_BUILT_GEMINI],  # without these changes, aiohttp is refused
    )


def _served_async(find: Find, send: _Send) -> _Send:
    @functools.wraps(send)
    async def handle_async_request(self: object, request: Any) -> Any:
        fake = find(*_of_httpx(request))
        return await (fake.handle_async_request(request, reconnects(self)) if fake else send(self, request))

    return handle_async_request


def _served(find: Find, send: _Send) -> _Send:
    @functools.wraps(send)
    def handle_request(self: object, request: Any) -> Any:
        fake = find(*_of_httpx(request))
        return fake.handle_request(request, reconnects(self)) if fake else send(self, request)

    return handle_request


def _served_to_requests(find: Find, send: _Send) -> _Send:
    @functools.wraps(send)
    def served(self: Any, request: Any, stream: bool = False, timeout: Any = None, *a: Any, **k: Any) -> Any:
        if fake := find(request.method, request.url, _requests.headers_of(request), request.body):
            return _requests.send(
                fake.serve_blocking, fake.bridge.world.cleanup, send, self.max_retries, request, timeout
            )
        return send(self, request, stream, timeout, *a, **k)

    return served


def _refused(find: Find, library: str, describe: Callable[..., _Described], send: _Send) -> _Send:
    """`describe` takes the arguments of `send`."""

    @functools.wraps(send)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], _requests.Offline):
            return send(*args, **kwargs)
        method, url, headers = describe(*args, **kwargs)
        plain = {str(name).lower(): str(value) for name, value in (headers or {}).items()}
        if fake := find(method, url, plain, None):
            parts = urlsplit(url)  # the query and the user part may hold a key
            shown = f"{method} {parts.netloc.rpartition('@')[2]}{parts.path}"
            raise fake.refuse(shown.strip(), library)
        return send(*args, **kwargs)

    return guarded


def _of_httpx(request: Any) -> tuple[str, str, Mapping[str, str], object]:
    try:
        content = request.content
    except RuntimeError:  # It is a stream, which reading here would use up.
        content = None
    return request.method, str(request.url), _httpx.headers_of(request), content


def _url(host: str, port: object, target: str) -> str:
    """Through a proxy, the target is a whole URL."""
    if "://" in target.partition("?")[0]:
        return target
    name = host.strip("[]")
    return f"http://[{name}]:{port}{target}" if ":" in name else f"http://{name}:{port}{target}"


def _of_aiohttp(connector: object, req: Any, *args: Any, **kwargs: Any) -> _Described:
    return req.method, str(req.url), req.headers


def _of_urllib3(
    pool: Any, method: str, url: str, body: object = None, headers: Any = None, *args: Any, **kwargs: Any
) -> _Described:
    return method, _url(pool.host, pool.port, url), headers


def _of_http_client(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> _Described:
    return method, _url(*destination(connection), url), None


def _of_lookup(host: object = None, *args: Any, **kwargs: Any) -> _Described:
    name = os.fsdecode(host) if isinstance(host, bytes | str) else ""
    return "a connection to", f"//{name}" if name.replace(".", "").replace("-", "").isalnum() else "", None
