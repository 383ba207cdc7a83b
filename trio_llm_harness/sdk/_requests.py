"""Serving the `requests` library.

It runs as it is, over urllib3, on a stand-in for the socket. So its retries, decoding, errors and
`response.raw` are all the real ones.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from typing import Any

from .._data.http import HttpRequest, HttpResponse
from ..errors import RequestTimeoutError, TransportError
from ._body import BlockingBody, ConnectionFault
from ._serve import Client

__tracebackhide__ = True

Serve = Callable[[HttpRequest, Client], tuple[HttpResponse, BlockingBody | None]]


class Offline:
    """Marks a pool or a connection that leads only to a fake model."""


def headers_of(request: Any) -> dict[str, str]:
    return {_text(name).lower(): _text(value) for name, value in request.headers.items()}


def send(
    serve: Serve,
    cleanup: ExitStack,
    real_send: Callable[..., Any],
    retries: object,
    request: Any,
    timeout: Any,
) -> Any:
    """`real_send` is `HTTPAdapter.send`, and `retries` the `max_retries` of the user's adapter."""
    urllib3, requests = sys.modules["urllib3"], sys.modules["requests"]
    asked = HttpRequest(request.method, request.url, headers_of(request), _content(request.body))

    class Connection(Offline, urllib3.connection.HTTPConnection):  # type: ignore[misc, name-defined]
        def connect(self) -> None:
            self.sock = _Socket(self, serve, asked)

    class Pool(Offline, urllib3.HTTPConnectionPool):  # type: ignore[misc, name-defined]
        ConnectionCls = Connection

    url = urllib3.util.parse_url(request.url)
    adapter = requests.adapters.HTTPAdapter(max_retries=retries)
    adapter.get_connection = adapter.get_connection_with_tls_context = lambda *a, **k: Pool(
        url.host, url.port
    )
    response = real_send(adapter, request, stream=True, timeout=timeout, verify=False)
    if response.raw.chunked:
        cleanup.enter_context(nullcontext(response.raw))  # kept, or its finaliser would hide a leak
    return response


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode("latin-1")


def _content(body: Any) -> bytes:
    """A body is missing, text, bytes, or an iterable of either, as a file is."""
    parts = [body or b""] if isinstance(body, str | bytes | bytearray | None) else body
    return b"".join(part.encode() if isinstance(part, str) else part for part in parts)


class _Socket:
    """As much of one as `http.client` uses, for one request."""

    def __init__(self, connection: object, serve: Serve, asked: HttpRequest) -> None:
        self._connection = connection
        self._serve = serve
        self._asked = asked
        self._timeouts: dict[str, float | None] = {}

    def settimeout(self, seconds: float | None) -> None:
        self._timeouts["read"] = seconds

    def sendall(self, data: bytes) -> None:
        """The request is known already."""

    def close(self) -> None:
        """As with a real socket, its file stays open."""

    def makefile(self, mode: str) -> _File:
        """It must not raise: `http.client` would be left with half a response, whose finaliser fails."""
        return _File(self._answer)

    def _answer(self) -> tuple[HttpResponse, BlockingBody | None]:
        try:
            return self._serve(self._asked, Client(self._timeouts))
        except ConnectionFault as fault:
            if isinstance(fault, TransportError) and fault.phase == "connect":
                errors = sys.modules["urllib3.exceptions"]
                raise errors.NewConnectionError(self._connection, str(fault)) from fault
            raise _os_error(fault) from fault


def _os_error(fault: Exception) -> OSError:
    return (TimeoutError if isinstance(fault, RequestTimeoutError) else ConnectionResetError)(str(fault))


class _File:
    """A response, as it would come off the wire. No read of `http.client` spans two of its pieces.

    `io.BufferedReader` would not do: closing it waits for a blocked reader, who may wait for the closer.
    """

    def __init__(self, answer: Callable[[], tuple[HttpResponse, BlockingBody | None]]) -> None:
        self._answer = answer
        self._body: BlockingBody | None = None
        self._pieces: Iterator[bytes] | None = None
        self._piece, self._size = io.BytesIO(), 0

    def read(self, size: int = -1) -> bytes:
        return self._unread().read(size) if size else b""

    read1 = read

    def readline(self, size: int = -1) -> bytes:
        return self._unread().readline(size)

    def _unread(self) -> io.BytesIO:
        if self._pieces is None:
            head, self._body = self._answer()
            self._pieces = _on_the_wire(head, self._body)
        if self._piece.tell() == self._size:
            try:
                piece = next(self._pieces, b"")
            except ConnectionFault as fault:
                raise _os_error(fault) from fault
            self._piece, self._size = io.BytesIO(piece), len(piece)
        return self._piece

    def flush(self) -> None:
        pass

    def close(self) -> None:
        if self._body is not None:
            self._body.close()


def _on_the_wire(head: HttpResponse, body: BlockingBody | None) -> Iterator[bytes]:
    framing = ("content-length", len(head.body)) if body is None else ("transfer-encoding", "chunked")
    lines = [
        f"HTTP/1.1 {head.status} {sys.modules['http.client'].responses.get(head.status, '')}",
        *(f"{name}: {value}" for name, value in (("connection", "close"), framing, *head.headers)),
    ]
    yield "\r\n".join([*lines, "", ""]).encode() + head.body
    if body is not None:
        for chunk in iter(body.read, b""):
            yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
        yield b"0\r\n\r\n"
