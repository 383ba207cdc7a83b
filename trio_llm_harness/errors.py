"""Provider failures to script.

The fake client raises the very object. Under an SDK it becomes the provider's own status and body,
and the SDK raises its own exception. Every time is in seconds.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypedDict, Unpack, get_args

from ._data.common import Value
from ._data.values import check_choice, check_count, check_headers, check_seconds, wrong_type

__all__ = [
    "AuthenticationError",
    "ContentPolicyError",
    "ContextOverflowError",
    "HttpContext",
    "InvalidOutputError",
    "InvalidRequestError",
    "LLMError",
    "NoRouteError",
    "OverloadedError",
    "QuotaError",
    "RateLimit",
    "RateLimitError",
    "RequestTimeoutError",
    "ServerError",
    "TransportError",
    "UnknownProviderError",
    "UnsupportedOperationError",
]
__tracebackhide__ = True

_Phase = Literal["connect", "write", "read"]
_Delivery = Literal["not_sent", "rejected", "ambiguous", "accepted"]


class HttpContext(Value, frozen=True):
    """The HTTP exchange behind an error."""

    url: str | None = None
    status: int | None = None
    headers: Mapping[str, str] = {}


class RateLimit(Value, frozen=True):
    """The state of a rate limit, as its headers report it."""

    retry_after: float | None = None
    limit: int | None = None
    remaining: int | None = None
    reset: float | None = None


class _Details(TypedDict, total=False):
    code: str | None
    headers: Mapping[str, str] | None
    body: Any
    http: HttpContext | None
    cause: BaseException | None
    partial: Any


class _StatusDetails(_Details, total=False):
    status: int | None
    retry_after: float | None


class LLMError(Exception):
    """The base of all provider failures. Each can be made with no arguments.

    Args:
        message: Replaces the provider's usual wording.
        status: The HTTP status, where it is not the provider's usual one for this failure.
        retry_after: How long the provider asks the caller to wait.
        code: The provider's error code.
        headers: Response headers. `x-should-retry` overrides `retryable`.
        body: The error body, for code that reads one.
        http: The exchange behind the error, for code that reads one.
        cause: Becomes `__cause__`.
        partial: The output so far, for code that reads it.
    """

    _summary: ClassVar[str] = "the model request failed"
    _transient: bool = False

    def __init__(
        self,
        message: str | None = None,
        *,
        status: int | None = None,
        retry_after: float | None = None,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
        body: Any = None,
        http: HttpContext | None = None,
        cause: BaseException | None = None,
        partial: Any = None,
    ) -> None:
        if message is not None and not isinstance(message, str):
            raise wrong_type("an error's message", "a str", message)
        if status is not None and not 400 <= check_count("status", status) <= 599:
            raise ValueError(f"an error's status must be from 400 to 599, not {status}")
        self.message = self._summary if message is None else message
        super().__init__(self.message)
        self.has_own_message = message is not None
        self.status = status
        self.retry_after = None if retry_after is None else check_seconds("retry_after", retry_after)
        self.code = code
        self.headers = {} if headers is None else check_headers(headers)
        self.body = body
        self.http = http
        self.cause = self.__cause__ = cause
        self.partial = partial

    @property
    def retryable(self) -> bool:
        """Whether the same request may work next time. It does not say that repeating is safe."""
        return {"true": True, "false": False}.get(self.headers.get("x-should-retry", ""), self._transient)

    def __repr__(self) -> str:
        shown = [repr(self.message)] if self.has_own_message else []
        for name in ("status", "retry_after", "code"):
            if (value := getattr(self, name)) is not None:
                shown.append(f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


class TransportError(LLMError):
    """Connection trouble. `phase="connect"` is a failed connect; the default, `"read"`, is a reset."""

    _summary = "the connection was lost"

    def __init__(
        self,
        message: str | None = None,
        *,
        phase: _Phase = "read",
        transport: Literal["http", "websocket"] = "http",
        operation: Literal["request", "read", "write"] | None = None,
        delivery: _Delivery | None = None,
        url: str | None = None,
        recovery: str | None = None,
        **details: Unpack[_Details],
    ) -> None:
        check_choice("phase", phase, get_args(_Phase))
        if delivery is not None:
            check_choice("delivery", delivery, get_args(_Delivery))
        super().__init__(message, **details)
        self.phase = phase
        self.transport = transport
        self.operation = operation or ("request" if phase == "connect" else phase)
        self.delivery = delivery
        self.url = url
        self.recovery = recovery
        self._transient = delivery != "rejected" and (delivery != "accepted" or self.operation == "read")


class RateLimitError(LLMError):
    """A 429 that passes with time."""

    _summary = "the rate limit was reached"
    _transient = True

    def __init__(
        self,
        message: str | None = None,
        *,
        rate_limit: RateLimit | None = None,
        **details: Unpack[_StatusDetails],
    ) -> None:
        if rate_limit is not None:
            details.setdefault("retry_after", rate_limit.retry_after)
        super().__init__(message, **details)
        self.rate_limit = rate_limit


class OverloadedError(LLMError):
    """The provider has no capacity just now: a 503, or Anthropic's 529."""

    _summary = "the provider is overloaded"
    _transient = True


