"""The quirks of the wire, and the choice between a recording's bytes and its translation."""

import re
from collections.abc import Sequence

from .._data.marks import Noise
from .._data.reply import Reply
from .._data.sources import Listed, Recorded, Turn, is_own_call
from ..events import Event, ToolCall, ToolInputStart
from .codec import Codec
from .exchange import Exchange, Relay, WireError
from .playback import Playback, Translation

_EVERYWHERE = ("split_bytes", "ping", "corrupt_event", "inside_event")
_WITHOUT_STREAMING = ("split_bytes", "omit_usage", "omit_call_ids")
_REWRITING = {"reuse_tool_index", "omit_call_ids", "omit_usage", "early_usage"}
"""Those that a recording's own bytes cannot show."""
_CALLS_NEEDED = {"reuse_tool_index": 2, "omit_call_ids": 1}
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")


def dress(exchange: Exchange, serial: int, reply: Reply) -> Exchange:
    """Wrap an exchange that has begun, or raise `WireError` for a quirk that it cannot show."""
    source = reply.source
    codec = exchange
    assert isinstance(codec, Codec)
    _check(codec, reply)
    codec.quirks = reply.quirks
    if isinstance(source, Recorded):
        tape = source.tape
        own = tape.format == codec.format and tape.streamed == codec.request.stream
        verbatim = own and _REWRITING.isdisjoint(reply.quirks)
        verbatim &= codec.framing != "array" or "empty_choices" not in reply.quirks
        exchange = Playback(codec, reply, source) if verbatim else Translation(codec, source)
    if any(isinstance(mark.action, Noise) for mark in reply.marks):
        return Noisy(exchange, codec, source.unroll(serial) if isinstance(source, Turn | Listed) else ())
    return exchange


def _check(codec: Codec, reply: Reply) -> None:
    source, stream = reply.source, codec.request.stream
    if isinstance(source, Turn) and source.interleaved:
        if not (stream and codec.streams_calls):
            raise codec.cannot_carry("interleave_tools", "This request gets each call in one piece.")
        if "reuse_tool_index" in reply.quirks:
            raise WireError("no reader could tell apart the fragments of interleaved calls with one index.")
    for name in reply.quirks:
        if name not in _EVERYWHERE and name not in codec.own_quirks:
            raise codec.cannot_carry(name, "The format has no such thing: leave it out, or use another API.")
        if not stream and name not in _WITHOUT_STREAMING:
            raise codec.cannot_carry(f"{name} without streaming", "Stream the request, or leave it out.")
        if (
            name in _CALLS_NEEDED
            and isinstance(source, Turn | Listed)
            and _calls(source) < _CALLS_NEEDED[name]
        ):
            raise WireError(f"{name} would change nothing, since the reply has too few tool calls: {reply}")


def _calls(source: Turn | Listed) -> int:
    if isinstance(source, Turn):
        return sum(map(is_own_call, source.blocks))
    return len({event.id for event in source.events if isinstance(event, ToolInputStart | ToolCall)})


class Noisy(Relay):
    def __init__(self, inner: Exchange, codec: Codec, events: Sequence[Event]) -> None:
        super().__init__(inner)
        self._codec = codec
        self._events = iter(events)
        self._corrupts = False

    def encode(self, event: Event) -> bytes:
        next(self._events, None)
        chunk = self._inner.encode(event)
        if self._corrupts and (span := _first_json(chunk)):
            self._corrupts = False
            return chunk[: _middle(chunk, span)] + chunk[span[1] :]
        return chunk

    def noise(self, noise: Noise) -> bytes:
        match noise.kind:
            case "ping":
                return self.ping()
            case "comment":
                return (
                    b"".join([b": %b\n" % line for line in noise.text.encode().splitlines() or [b""]]) + b"\n"
                )
            case "empty_choices":
                return self._codec.write_empty()
            case "corrupt_event":
                self._corrupts = True
                return b""
        for event in self._events:
            if span := _first_json(chunk := self._inner.encode(event)):
                return chunk[: _middle(chunk, span)]
        raise WireError("inside_event needs an event to cut, and none follows that place.")

    def check_spent(self) -> None:
        if self._corrupts:
            raise WireError("corrupt_event needs an event to corrupt, and none follows that place.")


def _first_json(chunk: bytes) -> tuple[int, int] | None:
    if (start := chunk.find(b"{")) < 0:
        return None
    end = _BLANK_LINE.search(chunk, start)
    return start, chunk.rfind(b"}", start, end.start() if end else None) + 1 or len(chunk)


def _middle(chunk: bytes, span: tuple[int, int]) -> int:
    """The middle of a span, at the start of a character."""
    middle = (span[0] + span[1]) // 2
    while chunk[middle] & 0xC0 == 0x80:
        middle -= 1
    return middle
