"""The in-process transport, for httpx2 and httpx alike."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self

from .._core.llm import FakeLLM
from .._core.sides import TRIO
from .._data.http import HttpRequest, HttpResponse
from .._data.values import wrong_type
from ..errors import RequestTimeoutError, TransportError
from ._blocking import bridge_to
from ._private import steady_sdks
from ._serve import BlockingBody, Body, ConnectionFault, Timeouts, decode_headers, serve

__tracebackhide__ = True

_FAULTS = {"connect": "ConnectError", "write": "WriteError", "read": "ReadError"}


def transport(llm: FakeLLM) -> Any:
    """A transport that answers from `llm`, for the async and sync clients of httpx2 and httpx.

    It enforces the client's read timeout, in virtual time, and routes by the end of the URL's path.
    """
    return Transport(llm)


def check_llm(llm: FakeLLM) -> None:
    if not isinstance(llm, FakeLLM):
        raise wrong_type("llm", "a fake model: the llm fixture, harness.llm or harness.new_llm(name)", llm)
    llm._world.check_open()


def headers_of(request: Any) -> dict[str, str]:
    return decode_headers(request.headers.raw)


def _http(request: Any, content: bytes) -> HttpRequest:
    return HttpRequest(request.method, str(request.url), headers_of(request), content)


def _in_asyncio_task() -> bool:
    asyncio = sys.modules.get("asyncio")
    loop = asyncio and asyncio._get_running_loop()
    return bool(asyncio and loop and asyncio.current_task(loop))


class Transport:
    """It takes the library from each request, since a client accepts only its own library's types."""

    def __init__(self, llm: FakeLLM) -> None:
        check_llm(llm)
        steady_sdks(llm._world)
        self._llm = llm
        self.bridge = bridge_to(llm._world)

    async def handle_async_request(self, request: Any) -> Any:
        content = await request.aread()
        side = self._llm._world.side()
        if not self.bridge.on_trio_thread() or (side is TRIO and _in_asyncio_task()):
            return self.handle_request(request)  # it has an event loop of its own, which blocks meanwhile
        library, http = _library(type(request).__module__), self._as_recorded(_http(request, content))
        try:
            response, body = await serve(self._llm, http, side, request.extensions.get("timeout", {}))
        except ConnectionFault as fault:
            raise library.error(fault) from fault
        return library.response(response, body and library.stream(body))

    def handle_request(self, request: Any) -> Any:
        library, http = _library(type(request).__module__), _http(request, request.read())
        try:
            response, body = self.serve_blocking(http, request.extensions.get("timeout", {}))
        except ConnectionFault as fault:
            raise library.error(fault) from fault
        return library.response(response, body and library.blocking_stream(body))

    def serve_blocking(
        self, http: HttpRequest, timeouts: Timeouts
    ) -> tuple[HttpResponse, BlockingBody | None]:
        """`serve`, for a caller that blocks its thread."""
        http = self._as_recorded(http)
        response, body = self.bridge.run(lambda side: serve(self._llm, http, side, timeouts))
        return response, None if body is None else BlockingBody(self.bridge, body)

    def _as_recorded(self, http: HttpRequest) -> HttpRequest:
        return http

    async def aclose(self) -> None:
        pass

    def close(self) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        pass


class _Library:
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

            async def _read(self) -> bytes:
                return self._body.read()

            async def aclose(self) -> None:
                self.close()

        self.stream: Callable[[Body], object] = Stream
        self.blocking_stream: Callable[[BlockingBody], object] = BlockingStream

    def response(self, response: HttpResponse, stream: object) -> Any:
        if stream is None:
            return self._module.Response(response.status, headers=response.headers, content=response.body)
        return self._module.Response(response.status, headers=response.headers, stream=stream)

    def error(self, fault: TransportError | RequestTimeoutError) -> Exception:
        name = "ReadTimeout" if isinstance(fault, RequestTimeoutError) else _FAULTS[fault.phase]
        error: Exception = getattr(self._module, name)(str(fault))
        return error


@functools.cache
def _library(module: str) -> _Library:
    return _Library(sys.modules[module.partition(".")[0]])
