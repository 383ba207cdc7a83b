"""Answering one request that has come in through `listen`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import msgspec
import trio

from .._core.llm import FakeLLM
from .._core.ports import Port
from .._core.sides import TrioSide
from .._data import marks
from .._data.failures import HarnessError, RequestRefused, ScriptError, UnexpectedRequest
from .._data.http import HttpRequest, HttpResponse
from ._body import ConnectionFault
from ._serve import Client, decode_headers, serve

__tracebackhide__ = True

T = TypeVar("T")

Message: TypeAlias = dict[str, Any]

MOST_BODY_BYTES = 64 * 2**20


class AsgiRequest(TrioSide):
    """One ASGI request. As the side of its caller, it tells the clock when that caller waits for us."""

    def __init__(
        self,
        llm: FakeLLM,
        port: Port,
        stream: trio.SocketStream,
        scope: Message,
        receive: Callable[[], Awaitable[Message]],
        send: Callable[[Message], Awaitable[None]],
    ) -> None:
        self._llm = llm
        self._port = port
        self._stream = stream
        self._scope = scope
        self._receive = receive
        self._send = send
        self._http: HttpRequest | None = None
        self._begun = False
        self._world = llm._world

    async def handle(self) -> None:
        if self._scope["type"] != "http":
            self._world.ledger.record(UnexpectedRequest("sdk.listen serves HTTP, and was sent a WebSocket"))
            return
        self._world.watch.outside.note_progress()
        if (http := await self._read()) is not None:
            self._http = http
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._answer, http)
                await self._until_closed()
                nursery.cancel_scope.cancel()

    async def checkpoint(self) -> None:
        """Hypercorn makes two for each write, and the client cannot see one more."""

    async def run(self, trio_fn: Callable[[], Awaitable[T]]) -> T:
        self._port.waiting[self] = (self._scope["client"], self._waits_for_time)
        self._world.watch.outside.note_new_wait()
        try:
            return await trio_fn()
        finally:
            del self._port.waiting[self]

    def _waits_for_time(self) -> bool:
        """Whether the script will go on by itself, once time has passed."""
        player = next((call._player for call in reversed(self._llm._calls) if call._http is self._http), None)
        if player is None or not player.steps:
            return bool(player and player.feed and player.feed.busy)
        return isinstance(player.steps[0], marks.Sleep)

    async def _read(self) -> HttpRequest | None:
        scope, body = self._scope, bytearray()
        headers = decode_headers(scope["headers"])
        while max(len(body), int(headers.get("content-length", 0))) <= MOST_BODY_BYTES:
            if (message := await self._receive())["type"] != "http.request":
                return None
            body += message["body"]
            if not message["more_body"]:
                target = b"?".join(filter(None, (scope["raw_path"], scope["query_string"]))).decode("latin-1")
                url = "http://{}:{}".format(*self._port.address) + target
                return HttpRequest(scope["method"], url, headers, bytes(body))
        await self._refuse_size()
        return None

    async def _refuse_size(self) -> None:
        error = RequestRefused(f"a request's body is over sdk.listen's limit of {MOST_BODY_BYTES >> 20} MiB")
        await self._respond(_refusal(413, self._world.ledger.record(error)), end=False)
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            await self._stream.send_eof()
        # Closing with the rest unread would reset the connection, and the client might lose the answer.
        await self._until_closed()

    async def _until_closed(self) -> None:
        """Hypercorn reports the end of a response, too, as a disconnection."""
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def _answer(self, http: HttpRequest) -> None:
        try:
            await self._play(http)
        except ConnectionFault:
            await self._stream.aclose()
        except Exception as error:
            if not isinstance(error, HarnessError):
                text = f"a reply raises {error!r}, which sdk.listen cannot send. Script one of `errors`."
                error = self._world.ledger.record(ScriptError(text))
            await (self._stream.aclose() if self._begun else self._respond(_refusal(400, error)))
        finally:
            self._world.watch.outside.note_progress()

    async def _play(self, http: HttpRequest) -> None:
        response, body = await serve(self._llm, http, self, Client({}))
        if body is None:
            await self._respond(response)
            return
        try:
            await self._start(response.status, response.headers)
            while chunk := await body.read():
                await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
            await self._send({"type": "http.response.body"})
        finally:
            await body.aclose()

    async def _respond(self, response: HttpResponse, *, end: bool = True) -> None:
        length = ("content-length", str(len(response.body)))
        await self._start(response.status, tuple(dict([*response.headers, length]).items()))
        await self._send({"type": "http.response.body", "body": response.body, "more_body": not end})

    async def _start(self, status: int, headers: tuple[tuple[str, str], ...]) -> None:
        self._begun = True
        raw = [(name.encode(), value.encode()) for name, value in headers]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})


def _refusal(status: int, error: Exception) -> HttpResponse:
    """A harness error, in a shape that every SDK reads and none retries."""
    message = f"trio_llm_harness: {type(error).__name__}: {error}"
    detail = {
        "type": "invalid_request_error",
        "code": status,
        "status": "INVALID_ARGUMENT",
        "message": message,
    }
    headers = (("content-type", "application/json"), ("x-should-retry", "false"))
    return HttpResponse(status, headers, msgspec.json.encode({"type": "error", "error": detail}))
