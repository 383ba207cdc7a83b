"""Estimates of token counts."""

from .parts import MediaPart, Part, ReasoningPart, TextPart, ToolCallPart, ToolResultPart
from .request import Request, Tool

MESSAGE_TOKENS = 3
MEDIA_TOKENS = 258


def count_tokens(text: str) -> int:
    return (len(text) + 3) // 4


def part_tokens(part: Part) -> int:
    if isinstance(part, (TextPart, ReasoningPart)):
        return count_tokens(part.text)
    if isinstance(part, ToolCallPart):
        return count_tokens(f"{part.name}{part.input}")
    if isinstance(part, ToolResultPart):
        return count_tokens(part.text)
    return MEDIA_TOKENS if isinstance(part, MediaPart) else 0


def tool_tokens(tool: Tool) -> int:
    return count_tokens(f"{tool.name}{tool.description}{tool.input_schema}")


def request_tokens(request: Request) -> int:
    system = MESSAGE_TOKENS + count_tokens(request.system) if request.system else 0
    messages = sum(MESSAGE_TOKENS + sum(map(part_tokens, message.content)) for message in request.messages)
    return system + messages + sum(map(tool_tokens, request.tools))
