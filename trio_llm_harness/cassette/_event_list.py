"""A stream that was saved as one JSON event on each line, with no framing and no request."""

import re

import msgspec

from .._wire.reading import NOT_JSON, Json
from ._limits import CassetteError

_FIRST_LINE = re.compile(r"\s*\{[^\r\n]*")
_decode = msgspec.json.Decoder(Json).decode


def as_stream(text: str) -> tuple[str, bytes] | None:
    """The format and the body, if the text is such a list."""
    first = _FIRST_LINE.match(text)
    try:
        format = _format(_decode(first[0])) if first else None
    except NOT_JSON:
        return None
    if format is None:
        return None
    frames = []
    for number, line in enumerate(map(bytes.strip, text.encode().splitlines()), 1):
        try:
            kind = _decode(line).get("type") if line and line != b"[DONE]" else None
        except NOT_JSON as error:
            raise CassetteError(f"line {number} is not a JSON event: {error}") from None
        if line:
            name = f"event: {kind}\n".encode() if isinstance(kind, str) and kind.isprintable() else b""
            frames.append(b"%bdata: %b\n\n" % (name, line))
    return format, b"".join(frames)


def _format(event: Json) -> str | None:
    kind = str(event.get("type"))
    if kind.startswith("response."):
        return "openai-responses"
    if kind in ("message_start", "ping"):
        return "anthropic"
    if event.keys() & {"candidates", "usageMetadata", "promptFeedback"}:
        return "gemini"
    return "openai-chat" if "choices" in event else None
