"""The words of the Gemini API."""

from ... import errors
from ..reading import Json
from ..refusals import ErrorShape, ErrorStyle, shapes_by_status
from ..usage import UsageNames
from ..writing import decimal

FINISH = {
    "stop": "STOP",
    "tool_calls": "STOP",
    "length": "MAX_TOKENS",
    "content_filter": "SAFETY",
    "error": "MALFORMED_FUNCTION_CALL",
    "unknown": "OTHER",
}

USAGE: UsageNames = {
    "input_tokens": (None, "promptTokenCount"),
    "cache_read_input_tokens": (None, "cachedContentTokenCount"),
    "visible_output_tokens": (None, "candidatesTokenCount"),
    "reasoning_tokens": (None, "thoughtsTokenCount"),
    "total_tokens": (None, "totalTokenCount"),
}

_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    409: "ABORTED",
    413: "INVALID_ARGUMENT",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_FAILURES = (
    (errors.RateLimitError, 429, "Resource has been exhausted. Please try again later."),
    (errors.QuotaError, 429, "You exceeded your current quota, please check your plan and billing details."),
    (errors.OverloadedError, 503, "The model is overloaded. Please try again later."),
    (errors.AuthenticationError, 401, "API key not valid. Please pass a valid API key."),
    (errors.AuthenticationError, 403, "The caller does not have permission."),
    (errors.ContentPolicyError, 400, "The prompt was blocked by safety filters: PROHIBITED_CONTENT."),
    (
        errors.ContextOverflowError,
        400,
        "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    (errors.NoRouteError, 404, "The model is not found, or is not supported for generateContent."),
    (errors.InvalidRequestError, 400, "Request contains an invalid argument."),
    (errors.InvalidRequestError, 413, "Request payload size exceeds the limit."),
    (errors.UnsupportedOperationError, 400, "This is not supported."),
    (errors.RequestTimeoutError, 504, "Deadline expired before operation could complete."),
    (errors.LLMError, 500, "An internal error has occurred. Please retry."),
)
_RPC = "type.googleapis.com/google.rpc."


def _error_body(shape: ErrorShape, error: errors.LLMError) -> Json:
    details: list[Json] = []
    if isinstance(error, errors.QuotaError | errors.RateLimitError):
        period = "Day" if isinstance(error, errors.QuotaError) else "Minute"
        quota = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}
        if (
            isinstance(error, errors.RateLimitError)
            and error.rate_limit
            and error.rate_limit.limit is not None
        ):
            quota["quotaValue"] = str(error.rate_limit.limit)
        details.append({"@type": _RPC + "QuotaFailure", "violations": [quota]})
    if error.retry_after is not None:
        details.append({"@type": _RPC + "RetryInfo", "retryDelay": decimal(error.retry_after) + "s"})
    if shape.code is not None:
        details.append({"@type": _RPC + "ErrorInfo", "reason": shape.code, "domain": "googleapis.com"})
    inner = {"code": shape.status, "message": shape.message, "status": shape.type}
    return {"error": inner | {"details": details} if details else inner}


# Gemini says how long to wait in the body, and in no header.
ERRORS = ErrorStyle(
    shapes_by_status(_STATUSES, _FAILURES),
    _error_body,
    lambda error: {},
    _STATUSES,
)
