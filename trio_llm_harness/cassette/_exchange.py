"""What `load` returns."""

from collections.abc import Callable
from functools import cached_property

from .._data.http import HttpRequest
from .._data.reply import Reply
from .._data.request import Request, describe_request


class Exchange:
    """One recorded request to a model, and its answer."""

    format: str
    """`"openai-chat"`, `"openai-responses"`, `"anthropic"` or `"gemini"`."""
    request: Request
    """What was asked. It is empty if the file has no request body, or one that was refused as malformed."""
    http: HttpRequest | None
    """The request's method, URL and body. Its headers, which may hold a key, are not kept."""
    status: int
    """The HTTP status of the answer."""

    def __init__(
        self,
        format: str,
        request: Request,
        http: HttpRequest | None,
        status: int,
        decode: Callable[[], Reply],
    ) -> None:
        self.format = format
        self.request = request
        self.http = http
        self.status = status
        self._decode = decode

    @cached_property
    def reply(self) -> Reply:
        """An ordinary reply: the recorded bytes on its own wire, and a translation on any other route."""
        return self._decode()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Exchange):
            return NotImplemented
        return self._content() == other._content()

    def __repr__(self) -> str:
        return f"<Exchange {self.format}, HTTP {self.status}, {describe_request(self.request)}>"

    def _content(self) -> tuple[object, ...]:
        events = getattr(self.reply.source, "events", ())
        return self.format, self.request, self.status, events, repr(self.reply.ending)


class Cassette(list[Exchange]):
    """A file's exchanges with a model, in order."""

    skipped: int = 0
    """How many of its interactions were other traffic."""

    @property
    def replies(self) -> list[Reply]:
        """Each exchange's reply, for `llm.push(*cassette.replies)`."""
        return [exchange.reply for exchange in self]
