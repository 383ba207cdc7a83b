"""From a file to its exchanges with a model."""

import json
import os
import re
from functools import partial
from typing import Any

from .._data.http import HttpRequest, HttpResponse
from .._data.parts import ReasoningPart
from .._data.request import Request
from .._data.sources import Recorded
from .._wire import Provider, WireError
from .._wire.framing import framing_of, runs_together
from .._wire.reading import Unreadable, arguments
from .._wire.routes import FORMATS, Route, find_route
from .._wire.writing import JSON_TYPE, SSE_TYPE
from . import _dialects as dialects
from ._compression import decompress
from ._event_list import as_stream
from ._exchange import Cassette, Exchange
from ._limits import Budget, CassetteError

__tracebackhide__ = True

_LOOKS_BACK = (b'"previous_response_id"', b'"conversation"', b'"item_reference"')
_SCRUBBED = re.compile(rb"\s*[<\[]?[\w *-]{1,40}[>\]]?\s*")  # such as <FILTERED>
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_MODEL_FIELDS = {"model", "anthropic_version", "input", "messages", "previous_response_id", "prompt"}


def load(path: str | os.PathLike[str]) -> Cassette:
    """Read a cassette: YAML or JSON, compressed or not, of up to `MOST_BYTES`. It runs no code from the file.

    Raises:
        CassetteError: The file is broken, too large or no cassette.
        OSError: The file cannot be opened.
    """
    try:
        return _Loader(os.fspath(path)).load()
    except CassetteError as error:
        raise CassetteError(f"{os.fspath(path)}: {error}") from None


class _Loader:
    def __init__(self, path: str) -> None:
        from .._wire.recording import reply_of  # It loads every format, which most test runs never need.

        self._reply_of = reply_of
        self._path = self._origin = path
        self._budget = Budget()
        self._provider = Provider()
        self._echoes: dict[str, set[str]] = {}
        self._unheard: list[tuple[Any, Exchange]] = []

    def load(self) -> Cassette:
        text, cassette = self._read(), Cassette()
        if (listed := as_stream(text)) is not None:
            format, body = listed
            response = HttpResponse(200, (SSE_TYPE,), body)
            decode = partial(self._reply_of, format, True, "sse", response, {}, self._origin)
            return Cassette([Exchange(format, Request(stream=True), None, 200, decode)])
        for number, interaction in enumerate(dialects.interactions(dialects.parse(text, self._budget)), 1):
            self._origin = f"{self._path}: interaction {number}"
            try:
                exchange = self._exchange(interaction)
            except CassetteError as error:
                raise CassetteError(f"interaction {number}: {error}") from None
            except RecursionError:
                raise CassetteError(f"interaction {number}: it is nested too deep") from None
            if exchange is None:
                cassette.skipped += 1
            else:
                cassette.append(exchange)
        return cassette

    def _read(self) -> str:
        with open(self._path, "rb") as file:
            self._budget.spend(size := os.fstat(file.fileno()).st_size)
            data = file.read(size + 1 if size else self._budget.left + 1)  # A pipe has no size.
        self._budget.spend(len(data) - size)
        data = decompress(data, self._budget)
        try:
            return data.decode(json.detect_encoding(data))
        except UnicodeError as error:
            raise CassetteError(f"it is not text in UTF-8 or UTF-16: {error}") from None

    def _exchange(self, interaction: Any) -> Exchange | None:
        asked = dialects.side(interaction, "request")
        method, url = dialects.target(asked)
        try:
            route = find_route(method, url)
        except ValueError as error:
            raise CassetteError(f"its request's URL cannot be read: {error}") from None
        if route is None or route.action not in ("generate", "stream"):
            return None
        http = HttpRequest(method, url, {}, dialects.body_of(asked, self._budget))
        if not _is_for_a_model(route, http.body):
            return None
        if _SCRUBBED.fullmatch(http.body):
            http = HttpRequest(method, url, {}, b"")
        response = dialects.response_of(dialects.side(interaction, "response"), self._budget)
        if response.status < 200 or 300 <= response.status < 400:
            return None
        codec, request = self._request(http, route, response.status)
        exchange = self._answered(route, request, http, response)
        if codec is not None and route.format == "responses":
            self._unheard.append((codec, exchange))
        if route.format == "anthropic" and response.status < 400:
            self._note_echoes(request)
        return exchange

    def _note_echoes(self, request: Request) -> None:
        for message in request.messages:
            for part in message.content:
                if type(part) is ReasoningPart and part.encrypted:
                    self._echoes.setdefault(part.encrypted, set()).add(part.text)

    def _request(self, http: HttpRequest, route: Route, status: int) -> tuple[Any, Request]:
        if route.format == "responses" and any(sign in http.body for sign in _LOOKS_BACK):
            self._catch_up()
        try:
            codec: Any = self._provider.receive(http)
        except WireError as error:
            if http.body and status < 400:
                raise CassetteError(str(error)) from None
            return None, Request(model=route.model, stream=route.action == "stream")
        return codec, codec.request

    def _catch_up(self) -> None:
        """Let the server hold the earlier responses, for a request that refers to them."""
        for codec, exchange in self._unheard:
            if isinstance(source := exchange.reply.source, Recorded):
                for _, issued in source.tape.issued:
                    codec.adopt(issued)
        self._unheard.clear()

    def _answered(
        self, route: Route, request: Request, http: HttpRequest, response: HttpResponse
    ) -> Exchange:
        framing = framing_of(response.body)
        if framing is None and response.status < 400 and _BINARY.search(response.body, 0, 4096):
            raise CassetteError("the body of its response is binary data, in no compression that it declares")
        if framing == "sse" and runs_together(response.body):
            raise CassetteError(
                "the events of its response have no blank lines between them. "
                "In YAML, a block that begins with > loses them: use |."
            )
        if framing is None or (framing == "array" and route.format != "gemini"):
            framing = "sse" if request.stream or _declares_events(response) else "whole"
            framing = "array" if route.action == "stream" and not route.sse else framing
        if not http.body:
            request = Request(model=request.model, stream=request.stream or framing != "whole")
        usual = SSE_TYPE if framing == "sse" and response.status < 400 else JSON_TYPE
        response = HttpResponse(
            response.status, tuple((dict([usual]) | dict(response.headers)).items()), response.body
        )
        decode = partial(
            self._reply_of,
            FORMATS[route.format],
            request.stream,
            framing,
            response,
            self._echoes,
            self._origin,
        )
        exchange = Exchange(FORMATS[route.format], request, http, response.status, decode)
        # A stream, which costs the most, is decoded on first use. A fault in it ends the reply.
        if framing == "whole":
            try:
                exchange.reply = decode()
            except Unreadable as error:
                raise CassetteError(
                    f"the body of its {exchange.format} response cannot be read: {error}"
                ) from None
        return exchange


def _declares_events(response: HttpResponse) -> bool:
    return "event-stream" in dict(response.headers).get("content-type", "")


def _is_for_a_model(route: Route, body: bytes) -> bool:
    """Any service may have a path such as `/messages`, so there the body decides."""
    if route.format in ("chat", "gemini") or b'"model"' in body:
        return True
    fields = arguments(body.decode(errors="replace"))
    if route.evident and body and isinstance(fields, dict):
        return not _MODEL_FIELDS.isdisjoint(fields)
    return route.evident
