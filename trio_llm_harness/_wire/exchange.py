"""What every wire format does for one request. No I/O and no time: the transport adds both."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from .._data.http import HttpResponse
from .._data.marks import Noise
from .._data.reply import Reply
from .._data.request import Request
from .._data.rules import RuleSet, Violation
from .._data.values import brief
from ..errors import LLMError, RateLimit
from ..events import Event


class WireError(Exception):
    """An unknown endpoint, an unreadable request, or a script that this format cannot carry."""


class Unwritable(WireError):
    """A scripted event or error with no JSON form. `None` stands for the whole reply."""

    def __init__(self, scripted: Event | LLMError | None, cause: Exception) -> None:
        super().__init__(f"{brief(scripted) if scripted else 'the reply'} cannot be written as JSON: {cause}")


class Exchange(ABC):
    """One decoded request, and the encoder of its answer."""

    format: ClassVar[str]
    request: Request

    @abstractmethod
    def violation(self, rules: RuleSet) -> Violation | None:
        """The first rule in force that the request breaks."""

    @abstractmethod
    def refuse(self, error: LLMError) -> HttpResponse:
        """The provider's status and body for a failure before any output."""

    @abstractmethod
    def begin(self, serial: int, reply: Reply) -> None:
        """Called once, before any method below. `serial` is for ids."""

    @abstractmethod
    def whole(self, events: Sequence[Event]) -> HttpResponse:
        """The answer to a request that does not stream. The events may lack a finish."""

    @abstractmethod
    def head(self) -> HttpResponse:
        """The status and headers of a stream."""

    @abstractmethod
    def encode(self, event: Event) -> bytes:
        """The stream's bytes for the next event, if it has any."""

    @abstractmethod
    def encode_error(self, error: LLMError) -> bytes:
        """The provider's error event inside a 200."""

    @abstractmethod
    def ping(self) -> bytes:
        """Bytes that keep a stream alive and say nothing."""

    def noise(self, noise: Noise) -> bytes:
        """The bytes for a quirk that has a place in the stream."""
        raise NotImplementedError

    def check_spent(self) -> None:  # noqa: B027
        """Raise `WireError` at the end of a stream if a quirk never came to show."""

    def limit_headers(self, levels: Mapping[str, RateLimit], now: float) -> dict[str, str]:
        """The headers that report the limits on `"requests"` and `"tokens"`, at the Unix time `now`."""
        return {}


class Relay(Exchange):
    """Passes everything on to another exchange."""

    def __init__(self, inner: Exchange) -> None:
        self._inner = inner
        self.request = inner.request

    def violation(self, rules: RuleSet) -> Violation | None:
        return self._inner.violation(rules)

    def refuse(self, error: LLMError) -> HttpResponse:
        return self._inner.refuse(error)

    def begin(self, serial: int, reply: Reply) -> None:
        self._inner.begin(serial, reply)

    def whole(self, events: Sequence[Event]) -> HttpResponse:
        return self._inner.whole(events)

    def head(self) -> HttpResponse:
        return self._inner.head()

    def encode(self, event: Event) -> bytes:
        return self._inner.encode(event)

    def encode_error(self, error: LLMError) -> bytes:
        return self._inner.encode_error(error)

    def ping(self) -> bytes:
        return self._inner.ping()
