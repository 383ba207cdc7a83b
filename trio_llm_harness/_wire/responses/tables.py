"""The words of the Responses API."""

from ..openai import error_style
from ..usage import UsageNames

FINISH = {
    "stop": "completed",
    "tool_calls": "completed",
    "length": "max_output_tokens",
    "content_filter": "content_filter",
    "error": "failed",
    "unknown": "incomplete",
}
STATUSES = ("completed", "failed", "incomplete")
"""Any other finish word is the reason of an incomplete response."""

USAGE: UsageNames = {
    "input_tokens": (None, "input_tokens"),
    "cache_read_input_tokens": ("input_tokens_details", "cached_tokens"),
    "cache_write_input_tokens": ("input_tokens_details", "cache_write_tokens"),
    "output_tokens": (None, "output_tokens"),
    "reasoning_tokens": ("output_tokens_details", "reasoning_tokens"),
    "total_tokens": (None, "total_tokens"),
}

HOSTED = {
    "web_search": "web_search_call",
    "file_search": "file_search_call",
    "code_execution": "code_interpreter_call",
}
"""The item type for each family of hosted tool. Any other is an `mcp_call`."""

ERRORS = error_style(
    "Your input exceeds the context window of this model. Please adjust your input and try again."
)
