"""The bytes of a recorded response, and how they line up with its events."""

from typing import Any, Literal

from ..errors import LLMError
from .common import Value
from .http import HttpResponse

Framing = Literal["whole", "sse", "array"]


class Frame(Value, frozen=True):
    """Bytes of a stream, which are sent with the event at the index `at`."""

    at: int
    data: bytes
    parts: tuple["Frame", ...] = ()
    """If it holds several deltas, or one and the finish: the same as one frame for each."""


class Tape(Value, frozen=True):
    format: str
    streamed: bool
    """Whether the request asked for a stream. Not every host obliges."""
    framing: Framing
    response: HttpResponse
    error: LLMError | None = None
    """What the response ends in. Its frames are those past the last event."""
    frames: tuple[Frame, ...] = ()
    issued: tuple[tuple[int, Any], ...] = ()
    """What the server has to remember, such as signatures, each with the index of its event."""

    def __repr__(self) -> str:
        return f"<Tape {self.format}, HTTP {self.response.status}, {len(self.response.body)} bytes>"
