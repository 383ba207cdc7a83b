"""The in-process transport, for httpx2 and httpx alike."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, Self

from .._core.llm import FakeLLM
from .._core.sides import TRIO
from .._data.http import HttpRequest, HttpResponse
from .._data.values import wrong_type
from ._body import BlockingBody, ConnectionFault
from ._bridge import bridge_to
from ._httpx import Library, library_of, timeouts_of, to_http
from ._private import steady_sdks
from ._serve import Client, serve

__tracebackhide__ = True


def transport(llm: FakeLLM) -> Any:
    """A transport that answers from `llm`, for the async and sync clients of httpx2 and httpx.

    It enforces the client's read timeout, in virtual time, and routes by the end of the URL's path.
    """
    return Transport(llm)


def check_llm(llm: FakeLLM) -> None:
    if not isinstance(llm, FakeLLM):
        raise wrong_type("llm", "a fake model: the llm fixture, harness.llm or harness.new_llm(name)", llm)
    llm._world.check_open()


def _in_asyncio_task() -> bool:
    asyncio = sys.modules.get("asyncio")
    loop = asyncio and asyncio._get_running_loop()
    return bool(asyncio and loop and asyncio.current_task(loop))


class Transport:
    def __init__(self, llm: FakeLLM) -> None:
        check_llm(llm)
        steady_sdks(llm._world)
        self._llm = llm
        self.bridge = bridge_to(llm._world)

    async def handle_async_request(self, request: Any, reconnects: Sequence[float] = ()) -> Any:
        library, http = library_of(request), to_http(request, await request.aread())
        # Closing a stream of Gemini's async client does not close its response, so no user could.
        closable = "google-genai-sdk" not in http.headers.get("user-agent", "")
        client, side = Client(timeouts_of(request), closable, reconnects), self._llm._world.side()
        if not self.bridge.on_trio_thread() or (side is TRIO and _in_asyncio_task()):
            return self._block(library, http, client)  # it has an event loop of its own, which waits too
        try:
            response, body = await serve(self._llm, self._as_recorded(http), side, client)
        except ConnectionFault as fault:
            raise library.error(fault) from fault
        return library.response(response, body and library.stream(body))

    def handle_request(self, request: Any, reconnects: Sequence[float] = ()) -> Any:
        client = Client(timeouts_of(request), reconnects=reconnects)
        return self._block(library_of(request), to_http(request, request.read()), client)

    def _block(self, library: Library, http: HttpRequest, client: Client) -> Any:
        try:
            response, body = self.serve_blocking(http, client)
        except ConnectionFault as fault:
            raise library.error(fault) from fault
        return library.response(response, body and library.blocking_stream(body))

    def serve_blocking(self, http: HttpRequest, client: Client) -> tuple[HttpResponse, BlockingBody | None]:
        """`serve`, for a caller that blocks its thread."""
        http = self._as_recorded(http)
        response, body = self.bridge.run(lambda side: serve(self._llm, http, side, client))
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
