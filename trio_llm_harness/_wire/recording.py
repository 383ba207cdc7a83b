"""From a recorded response to a reply."""

from msgspec.structs import replace

from .._data.http import HttpResponse
from .._data.marks import Fail, Mark
from .._data.reply import Reply
from .._data.sources import Recorded, Silent
from .._data.tape import Frame, Framing, Tape
from .._data.values import brief
from ..errors import InvalidOutputError
from .anthropic.decode import AnthropicDecoder
from .chat.decode import ChatDecoder
from .decoder import Decoder, Echoes
from .framing import event_name, frames_of, is_cut, reframe
from .gemini.decode import GeminiDecoder
from .reading import NOT_JSON, Unreadable, check, loads
from .responses.decode import ResponsesDecoder
from .writing import dumps

_DECODERS: dict[str, type[Decoder]] = {
    "openai-chat": ChatDecoder,
    "openai-responses": ResponsesDecoder,
    "anthropic": AnthropicDecoder,
    "gemini": GeminiDecoder,
}


def reply_of(
    format: str, streamed: bool, framing: Framing, response: HttpResponse, echoes: Echoes, origin: str
) -> Reply:
    """Only a whole body can be `Unreadable`. A stream that goes wrong is a reply that fails at that place.

    `origin` names the recording in that failure.
    """
    decoder: Decoder = _DECODERS[format](echoes)
    if response.status >= 400:
        error = decoder.errors.read_response(response)
        return Reply(Silent(Tape(format, streamed, framing, response, error)), (Mark(Fail(error)),))
    if framing == "whole":
        try:
            decoder.read_whole(check("it", loads(response.body.decode("utf-8-sig")), dict))
        except NOT_JSON as cause:
            raise Unreadable(f"it is not JSON ({cause})") from None
        decoder.end()
        frames = [Frame(_last_place(decoder), response.body)]
    else:
        frames = _Stream(decoder, framing, origin).read(response.body)
    tape = Tape(format, streamed, framing, response, decoder.error, tuple(frames), tuple(decoder.issued))
    source = Recorded(tuple(decoder.events), tape, frozenset(decoder.unnamed))
    return Reply(source, () if tape.error is None else (Mark(Fail(tape.error)),))


def _last_place(decoder: Decoder) -> int:
    return len(decoder.events) - (decoder.error is None)


class _Stream:
    """Finds the event that each frame goes out with: the last that it gives, or else the next one's."""

    def __init__(self, decoder: Decoder, framing: Framing, origin: str) -> None:
        self._decoder = decoder
        self._framing = framing
        self._origin = origin

    def read(self, body: bytes) -> list[Frame]:
        decoder = self._decoder
        frames = [self._frame(data, text) for data, text in frames_of(body, self._framing)]
        decoder.end()
        at = _last_place(decoder)
        for index in reversed(range(len(frames))):
            frame, parts = frames[index], []
            if frame.at >= 0:
                at = frame.at
                continue
            for part in reversed(frame.parts or (frame,)):
                at = at if part.at < 0 else part.at
                parts.append(Frame(at, part.data))
            frames[index] = replace(
                frame, at=parts[0].at, parts=tuple(reversed(parts)) if frame.parts else ()
            )
        return frames

    def _frame(self, data: bytes, text: bytes) -> Frame:
        """An index of -1 stands for one that is not known yet."""
        decoder = self._decoder
        if decoder.error is not None:
            return Frame(-1, data)
        name = event_name(data)
        if not text.startswith(b"{"):
            if text.startswith(b"[DONE]"):
                decoder.done()
            elif text and name == "error":
                decoder.failed({"error": text.decode(errors="replace")})
            return Frame(self._place(len(decoder.events), decoder.finishes), data)
        try:
            payload = loads(text)
            if (pieces := decoder.split(payload)) is None:
                return Frame(self._read(payload, name), data)
            places = [self._read(piece, name) for piece in pieces]
        except (Unreadable, *NOT_JSON) as cause:
            if isinstance(cause, Unreadable) or not is_cut(data, self._framing):
                shown = brief(text.decode(errors="replace"))
                decoder.error = InvalidOutputError(
                    f"{self._origin}: the event {shown} cannot be read: {cause}"
                )
            return Frame(-1, data)
        rewritten = reframe(data, self._framing, list(map(dumps, pieces)))
        return Frame(-1, data, tuple(map(Frame, places, rewritten)))

    def _read(self, payload: dict[str, object], name: str) -> int:
        events, finishes = len(self._decoder.events), self._decoder.finishes
        self._decoder.read(payload, name)
        return self._place(events, finishes)

    def _place(self, events: int, finishes: int) -> int:
        decoder = self._decoder
        if decoder.error is not None or decoder.finishes > finishes:
            return -1
        if len(decoder.events) > events:
            return len(decoder.events) - 1
        return 0 if events == 1 and not (finishes or decoder.word) else -1
