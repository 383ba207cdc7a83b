"""Reading a Messages request."""

import re
from collections.abc import Sequence
from typing import Any

from ..._data.common import Result, Value
from ..._data.parts import (
    CompactionPart,
    MediaPart,
    Part,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from ..._data.request import Role, Tool, ToolChoice
from ..history import Entry, entry_of, plain_entry, read_content_as, read_list, read_one, tools_entry
from ..judging import foreign, misnamed
from ..memory import Memory
from ..prompt import Prompt, prompt_of
from ..reading import (
    Body,
    Json,
    blocks,
    common_options,
    get,
    inline_media,
    linked_media,
    need,
    one_of,
    result_of,
    settings,
    take,
)
from ..routes import Route
from ..writing import dumps

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}
_CHOICES: dict[str, Any] = {"auto": "auto", "any": "required", "none": "none", "tool": "tool"}
_OPTIONS = {"stop_sequences": "stop"}
_TOOL_NAME = re.compile("[a-zA-Z0-9_-]{1,128}")
_FOREIGN_PARTS = ("image_url", "input_text", "output_text", "input_image")
_RUN_BY_CALLER = ("bash_2", "text_editor_2", "computer_2", "memory_2")


class Layout(Value, frozen=True):
    """What the rules need to know of a message."""

    kinds: tuple[str, ...]
    """The type of each block."""
    thoughts: list[ReasoningPart]
    hosted: list[tuple[str, str]]
    """The type and call id of each hosted call and result."""
    ends_in_space: bool


_PLAIN = Layout(("text",), [], [], False)


def read_request(body: Body, route: Route, memory: Memory) -> Prompt:
    history = read_list("messages", take(body, "messages"), _read_message, memory)
    tools = read_list("tools", body.pop("tools", None), _read_tool, memory)
    earlier: Sequence[Entry] = read_content_as(b"system", "system", body, _read_message, memory)
    options = common_options(settings(body), _OPTIONS)
    if (held := memory.issued["threads"].get(continued_id(options))) is not None:
        prompt, answer = held
        said = dumps({"role": "assistant", "content": answer})
        replies = [read_one("a held reply", said, _read_message, memory)] if answer else []
        history, tools, earlier = [*prompt.history, *replies, *history], prompt.tools, prompt.earlier
    format = get(get(options, "output_config", dict), "format", dict) or get(options, "output_format", dict)
    choice, schema = _take_tool_choice(options), get(format, "schema", dict) if format else None
    return prompt_of(
        memory, history, tools, options, earlier=earlier, model=route.model, choice=choice, schema=schema
    )


def continued_id(options: Json) -> str:
    """The reply that a thread goes on from. The server holds its history, tools and system text."""
    return get(get(options, "thread", dict), "previous_message_id", str)


def _take_tool_choice(options: Json) -> ToolChoice | None:
    choice = get(options, "tool_choice", dict)
    options.pop("tool_choice", None)
    if not choice:
        return None
    kind, name = _CHOICES[one_of(choice, "type", _CHOICES)], get(choice, "name", str) or None
    return ToolChoice(kind, name, get(choice, "disable_parallel_tool_use", bool))


def _read_message(data: Json) -> Entry:
    if plain := plain_entry(data, _PLAIN):
        return plain
    role = one_of(data, "role", _ROLES)
    content = [] if data.get("content") == "" else blocks(data, "content")
    kinds = tuple([need(block, "type", str) for block in content])
    parts: list[Part] = []
    thoughts, hosted = [], []
    faults = foreign(content, _FOREIGN_PARTS)
    names: dict[str, str] = {}
    for index, (kind, block) in enumerate(zip(kinds, content, strict=True)):
        if (part := _read_block(kind, block, names)) is None:
            continue
        parts.append(part)
        if (rule := _broken_by(kind, part)) and role != "system":
            faults.append((rule, str(index)))
        if isinstance(part, (ToolCallPart, ToolResultPart)) and part.provider_executed:
            hosted.append((kind, part.id))
            names[part.id] = part.name
        elif isinstance(part, ReasoningPart):
            thoughts.append(part)
    entry = entry_of(role, _ROLES[role], parts, faults)
    ends_in_space = kinds[-1:] == ("text",) and content[-1]["text"][-1:].isspace()
    entry.facts = Layout(kinds, thoughts, hosted, ends_in_space)
    return entry


def _broken_by(kind: str, part: Part) -> str | None:
    if isinstance(part, TextPart):
        return "empty-text-block" if not part.text else "blank-text-block" if part.text.isspace() else None
    if isinstance(part, ToolCallPart) and kind == "tool_use" and not isinstance(part.input, dict):
        return "tool-input-not-object"
    if isinstance(part, ReasoningPart) and kind == "thinking" and not part.encrypted:
        return "thinking-without-signature"
    return None


def _read_block(kind: str, block: Json, hosted_names: dict[str, str]) -> Part | None:
    cache = block.get("cache_control")
    if kind == "text":
        return TextPart(need(block, "text", str), cache=cache)
    if kind == "thinking":
        return ReasoningPart(get(block, "thinking", str), get(block, "signature", str) or None)
    if kind == "redacted_thinking":
        return ReasoningPart("", need(block, "data", str))
    if kind in ("image", "document"):
        return _read_media(kind, block)
    if kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
        id, name = need(block, "id", str), need(block, "name", str)
        return ToolCallPart(id, name, block.get("input"), kind != "tool_use", cache=cache)
    if kind == "tool_result":
        inner = [_read_block(need(b, "type", str), b, {}) for b in blocks(block, "content")]
        result = result_of([part for part in inner if part], failed=get(block, "is_error", bool))
        return ToolResultPart(need(block, "tool_use_id", str), "", result, cache=cache)
    if kind.endswith("_tool_result"):
        id = need(block, "tool_use_id", str)
        name = hosted_names.get(id) or kind.removesuffix("_tool_result")
        return ToolResultPart(id, name, Result.of(block.get("content")), True)
    if kind == "compaction":
        return CompactionPart("anthropic", None, *read_compaction(block))
    return None


def read_compaction(block: Json) -> tuple[str | None, str | None]:
    """Its encrypted form and its text. The data layer takes only one of them."""
    text = get(block, "content", str)
    return (None, text) if text else (get(block, "encrypted_content", str) or None, None)


def _read_media(kind: str, block: Json) -> MediaPart:
    source, title = need(block, "source", dict), get(block, "title", str) or None
    if source.get("type") == "base64":
        return inline_media(need(source, "media_type", str), need(source, "data", str), title)
    if source.get("type") == "text":
        return MediaPart("text/plain", need(source, "data", str).encode(), title)
    reference = get(source, "url", str) or get(source, "file_id", str)
    return linked_media(reference, "image/*" if kind == "image" else "application/pdf", title)


def _read_tool(data: Json) -> Entry:
    kind, cache = get(data, "type", str) or "custom", data.get("cache_control")
    if kind != "custom":
        hosted = not kind.startswith(_RUN_BY_CALLER)
        tool = Tool(get(data, "name", str) or kind, provider_executed=hosted, native=data)
        return tools_entry([tool], foreign([data], ("function",)))
    name = need(data, "name", str)
    tool = Tool(name, get(data, "description", str), get(data, "input_schema", dict), cache=cache)
    return tools_entry([tool], misnamed(_TOOL_NAME, [name]))
