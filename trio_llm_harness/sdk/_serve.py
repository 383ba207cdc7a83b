"""Serving one HTTP request from a fake model, free of any HTTP library.

A scripted `TransportError` or `RequestTimeoutError` is raised from here, as is a timeout of the caller's
own. Whoever speaks to the client turns them into that client's connection errors.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import trio
from msgspec.structs import replace

from .._core.llm import FakeLLM
from .._core.player import Player
from .._core.sides import Side
from .._core.sites import quote, user_caller
from .._data.failures import UnexpectedRequest
from .._data.http import HttpRequest, HttpResponse
from .._data.reply import Reply
from .._data.response import Response
from .._data.sources import Http, Manual
from .._wire import Exchange, Provider, WireError
from .._wire.fitting import fit, refusal
from .._wire.refusals import error_of
from ..errors import LLMError, TransportError
from ..events import ProviderError
from ._body import Body, ConnectionFault, Timeouts, cannot_carry, open_body, wait

__tracebackhide__ = True

_BY_HAND = Reply(Manual())


class Client(NamedTuple):
    """What differs from one HTTP client to the next."""

    timeouts: Timeouts
    closable: bool = True
    """Whether its user can close a stream. If so, one that is left open is a leak."""
    reconnects: Sequence[float] = ()
    """The waits before each of its own retries of a failed connect, which happen below the transport."""


async def serve(
    llm: FakeLLM, http: HttpRequest, side: Side, client: Client
) -> tuple[HttpResponse, Body | None]:
    """A whole response, or the head of one and its body."""
    for seconds in client.reconnects:
        try:
            return await _attempt(llm, http, side, client)
        except TransportError as fault:
            if fault.phase != "connect":
                raise
        if seconds:
            await side.run(functools.partial(trio.sleep, seconds))
    return await _attempt(llm, http, side, client)


async def _attempt(
    llm: FakeLLM, http: HttpRequest, side: Side, client: Client
) -> tuple[HttpResponse, Body | None]:
    llm._world.check_open()
    await side.checkpoint()
    exchange = _receive(llm, http)
    if isinstance(exchange, HttpResponse):
        return exchange, None
    player = llm._arrive(exchange.request, exchange.violation(llm._rules), http)
    limits = llm._limiter and exchange.limit_headers(llm._limiter.levels(), time.time())
    try:
        response, body = await _answer(exchange, player, side, client.timeouts)
    except BaseException as error:
        if (feed := player.call._close()) is not None:
            await side.run(feed.stopped)
        if isinstance(error, WireError):
            raise cannot_carry(player.call, error) from None
        raise
    if limits:
        others = [header for header in response.headers if "-ratelimit-" not in header[0]]
        response = replace(response, headers=(*others, *limits.items()))
    if body is not None and client.closable:
        llm._world.open_streams[player.call] = user_caller()
    return response, body


def decode_headers(raw: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in raw}


def _receive(llm: FakeLLM, http: HttpRequest) -> Exchange | HttpResponse:
    provider: Provider = llm._provider or Provider()
    llm._provider = provider
    try:
        return provider.receive(http)
    except WireError as error:
        failure = UnexpectedRequest(f"{error}\n  sent from {quote(user_caller())}")
        raise llm._world.ledger.record(failure) from None


async def _answer(
    exchange: Exchange, player: Player, side: Side, timeouts: Timeouts
) -> tuple[HttpResponse, Body | None]:
    call, stream = player.call, exchange.request.stream
    deadline = None
    try:
        while not player.opened:
            if player.step():
                deadline = await wait(player, side, timeouts, deadline)
        reply = player.reply or _BY_HAND
        if isinstance(reply.source, Http):
            body = open_body(exchange, player, side, timeouts, raw=reply.source)
            return _raw_head(reply.source, stream), body
        exchange = fit(exchange, player.serial, reply)
        if stream:
            return exchange.head(), open_body(exchange, player, side, timeouts)
        # Nothing reaches a caller that does not stream until the end, so one timeout covers it all.
        while (player.steps or player.feed) and not player.ended:
            if player.step():
                deadline = await wait(player, side, timeouts, deadline)
    except ConnectionFault:
        raise
    except LLMError as error:
        response = refusal(exchange, player.reply, error)
    else:
        response = _whole(exchange, player)
    if stream or (player.reply is not None and player.reply.split):
        player.ready.clear()
        return replace(response, body=b""), open_body(exchange, player, side, timeouts, last=response.body)
    call._close()
    return response, None


def _whole(exchange: Exchange, player: Player) -> HttpResponse:
    """The response to a request that does not stream. A reply with no finish gives half a body."""
    call = player.call
    response = exchange.whole(events := [*player.ready])
    if Response(events).finish_reason is None:
        response = replace(response, body=response.body[: len(response.body) // 2])
    call._delivered = events
    if response.status >= 400:
        reported = (error_of(event) for event in events if type(event) is ProviderError)
        call._finish("failed", next(reported, LLMError(f"HTTP {response.status}")))
    call._finish("completed")
    return response


def _raw_head(source: Http, stream: bool) -> HttpResponse:
    usual = "text/event-stream" if stream and source.status == 200 else "application/json"
    return HttpResponse(source.status, tuple(({"content-type": usual} | dict(source.headers)).items()))
