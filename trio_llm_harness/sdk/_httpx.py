"""Between our requests, responses and errors and those of httpx or httpx2."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self

from .._data.http import HttpRequest, HttpResponse
from ..errors import RequestTimeoutError, TransportError
from ._body import BlockingBody, Body, ConnectionFault, Timeouts
from ._serve import decode_headers

__tracebackhide__ = True

_FAULTS = {"connect": "ConnectError", "write": "WriteError", "read": "ReadError"}


def headers_of(request: Any) -> dict[str, str]:
    return decode_headers(request.headers.raw)


def to_http(request: Any, content: bytes) -> HttpRequest:
    return HttpRequest(request.method, str(request.url), headers_of(request), content)


def timeouts_of(request: Any) -> Timeouts:
    timeouts: Timeouts = request.extensions.get("timeout", {})
    return timeouts


def library_of(request: Any) -> Library:
    """A client accepts only its own library's types."""
    return _library(type(request).__module__)


class Library:
    """httpx or httpx2."""

    def __init__(self, module: Any) -> None:
        self._module = module
        error = self.error

        class Stream(module.AsyncByteStream):  # type: ignore[misc]
            def __init__(self, body: Body) -> None:
                self._read = body.read
                self.aclose = body.aclose

            def __aiter__(self) -> Self:
                return self

            async def __anext__(self) -> bytes:
                try:
                    if chunk := await self._read():
                        return chunk
                except ConnectionFault as fault:
                    raise error(fault) from fault
                raise StopAsyncIteration

        class BlockingStream(module.SyncByteStream, Stream):  # type: ignore[misc]
            def __init__(self, body: BlockingBody) -> None:
                self._body = body
                self.close = body.close

            def __iter__(self) -> Iterator[bytes]:
                try:
                    yield from iter(self._body.read, b"")
                except ConnectionFault as fault:
                    raise error(fault) from fault
                finally:
                    self.close()  # httpcore too closes a response whose reader is dropped

            async def _read(self) -> bytes:
                return self._body.read()

            async def aclose(self) -> None:
                self.close()

        self.stream: Callable[[Body], object] = Stream
        self.blocking_stream: Callable[[BlockingBody], object] = BlockingStream

    def response(self, response: HttpResponse, stream: object) -> Any:
        headers = response.headers
        if stream is None:  # as `content`, it would come closed: no `iter_raw`, and no `elapsed`
            stream = self._module.ByteStream(response.body)
            headers = (*headers, ("content-length", str(len(response.body))))
        return self._module.Response(response.status, headers=headers, stream=stream)

    def error(self, fault: TransportError | RequestTimeoutError) -> Exception:
        name = "ReadTimeout" if isinstance(fault, RequestTimeoutError) else _FAULTS[fault.phase]
        error: Exception = getattr(self._module, name)(str(fault))
        return error


@functools.cache
def _library(module: str) -> Library:
    return Library(sys.modules[module.partition(".")[0]])
