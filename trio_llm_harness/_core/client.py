"""The fake model's in-process client."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

import trio
from msgspec.structs import replace

from .._data.failures import Misuse, ScriptError
from .._data.request import Request
from .._data.response import Response
from .._data.sources import Http
from .._data.values import wrong_type
from ..errors import InvalidOutputError
from ..events import Event, Finish
from .player import Player
from .sites import user_caller

if TYPE_CHECKING:
    from .llm import FakeLLM

__tracebackhide__ = True


@runtime_checkable
class LLMClient(Protocol):
    """A model client. A `str` stands for a request with one user message."""

    def stream(self, request: Request | str) -> AbstractAsyncContextManager[AsyncIterator[Event]]:
        """Entering sends the request. Leaving closes the stream, whether or not it has ended."""

    async def generate(self, request: Request | str) -> Response:
        """The whole turn. One that ends with no finish raises `InvalidOutputError`."""


class FakeClient:
    def __init__(self, llm: FakeLLM) -> None:
        self._llm = llm

    def stream(self, request: Request | str) -> Stream:
        self._llm._world.check_open()
        return Stream(self._llm, _as_request(request, stream=True))

    async def generate(self, request: Request | str) -> Response:
        llm = self._llm
        llm._world.check_open()
        side = llm._world.side()
        await side.checkpoint()  # first, or a loop that swallows a TypeError would never yield
        request = _as_request(request, stream=False)
        player = llm._arrive(request, llm._rules.check_client(request))
        call = player.call
        try:
            while (player.steps or player.feed) and not player.ended:
                if player.step():
                    await side.run(player.wait)
            _refuse_raw_http(player)
            response = Response(events := [*player.ready])
            if not (events and type(events[-1]) is Finish) and response.finish_reason is None:
                raise _incomplete(player, response)
            call._delivered = events.copy()
            call._finish("completed")
            return response
        finally:
            if (feed := call._close()) is not None:
                await side.run(feed.stopped)


class Stream:
    """A class and not an async generator, which Trio could not finalise safely."""

    __slots__ = ("_checkpoint", "_delivered", "_llm", "_player", "_ready", "_request", "_side", "_watch")

    def __init__(self, llm: FakeLLM, request: Request) -> None:
        self._llm = llm
        self._request = request
        self._player: Player | None = None
        self._checkpoint = self._not_entered

    async def __aenter__(self) -> Self:
        if self._player is not None:
            raise Misuse("a stream can be entered only once: call client.stream(request) again")
        llm, world = self._llm, self._llm._world
        world.check_open()
        self._side = side = world.side()
        await side.checkpoint()
        self._player = player = llm._arrive(self._request, llm._rules.check_client(self._request))
        self._ready, self._delivered, self._watch = player.ready, player.call._delivered, world.watch
        self._checkpoint = side.checkpoint  # type: ignore[assignment]
        world.open_streams[player.call] = user_caller()
        if player.ready:
            self._check_route(player)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Close the stream. It takes effect before any `await`, and repeating it does nothing."""
        if self._player is not None:
            self._player.call._close_stream(self._side)
            feed = self._player.stop()
            if feed is not None and not self._side.in_garbage_collection():
                await self._side.run(feed.stopped)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        await self._checkpoint()
        if not self._ready:
            await self._fill()
        event = self._ready.popleft()
        self._delivered.append(event)
        self._watch.progress()
        return event

    async def _fill(self) -> None:
        player = self._player
        assert player is not None
        call = player.call
        while not player.ready:
            if player.ended or call._end in ("completed", "failed"):
                call._close_stream(self._side)
                raise StopAsyncIteration
            if call._end:
                raise trio.ClosedResourceError(f"the stream of {call.label} was read after it was closed")
            try:
                blocked = player.step()
            except BaseException:
                call._close_stream(self._side)
                raise
            if blocked:
                await self._side.run(player.wait)
        self._check_route(player)

    def _check_route(self, player: Player) -> None:
        try:
            _refuse_raw_http(player)
        except ScriptError:
            player.call._close_stream(self._side)
            raise

    async def _not_entered(self) -> None:
        raise Misuse("enter the stream before reading it: `async with client.stream(request) as events:`")


def _as_request(request: object, *, stream: bool) -> Request:
    if isinstance(request, str):
        return Request(request, stream=stream)
    if not isinstance(request, Request):
        raise wrong_type("the request", "a Request or a str (your own object goes in native=)", request)
    return request if request.stream == stream else replace(request, stream=stream)


def _incomplete(player: Player, response: Response) -> InvalidOutputError:
    error = InvalidOutputError(
        "the reply ended with no finish", classification="incomplete_stream", partial=response
    )
    player.call._finish("failed", error)
    return error


def _refuse_raw_http(player: Player) -> None:
    if player.reply is not None and type(player.reply.source) is Http:
        call = player.call
        error = ScriptError(
            f"{call.label} came through llm.client, which has no HTTP, but its reply is reply.http(...). "
            "Use a client from sdk, or script events."
        )
        call._finish("failed", error)
        raise call._llm._world.ledger.record(error)
