"""Anthropic Messages."""

from .response import AnthropicCodec
from .side import count, models

ENDPOINTS = {"generate": AnthropicCodec.receive, "count": count, "models": models}