class ServerError(LLMError):
    """A fault on the provider's side: a 500, unless `status` says otherwise."""

    _summary = "the provider had an internal error"
    _transient = True

    def __init__(self, message: str | None = None, **details: Unpack[_StatusDetails]) -> None:
        details.setdefault("status", 500)
        super().__init__(message, **details)


class UnknownProviderError(LLMError):
    """A failure that nothing recognised."""

    _summary = "the provider failed for an unknown reason"
    _transient = True


class AuthenticationError(LLMError):
    """A 401, or with `status=403` a refused permission."""

    _summary = "the API key was refused"


class QuotaError(LLMError):
    """Credit or quota has run out. Waiting briefly does not help."""

    _summary = "the quota is used up"


class ContentPolicyError(LLMError):
    """The request was refused under the provider's content policy."""

    _summary = "the request breaks the content policy"


class InvalidRequestError(LLMError):
    """A 400, or with `classification="payload_too_large"` a 413."""

    _summary = "the request is invalid"

    def __init__(
        self,
        message: str | None = None,
        *,
        parameter: str | None = None,
        classification: Literal["context_overflow", "payload_too_large"] | None = None,
        **details: Unpack[_StatusDetails],
    ) -> None:
        super().__init__(message, **details)
        self.parameter = parameter
        self.classification = classification


class ContextOverflowError(InvalidRequestError):
    """The request does not fit in the model's context."""

    _summary = "the request exceeds the context window"

    def __init__(
        self, message: str | None = None, *, parameter: str | None = None, **details: Unpack[_StatusDetails]
    ) -> None:
        super().__init__(message, parameter=parameter, classification="context_overflow", **details)


class InvalidOutputError(LLMError):
    """Output that cannot be read. Only `classification="incomplete_stream"` is retryable."""

    _summary = "the provider's output could not be read"

    def __init__(
        self,
        message: str | None = None,
        *,
        classification: Literal["incomplete_stream"] | None = None,
        route: str | None = None,
        **details: Unpack[_Details],
    ) -> None:
        super().__init__(message, **details)
        self.classification = classification
        self.route = route
        self._transient = classification == "incomplete_stream"


class RequestTimeoutError(LLMError):
    """The caller's own deadline passed. To make an SDK time out by itself, script `reply.hang()`."""

    _summary = "the request timed out"

    def __init__(
        self, message: str | None = None, *, timeout: float | None = None, **details: Unpack[_Details]
    ) -> None:
        super().__init__(message, **details)
        self.timeout = None if timeout is None else check_seconds("timeout", timeout)


class NoRouteError(LLMError):
    """No provider serves the model. Under an SDK it is the provider's 404."""

    _summary = "the model was not found"

    def __init__(
        self,
        message: str | None = None,
        *,
        route: str | None = None,
        provider: str | None = None,
        model: str | None = None,
        **details: Unpack[_StatusDetails],
    ) -> None:
        super().__init__(message, **details)
        self.route = route
        self.provider = provider
        self.model = model


class UnsupportedOperationError(LLMError):
    """The provider cannot do what was asked."""

    _summary = "the operation is not supported"

    def __init__(
        self,
        message: str | None = None,
        *,
        operation: str | None = None,
        provider: str | None = None,
        route: str | None = None,
        **details: Unpack[_StatusDetails],
    ) -> None:
        super().__init__(message, **details)
        self.operation = operation
        self.provider = provider
        self.route = route
