"""Cutting a recorded stream into its frames, with no byte lost."""

import re
from collections.abc import Iterator

from .._data.tape import Framing

_BOM = b"\xef\xbb\xbf"
_LINE_END = rb"(?>\r\n|\r|\n)"
_BLANK_LINE = re.compile(_LINE_END + b"{2,}")
_PLAIN_BLANK_LINE = re.compile(b"\n\n+")  # many times quicker to find
_USUAL = re.compile(rb"(?:event:.*+\n)?data: (\{.*+)\n\n")
_NEXT_EVENT = re.compile(rb'\}\s+(?:event: ?\S+\s+)?data: ?\{"')
_STRUCTURE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[{}]', re.DOTALL)
_FIELD = re.compile(rb"\s*(?:data|event|id|retry)?:")


def framing_of(body: bytes) -> Framing | None:
    """How a body is laid out, if it shows."""
    body = body.removeprefix(_BOM)
    if _FIELD.match(body):
        return "sse"
    first = body.lstrip()[:1]
    return "array" if first == b"[" else "whole" if first == b"{" else None


def frames_of(body: bytes, framing: Framing) -> Iterator[tuple[bytes, bytes]]:
    """Each frame, and the JSON in it if it has any."""
    return _array_items(body) if framing == "array" else _events(body)


def event_name(frame: bytes) -> str:
    names = _values(frame, b"event:") if b"event:" in frame else None
    return names[-1].strip().decode(errors="replace") if names else ""


def is_cut(frame: bytes, framing: Framing) -> bool:
    """Whether the stream broke off inside this frame."""
    return framing == "sse" and not _BLANK_LINE.search(frame[-4:])


def runs_together(body: bytes) -> bool:
    """Whether it holds several server-sent events, and no blank line between the first two."""
    found = _NEXT_EVENT.search(body)
    return found is not None and not _BLANK_LINE.search(body, 0, found.end())


def reframe(frame: bytes, framing: Framing, payloads: list[bytes]) -> list[bytes]:
    """Frames for `payloads`, to stand in the place of `frame`."""
    if framing == "sse":
        return [b"data: %b\n\n" % payload for payload in payloads]
    return [frame[: frame.index(b"{")] + payloads[0], *[b",\r\n" + payload for payload in payloads[1:]]]


def _events(body: bytes) -> Iterator[tuple[bytes, bytes]]:
    start, plain = 0, b"\r" not in body
    blank_line = _PLAIN_BLANK_LINE if plain else _BLANK_LINE
    for end in [*(found.end() for found in blank_line.finditer(body)), len(body)]:
        if plain and (usual := _USUAL.fullmatch(body, start, end)):
            yield usual[0], usual[1]
        elif frame := body[start:end]:
            # Gemini breaks off a stream with a bare JSON error.
            yield frame, frame if frame[0] == ord("{") else b"\n".join(_values(frame, b"data:")).lstrip()
        start = end


def _values(frame: bytes, field: bytes) -> list[bytes]:
    return [line[len(field) :] for line in frame.removeprefix(_BOM).splitlines() if line.startswith(field)]


def _array_items(body: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = opened = depth = 0
    for found in _STRUCTURE.finditer(body):
        if (sign := body[found.start()]) == ord("{"):
            opened = opened if depth else found.start()
            depth += 1
        elif sign == ord("}") and depth and not (depth := depth - 1):
            yield body[start : found.end()], body[opened : found.end()]
            start = found.end()
    if start < len(body):
        yield body[start:], b""
