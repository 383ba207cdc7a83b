"""OpenAI Responses."""

from .response import ResponsesCodec
from .side import compact, count

ENDPOINTS = {"generate": ResponsesCodec.receive, "count": count, "compact": compact}
