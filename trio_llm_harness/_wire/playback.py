"""Playing a recording: its own bytes on its own wire, and a translation on any other."""

from collections.abc import Sequence

from msgspec.structs import replace

from .. import events as ev
from .._data.common import FinishReason
from .._data.http import HttpResponse
from .._data.reply import Reply, steps_of
from .._data.sources import Recorded
from .._data.tape import Framing, Tape
from ..errors import LLMError
from .blocks import Block
from .codec import Codec
from .exchange import Relay, WireError
from .framing import frames_of
from .writing import JSON_TYPE, SSE_TYPE


class Playback(Relay):
    """The recorded bytes. A frame is rewritten only where the script stops in the middle of it."""

    def __init__(self, codec: Codec, reply: Reply, source: Recorded) -> None:
        super().__init__(codec)
        self._codec = codec
        self._tape = tape = _in_framing(source.tape, codec.framing)
        self._at = 0
        self._chunks: list[list[bytes]] = [[] for _ in range(len(source.events) + 1)]
        self._issued = list(reversed(tape.issued))
        stops = _stops(reply, source)
        for frame in tape.frames:
            torn = frame.parts and not stops.isdisjoint(range(frame.parts[0].at + 1, frame.at + 1))
            for part in frame.parts if torn else (frame,):
                self._chunks[part.at].append(part.data)

    def refuse(self, error: LLMError) -> HttpResponse:
        return self._tape.response if error is self._tape.error else self._codec.refuse(error)

    def whole(self, events: Sequence[ev.Event]) -> HttpResponse:
        for _, thing in self._tape.issued:
            self._codec.adopt(thing)
        return self._tape.response

    def head(self) -> HttpResponse:
        return replace(self._tape.response, body=b"")

    def encode(self, event: ev.Event) -> bytes:
        while self._issued and self._issued[-1][0] <= self._at:
            self._codec.adopt(self._issued.pop()[1])
        self._at += 1
        return b"".join(self._chunks[self._at - 1])

    def encode_error(self, error: LLMError) -> bytes:
        if error is self._tape.error:
            return b"".join(self._chunks[-1])
        self._codec.resume(b"".join([data for chunk in self._chunks[: self._at] for data in chunk]))
        return self._codec.encode_error(error)


def _in_framing(tape: Tape, framing: Framing) -> Tape:
    """Gemini has two framings for a stream. The same JSON goes in either."""
    if {framing, tape.framing} != {"sse", "array"}:
        return tape
    from .recording import reply_of  # It loads every format, which most test runs never need.

    texts = [b"".join(text.splitlines()) for _, text in frames_of(tape.response.body, tape.framing) if text]
    if framing == "sse":
        kind, body = SSE_TYPE, b"".join([b"data: %b\r\n\r\n" % text for text in texts])
    else:
        kind, body = JSON_TYPE, b"[%b]" % b",\r\n".join(texts)
    headers = dict([*tape.response.headers, kind])
    response = HttpResponse(200, tuple(headers.items()), body)
    source = reply_of(tape.format, True, framing, response, {}, "").source
    assert isinstance(source, Recorded)
    return replace(source.tape, error=tape.error)


def _stops(reply: Reply, source: Recorded) -> set[int]:
    """For each place where the script pauses or ends, how many events come before it."""
    stops, count = set(), 0
    for step in steps_of(replace(reply, each=0), source, 0) if reply.marks else ():
        if isinstance(step, list):
            count += len(step)
        elif getattr(step, "error", step) is not source.tape.error:
            stops.add(count)
    return stops


class Translation(Relay):
    """The recorded events, less what is particular to the provider that sent them."""

    def __init__(self, codec: Codec, source: Recorded) -> None:
        super().__init__(codec)
        self._codec = codec
        self._foreign = source.tape.format != codec.format
        self._left_out: set[str] = set()
        if source.finished and isinstance(finish := source.events[-1], ev.Finish):
            codec.usage = finish.usage

    def whole(self, events: Sequence[ev.Event]) -> HttpResponse:
        return self._codec.whole([kept for event in events if (kept := self._translate(event))])

    def encode(self, event: ev.Event) -> bytes:
        kept = self._translate(event)
        return self._codec.encode(kept) if kept else b""

    def _translate(self, event: ev.Event) -> ev.Event | None:
        if isinstance(event, ev.ToolInputStart) and event.provider_executed:
            if not self._carries(Block("hosted", event.id, 0, event.name)):
                self._left_out.add(event.id)
        elif isinstance(event, ev.Compaction) and self._foreign:
            return None
        elif isinstance(event, ev.StepFinish | ev.Finish) and self._foreign:
            word = event.reason.normalized
            if word not in self._codec.finish_words:
                if word == "error":
                    failure = ev.ProviderError(f"the turn ended with {event.reason.raw}")
                    return failure if type(event) is ev.Finish else None
                word = "stop"
            return replace(event, reason=FinishReason(word))
        return None if getattr(event, "id", None) in self._left_out else event

    def _carries(self, block: Block) -> bool:
        try:
            self._codec.admit(block)
        except WireError:
            return False
        return True
