"""Reading a Responses request, with the history that the server holds for it."""

from ..._data.common import Result
from ..._data.parts import CompactionPart, Part, ReasoningPart, TextPart, ToolCallPart, ToolResultPart
from ..history import Entry, entry_of, plain_entry, read_content_as, read_list, tools_entry
from ..judging import foreign, misnamed
from ..memory import Memory
from ..openai import (
    ANTHROPIC_PARTS,
    ROLES,
    TOOL_NAME,
    output_schema,
    read_content,
    read_tool,
    take_tool_choice,
)
from ..prompt import Prompt, prompt_of
from ..reading import (
    Body,
    Json,
    Unreadable,
    arguments,
    common_options,
    get,
    need,
    objects,
    one_of,
    result_of,
    settings,
)
from ..routes import Route
from .store import NAMELESS, Item, Store

_OPTIONS = {"max_output_tokens": "max_tokens"}
_NOT_REQUIRED = "'required' is required to be supplied and to be an array including every key in properties."
_PART_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_FOREIGN_PARTS = (*ANTHROPIC_PARTS, "text", "image_url")
_HOSTED_INPUT = ("query", "queries", "code", "url", "pattern")


def read_request(body: Body, route: Route, memory: Memory) -> Prompt:
    store = Store(memory)
    history = _read_input(body, store)
    tools = read_list("tools", body.pop("tools", None), _read_tool, memory)
    earlier = read_content_as(b"system", "instructions", body, read_item, memory)
    options = common_options(settings(body), _OPTIONS)
    earlier += store.chain(store.parent(options), read_item)
    choice, schema = take_tool_choice(options), output_schema(get(get(options, "text", dict), "format", dict))
    return prompt_of(
        memory, history, tools, options, earlier=earlier, model=route.model, choice=choice, schema=schema
    )


def _read_input(body: Body, store: Store) -> list[Entry]:
    if "input" in body and memoryview(body["input"])[0] == ord('"'):
        return read_content_as(b"user", "input", body, read_item, store.memory)
    history = read_list("input", body.pop("input", None), read_item, store.memory)
    return [_referent(entry, store) if entry.role == "item_reference" else entry for entry in history]


def _referent(reference: Entry, store: Store) -> Entry:
    item = store.items.get(reference.facts.id)
    return reference if item is None else store.decode(item, read_item)


def read_item(data: Json) -> Entry:
    if data.get("role") == "user" and (plain := plain_entry(data, NAMELESS)):
        return plain
    id, call_id = get(data, "id", str), get(data, "call_id", str)
    kind = get(data, "type", str) or ("item_reference" if id and "role" not in data else "message")
    if kind == "message":
        role = one_of(data, "role", ROLES)
        parts = read_content(data, "content")
        entry = entry_of(kind, ROLES[role], parts, _chat_habits(role, data))
        entry.join = _without_empty_text if role == "assistant" else None
    elif kind.endswith("_output"):
        entry = entry_of(kind, "tool", [ToolResultPart(call_id or id, "", _read_output(data))])
        if kind == "function_call_output" and not isinstance(data.get("output"), str | list):
            entry.faults = [("wrong-shape", "Invalid type for 'output': expected a string or an array.")]
    elif parts := model_parts(kind, data):
        entry = entry_of(kind, "assistant", parts)
        entry.join = _without_empty_text
    else:
        entry = Entry(kind)
    entry.facts = Item(id, call_id, bool(data.get("encrypted_content")))
    return entry


def _chat_habits(role: str, message: Json) -> list[tuple[str, str]]:
    faults = foreign(message.get("content"), _FOREIGN_PARTS)
    if ROLES[role] == "tool":
        faults.append(("wrong-shape", f"Invalid value for 'role': {role!r}."))
    if message.get("tool_calls"):
        faults.append(("wrong-shape", "Unknown parameter: 'tool_calls'."))
    return faults


def _without_empty_text(parts: list[Part]) -> list[Part]:
    return [part for part in parts if type(part) is not TextPart or part.text]


def _read_output(data: Json) -> Result:
    output = data.get("output")
    if isinstance(output, str) or (isinstance(output, list) and data["type"] in _PART_OUTPUTS):
        return result_of(read_content(data, "output"))
    return Result("json", output)


def model_parts(kind: str, data: Json) -> list[Part]:
    id = get(data, "id", str)
    if kind == "reasoning":
        pieces = objects(data, "summary") or objects(data, "content")
        text = "\n\n".join([get(piece, "text", str) for piece in pieces])
        return [ReasoningPart(text, get(data, "encrypted_content", str) or None)]
    if kind == "compaction":
        return [CompactionPart("openai", id or None, get(data, "encrypted_content", str))]
    if kind in ("function_call", "custom_tool_call"):
        input = arguments(get(data, "arguments", str)) if kind == "function_call" else get(data, "input", str)
        namespace = get(data, "namespace", str) or None
        return [ToolCallPart(need(data, "call_id", str), need(data, "name", str), input, False, namespace)]
    if not kind.endswith("_call"):
        return []
    name = get(data, "name", str) or kind.removesuffix("_call")
    if call_id := get(data, "call_id", str):
        return [
            ToolCallPart(call_id, name, data.get("action") or data.get("operation") or data.get("arguments"))
        ]
    return _hosted_parts(id, name, data)


def _hosted_parts(id: str, name: str, data: Json) -> list[Part]:
    fields = data | get(data, "action", dict)
    if isinstance(given := data.get("arguments"), str):
        input = arguments(given)
    else:
        input = {key: fields[key] for key in _HOSTED_INPUT if fields.get(key) is not None}
    parts: list[Part] = [ToolCallPart(id, name, input, True)]
    if found := next(filter(None, map(fields.get, ("results", "sources", "outputs", "output"))), None):
        parts.append(ToolResultPart(id, name, Result.of(found), True))
    return parts


def _read_tool(data: Json) -> Entry:
    kind = need(data, "type", str)
    if kind == "namespace":
        space = need(data, "name", str)
        return tools_entry(
            [read_tool(need(tool, "type", str), tool, space) for tool in objects(data, "tools")]
        )
    if kind == "function" and "name" not in data and kind in data:
        raise Unreadable("'name' is missing: the Responses API has a tool's fields beside its 'type'")
    tool = read_tool(kind, data)
    faults = misnamed(TOOL_NAME, [tool.name]) if kind == "function" else []
    if data.get("strict") is True and (missing := _first_optional(tool.input_schema)) is not None:
        faults.append(("strict-schema", f"'{tool.name}': {_NOT_REQUIRED} Missing '{missing}'."))
    return tools_entry([tool], faults)


def _first_optional(schema: object) -> str | None:
    """A property, at any depth of a JSON schema, that its object does not require."""
    if not isinstance(schema, dict):
        return None
    required = schema.get("required")
    inner = [schema.get("items")]
    for key in ("properties", "$defs", "definitions", "anyOf"):
        if isinstance(held := schema.get(key), dict | list):
            inner += held.values() if isinstance(held, dict) else held
    if isinstance(properties := schema.get("properties"), dict):
        for name in properties:
            if not isinstance(required, list) or name not in required:
                return str(name)
    return next((name for name in map(_first_optional, inner) if name is not None), None)
