"""From a scripted error to one provider's status, headers and body, and from those to an error."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from .. import errors
from .._data.common import Value
from .._data.http import HttpResponse
from ..events import ProviderError
from .diagnosis import diagnose
from .reading import Json, arguments
from .writing import CREATED, JSON_TYPE, decimal, dumps


class ErrorShape(Value, frozen=True):
    """How a provider reports one kind of failure. Frameworks match on the words, so they are its own."""

    kind: type[errors.LLMError]
    status: int
    type: str
    code: str | None
    message: str


class ErrorStyle(Value, frozen=True):
    """How a provider reports failures."""

    shapes: Sequence[ErrorShape]
    """The first shape of a kind is its usual one. The last is for `LLMError`."""
    body: Callable[[ErrorShape, errors.LLMError], Json]
    headers: Callable[[errors.LLMError], dict[str, str]]
    types: Mapping[int, str] = {}
    """The type that goes with a status, where the status decides it."""
    limit_header: str = ""
    """The name of a rate-limit header, with gaps for the `field` and the `unit`."""
    limit_reset: Callable[[float, float], str] = lambda seconds, now: decimal(seconds) + "s"

    def shape(self, error: errors.LLMError) -> ErrorShape:
        """The provider's shape for `error`, with whatever the script set in place of the usual."""
        classification = getattr(error, "classification", None)
        kind = errors.ContextOverflowError if classification == "context_overflow" else type(error)
        status = error.status or (413 if classification == "payload_too_large" else None)
        nearest = next(
            found for base in kind.__mro__ if (found := [s for s in self.shapes if s.kind is base])
        )
        shape = next((shape for shape in nearest if shape.status == status), nearest[0])
        if status is not None and status != shape.status:
            shape = replace(shape, status=status, type=self.types.get(status, shape.type))
        message = error.message if error.has_own_message else shape.message
        return replace(shape, message=message, code=error.code or shape.code)

    def payload(self, error: errors.LLMError) -> Json:
        """The error as it stands inside a stream."""
        return error.body if isinstance(error.body, dict) else self.body(self.shape(error), error)

    def response(self, error: errors.LLMError, request_id: tuple[str, str]) -> HttpResponse:
        shape, given = self.shape(error), error.body
        if isinstance(given, str | bytes):
            body = given.encode() if isinstance(given, str) else given
        else:
            body = dumps(self.body(shape, error) if given is None else given)
        headers = dict([JSON_TYPE, request_id]) | self.headers(error)
        if isinstance(error, errors.RateLimitError) and error.rate_limit is not None:
            headers |= self.limit_headers({"requests": error.rate_limit}, CREATED)
        return HttpResponse(shape.status, tuple((headers | error.headers).items()), body)

    def limit_headers(self, levels: Mapping[str, errors.RateLimit], now: float) -> dict[str, str]:
        headers = {}
        for unit, level in levels.items() if self.limit_header else ():
            reset = None if level.reset is None else self.limit_reset(level.reset, now)
            for field, value in {"limit": level.limit, "remaining": level.remaining, "reset": reset}.items():
                if value is not None:
                    headers[self.limit_header.format(field=field, unit=unit)] = str(value)
        return headers

    def read(self, payload: Json) -> errors.LLMError:
        """The error that a recorded error event stands for."""
        return diagnose(payload, None, self._statuses())

    def read_response(self, response: HttpResponse) -> errors.LLMError:
        """The error that a recorded error status stands for."""
        return diagnose(arguments(response.body.decode(errors="replace")), response, {})

    def _statuses(self) -> dict[str, int]:
        """The status that each of the provider's types and codes goes with."""
        pairs = [(word, shape.status) for shape in self.shapes for word in (shape.type, shape.code) if word]
        usual = {word: status for status, word in reversed([*self.types.items()])}
        return usual | dict(reversed(pairs)) | {"invalid_request_error": 400}


def retry_header(error: errors.LLMError) -> dict[str, str]:
    return {} if error.retry_after is None else {"retry-after": decimal(error.retry_after)}


def error_of(event: ProviderError) -> errors.LLMError:
    if event.classification is None:
        return errors.ServerError(event.message)
    return errors.InvalidRequestError(event.message, classification=event.classification)


def shapes_by_status(
    types: Mapping[int, str], failures: Sequence[tuple[type[errors.LLMError], int, str]]
) -> list[ErrorShape]:
    """For a provider that has no codes, and one type for each status."""
    return [ErrorShape(kind, status, types[status], None, message) for kind, status, message in failures]
