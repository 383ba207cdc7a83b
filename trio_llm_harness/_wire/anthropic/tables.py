"""The words of Anthropic's Messages API."""

from datetime import UTC, datetime

from ... import errors
from ..reading import Json
from ..refusals import ErrorShape, ErrorStyle, retry_header, shapes_by_status
from ..usage import UsageNames
from ..writing import CREATED

FINISH = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}

USAGE: UsageNames = {
    "non_cached_input_tokens": (None, "input_tokens"),
    "cache_read_input_tokens": (None, "cache_read_input_tokens"),
    "cache_write_input_tokens": (None, "cache_creation_input_tokens"),
    "output_tokens": (None, "output_tokens"),
    "reasoning_tokens": ("output_tokens_details", "thinking_tokens"),
}

SERVER_TOOLS = {
    "web_search": "web_search_tool_result",
    "web_fetch": "web_fetch_tool_result",
    "code_execution": "code_execution_tool_result",
    "bash_code_execution": "bash_code_execution_tool_result",
    "text_editor_code_execution": "text_editor_code_execution_tool_result",
    "tool_search_tool_regex": "tool_search_tool_result",
    "tool_search_tool_bm25": "tool_search_tool_result",
}
"""Each tool that Anthropic runs, and the type of its result block."""

_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    408: "timeout_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_FAILURES = (
    (errors.RateLimitError, 429, "This request would exceed the rate limit for your organization."),
    (
        errors.QuotaError,
        400,
        "Your credit balance is too low to access the Anthropic API. "
        "Please go to Plans & Billing to upgrade or purchase credits.",
    ),
    (errors.OverloadedError, 529, "Overloaded"),
    (errors.AuthenticationError, 401, "invalid x-api-key"),
    (errors.AuthenticationError, 403, "Your API key does not have permission to use the specified resource."),
    (errors.ContentPolicyError, 400, "Output blocked by content filtering policy"),
    (errors.ContextOverflowError, 400, "prompt is too long: 210000 tokens > 200000 maximum"),
    (errors.NoRouteError, 404, "model: not found"),
    (errors.InvalidRequestError, 400, "The request is invalid."),
    (errors.InvalidRequestError, 413, "Request exceeds the maximum allowed number of bytes."),
    (errors.UnsupportedOperationError, 400, "This is not supported."),
    (errors.RequestTimeoutError, 504, "Request timed out."),
    (errors.LLMError, 500, "Internal server error"),
)


def timestamp(after: float = 0, now: float = CREATED) -> str:
    return datetime.fromtimestamp(now + after, UTC).isoformat().replace("+00:00", "Z")


def _error_body(shape: ErrorShape, error: errors.LLMError) -> Json:
    inner: Json = {"type": shape.type, "message": shape.message}
    if shape.code is not None:
        inner["details"] = {"error_code": shape.code}
    return {"type": "error", "error": inner}


ERRORS = ErrorStyle(
    shapes_by_status(_TYPES, _FAILURES),
    _error_body,
    retry_header,
    _TYPES,
    "anthropic-ratelimit-{unit}-{field}",
    timestamp,
)
