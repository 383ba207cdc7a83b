"""What OpenAI's two formats have in common."""

import re
from typing import Any

from .. import errors
from .._data.parts import MediaPart, Part, TextPart
from .._data.request import Role, Tool, ToolChoice
from .judging import Rule
from .reading import Json, Unreadable, blocks, get, inline_media, linked_media, need, objects
from .refusals import ErrorShape, ErrorStyle, retry_header
from .writing import decimal

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
TOOL_NAME = re.compile("[a-zA-Z0-9_-]+")
TOOL_NAME_RULE = Rule(
    "Invalid '{field}[{index}]': the name '{detail}' does not match pattern. "
    "Expected a string that matches the pattern '^[a-zA-Z0-9_-]+$'.",
    "{field}[{index}]",
    "invalid_value",
)

WRONG_SHAPE_RULE = Rule(
    "Invalid '{field}[{index}]'. {detail}", "{field}[{index}]", "invalid_value", everywhere=False
)
ANTHROPIC_PARTS = ("image", "document", "thinking", "tool_use", "tool_result")

_INVALID = "invalid_request_error"
_BROKEN = "The server had an error while processing your request. Sorry about that!"
_SHAPES = (
    ErrorShape(
        errors.RateLimitError,
        429,
        "requests",
        "rate_limit_exceeded",
        "Rate limit reached for requests. Please try again later.",
    ),
    ErrorShape(
        errors.QuotaError,
        429,
        "insufficient_quota",
        "insufficient_quota",
        "You exceeded your current quota, please check your plan and billing details.",
    ),
    ErrorShape(
        errors.OverloadedError,
        503,
        "service_unavailable_error",
        "server_is_overloaded",
        "Our servers are currently overloaded. Please try again later.",
    ),
    ErrorShape(errors.AuthenticationError, 401, _INVALID, "invalid_api_key", "Incorrect API key provided."),
    ErrorShape(errors.AuthenticationError, 403, _INVALID, None, "You do not have access to this resource."),
    ErrorShape(
        errors.ContentPolicyError,
        400,
        _INVALID,
        "content_policy_violation",
        "Your request was rejected as a result of our safety system.",
    ),
    ErrorShape(
        errors.NoRouteError,
        404,
        _INVALID,
        "model_not_found",
        "The model does not exist or you do not have access to it.",
    ),
    ErrorShape(errors.InvalidRequestError, 400, _INVALID, None, "The request is invalid."),
    ErrorShape(errors.InvalidRequestError, 413, _INVALID, "request_too_large", "Request too large."),
    ErrorShape(
        errors.UnsupportedOperationError, 400, _INVALID, "unsupported_value", "This is not supported."
    ),
    ErrorShape(errors.RequestTimeoutError, 408, "timeout", None, "Request timed out."),
    ErrorShape(errors.ServerError, 500, "server_error", "server_error", _BROKEN),
    ErrorShape(errors.LLMError, 500, "server_error", None, _BROKEN),
)


def error_style(overflow: str) -> ErrorStyle:
    """The two formats differ only in their words for a context overflow."""
    shape = ErrorShape(errors.ContextOverflowError, 400, _INVALID, "context_length_exceeded", overflow)
    return ErrorStyle((shape, *_SHAPES), _error_body, _error_headers, {}, "x-ratelimit-{field}-{unit}")


def _error_body(shape: ErrorShape, error: errors.LLMError) -> Json:
    parameter = getattr(error, "parameter", None)
    return {"error": {"message": shape.message, "type": shape.type, "param": parameter, "code": shape.code}}


def _error_headers(error: errors.LLMError) -> dict[str, str]:
    headers = retry_header(error)
    # The SDK prefers this header, so it must not hide a retry-after that the script set.
    if error.retry_after is not None and "retry-after" not in error.headers:
        headers["retry-after-ms"] = decimal(error.retry_after * 1000)
    return headers


def read_content(data: Json, key: str) -> list[Part]:
    """Content as parts. Kinds that the data layer has no part for are left out."""
    if type(content := data.get(key)) is str:
        return [TextPart(content)]
    return [part for block in blocks(data, key) if (part := _read_part(block))]


def _read_part(block: Json) -> Part | None:
    kind = get(block, "type", str)
    if kind in ("text", "input_text", "output_text"):
        return TextPart(need(block, "text", str))
    if kind == "refusal":
        return TextPart(need(block, "refusal", str))
    if kind in ("image_url", "input_image"):
        image = block.get("image_url")
        url = need(image, "url", str) if isinstance(image, dict) else get(block, "image_url", str)
        return linked_media(url or get(block, "file_id", str), "image/*")
    if kind == "input_audio":
        audio = need(block, "input_audio", dict)
        return inline_media("audio/" + get(audio, "format", str), get(audio, "data", str))
    return _read_file(get(block, "file", dict) or block) if kind in ("file", "input_file") else None


def _read_file(file: Json) -> MediaPart:
    name, data = get(file, "filename", str) or None, get(file, "file_data", str)
    if data and not data.startswith("data:"):
        return inline_media("application/octet-stream", data, name)
    reference = data or get(file, "file_url", str) or get(file, "file_id", str)
    return linked_media(reference, "application/octet-stream", name)


def read_tool(kind: str, spec: Json, namespace: str | None = None) -> Tool:
    if kind not in ("function", "custom"):
        return Tool(kind, provider_executed=True, native=spec)
    name, description = need(spec, "name", str), get(spec, "description", str)
    schema = get(spec, "parameters", dict)
    return Tool(name, description, schema, namespace=namespace, freeform=kind == "custom")


def take_tool_choice(options: Json) -> ToolChoice | None:
    """Take `tool_choice` out of the options. Chat nests under the type what Responses has flat."""
    choice: Any = options.pop("tool_choice", None)
    name, allowed = None, []
    if isinstance(choice, dict):
        kind = get(choice, "type", str)
        if kind == "allowed_tools":
            spec = get(choice, kind, dict) or choice
            options["allowed_tools"] = spec.get("tools")
            allowed = [_chosen_name(tool) for tool in objects(spec, "tools")]
            choice = get(spec, "mode", str) or "auto"
        else:
            choice, name = "tool", _chosen_name(choice)
    elif choice is None:
        return None
    choice = "required" if choice == "any" else choice  # Mistral's word
    if choice not in ("auto", "none", "required", "tool"):
        raise Unreadable(f"'tool_choice' must be 'auto', 'none', 'required' or an object, not {choice!r}")
    return ToolChoice(choice, name, options.get("parallel_tool_calls") is False, tuple(allowed))


def _chosen_name(choice: Json) -> str:
    kind = get(choice, "type", str)
    return get(get(choice, kind, dict) or choice, "name", str) or kind


def output_schema(format: Json) -> Json | None:
    """The schema in a `response_format` or a `text.format`. JSON mode asks for any object."""
    if format.get("type") == "json_object":
        return {"type": "object"}
    if format.get("type") == "json_schema":
        return get(get(format, "json_schema", dict) or format, "schema", dict)
    return None
