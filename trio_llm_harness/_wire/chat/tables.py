"""The words of Chat Completions."""

from ..openai import error_style
from ..usage import UsageNames

FINISH = {"stop": "stop", "length": "length", "tool_calls": "tool_calls", "content_filter": "content_filter"}

USAGE: UsageNames = {
    "input_tokens": (None, "prompt_tokens"),
    "output_tokens": (None, "completion_tokens"),
    "total_tokens": (None, "total_tokens"),
    "cache_read_input_tokens": ("prompt_tokens_details", "cached_tokens"),
    "cache_write_input_tokens": ("prompt_tokens_details", "cache_write_tokens"),
    "reasoning_tokens": ("completion_tokens_details", "reasoning_tokens"),
}

FIELDS = {"text": "content", "refusal": "refusal", "reasoning": "reasoning_content"}
"""Where each kind of prose goes. Reasoning is not OpenAI's own, but compatible hosts send it so."""

ERRORS = error_style(
    "This model's maximum context length is 128000 tokens. However, your messages resulted in "
    "130000 tokens. Please reduce the length of the messages."
)
