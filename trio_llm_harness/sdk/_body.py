"""Response bodies that are read piece by piece, as the script plays."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from .._core.call import Call
from .._core.player import Player
from .._core.sides import Side
from .._data.failures import ScriptError
from .._data.sources import Http
from .._wire import Exchange, WireError
from ..errors import LLMError, RequestTimeoutError, TransportError
from ..events import Event, RawChunk
from ._bridge import Bridge

__tracebackhide__ = True

Timeouts: TypeAlias = Mapping[str, float | None]
"""httpx's `timeout` extension. It is read afresh for each wait, since clients change it in mid-request."""

ConnectionFault = (TransportError, RequestTimeoutError)


async def wait(player: Player, side: Side, timeouts: Timeouts, deadline: float | None) -> float:
    """Wait for the player. The read timeout is armed only now that the read blocks."""
    read = timeouts.get("read")
    if deadline is None:
        deadline = math.inf if read is None else player.call._llm._world.clock.read() + read
    if not await side.run(functools.partial(player.wait, deadline)):
        player.call._llm._world.timeline._add(
            player.call, "timeout", f"its caller's {read:g} s timeout fires"
        )
        raise RequestTimeoutError(timeout=read)
    return deadline


def cannot_carry(call: Call, error: WireError) -> ScriptError:
    failure = ScriptError(f"the reply to {call.label} cannot be sent on this wire: {error}")
    return call._llm._world.ledger.record(failure)


def _raw_bytes(event: Event) -> bytes:
    assert isinstance(event, RawChunk)
    return event.data


class Body:
    """A streamed response body. Each read is one checkpoint, and a cancelled read loses nothing."""

    def __init__(
        self,
        exchange: Exchange,
        player: Player,
        side: Side,
        timeouts: Timeouts,
        *,
        raw: Http | None = None,
        last: bytes | None = None,
    ) -> None:
        self._exchange = exchange
        self._player = player
        self._side = side
        self._timeouts = timeouts
        self._encode: Callable[[Event], bytes] = _raw_bytes if raw else exchange.encode
        self._last = last  # once set, the only bytes that are left
        self._watch = player.call._llm._world.watch
        if raw is not None and raw.status >= 400:
            player.call._finish("failed", LLMError(f"HTTP {raw.status}"))

    async def read(self) -> bytes:
        """The next chunk, or `b""` at the end."""
        await self._side.checkpoint()
        player, deadline = self._player, None
        ready, call = player.ready, player.call
        try:
            while True:
                while ready:
                    chunk = self._encode(event := ready.popleft())
                    call._delivered.append(event)
                    if chunk:
                        self._watch.progress()
                        return chunk
                if self._last is not None or player.ended:
                    reply = player.reply
                    if self._last is None and reply and reply.quirks and not reply.ending:
                        self._exchange.check_spent()
                    chunk = self._last or b""
                    break
                if call._player is None:
                    raise TransportError("the response was closed while it was being read")
                if player.step():
                    deadline = await wait(player, self._side, self._timeouts, deadline)
                    if player.pinged:
                        player.pinged = False
                        return self._exchange.ping()
                elif (noise := player.noise) is not None:
                    player.noise = None
                    if chunk := self._exchange.noise(noise):
                        return chunk
        except Exception as error:
            chunk = self._fail(error)
        self._last = b""
        if not chunk:
            call._close_stream(self._side)
        return chunk

    def _fail(self, error: Exception) -> bytes:
        """The provider's error event for a scripted error. Anything else ends the stream and is raised."""
        if isinstance(error, LLMError) and not isinstance(error, ConnectionFault):
            try:
                return self._exchange.encode_error(error)
            except WireError as refusal:
                error = refusal
        call = self._player.call
        if isinstance(error, WireError):
            call._finish("failed", error := cannot_carry(call, error))
        call._close_stream(self._side)
        raise error from error.__cause__

    async def aclose(self) -> None:
        """It takes effect before any `await`, since it may run in a cancelled scope or a finaliser."""
        feed = self._player.call._close_stream(self._side)
        if feed is not None and not self._side.in_garbage_collection():
            await self._side.run(feed.stopped)


class SplitBody(Body):
    """Gives reads of one size. A read is shorter only if no more bytes are due yet."""

    def __init__(self, exchange: Exchange, player: Player, *args: Any, **kwargs: Any) -> None:
        super().__init__(exchange, player, *args, **kwargs)
        self._size = player.reply.split if player.reply else 1
        self._held = bytearray()
        self._encode_one, self._encode = self._encode, self._fill

    async def read(self) -> bytes:
        held = self._held
        if len(held) >= self._size or (held and not self._player.ready):
            await self._side.checkpoint()
            self._watch.progress()
        else:
            chunk = await super().read()
            held += chunk
        chunk = bytes(held[: self._size])
        del held[: self._size]
        return chunk

    def _fill(self, event: Event) -> bytes:
        """Hold an event's bytes, and give up all that is held once it is enough for a read."""
        self._held += self._encode_one(event)
        if len(self._held) < self._size and self._player.ready:
            return b""
        chunk = bytes(self._held)
        self._held.clear()
        return chunk


def open_body(exchange: Exchange, player: Player, side: Side, timeouts: Timeouts, **content: Any) -> Body:
    kind = SplitBody if player.reply is not None and player.reply.split else Body
    return kind(exchange, player, side, timeouts, **content)


class BlockingBody:
    """A `Body` for a caller that blocks its thread, which may be another thread for each read."""

    def __init__(self, bridge: Bridge, body: Body) -> None:
        self._bridge = bridge
        self._body = body

    def read(self) -> bytes:
        """The next chunk, or `b""` at the end."""
        try:
            return self._bridge.run(self._read)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._bridge.run_soon(self._close)

    async def _read(self, side: Side) -> bytes:
        self._body._side = side
        try:
            return await self._body.read()
        except BaseException:
            # The thread closes it too, but that might come after the leak check.
            await self._close(side)
            raise

    async def _close(self, side: Side) -> None:
        self._body._player.call._close_stream(side)
