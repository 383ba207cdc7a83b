"""Reading a Chat Completions request."""

from ..._data.parts import Part, ReasoningPart, TextPart, ToolCallPart, ToolResultPart
from ..history import Entry, entry_of, plain_entry, read_list, tools_entry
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
    take,
)
from ..routes import Route

_INSTEAD_OF_CONTENT = ("tool_calls", "function_call", "refusal", "audio")
_FOREIGN_PARTS = (*ANTHROPIC_PARTS, "input_text", "output_text", "input_image", "input_file")
_OPTIONS = {"max_completion_tokens": "max_tokens"}


def read_request(body: Body, route: Route, memory: Memory) -> Prompt:
    history = read_list("messages", take(body, "messages"), _read_message, memory)
    tools = read_list("tools", body.pop("tools", None), _read_tool, memory)
    # `functions` stays among the options only if it is what offers the tools.
    if tools or not (tools := read_list("functions", body.get("functions"), _read_function, memory)):
        body.pop("functions", None)
    options = common_options(settings(body), _OPTIONS)
    if (older := options.pop("function_call", None)) is not None:  # the older name
        options.setdefault("tool_choice", older)
    if "n" in options and not 1 <= need(options, "n", int) <= 128:
        raise Unreadable(f"'n' must be from 1 to 128, not {options['n']}")
    choice, schema = take_tool_choice(options), output_schema(get(options, "response_format", dict))
    return prompt_of(memory, history, tools, options, model=route.model, choice=choice, schema=schema)


def _read_message(data: Json) -> Entry:
    if plain := plain_entry(data):
        return plain
    role = one_of(data, "role", ROLES)
    parts = read_content(data, "content")
    faults = foreign(data.get("content"), _FOREIGN_PARTS)
    if role == "assistant":
        calls = list(map(_read_call, given := objects(data, "tool_calls")))
        faults += misnamed(TOOL_NAME, [call.name for call in calls])
        if any(type(get(call, "function", dict).get("arguments")) is dict for call in given):
            faults.append(
                ("wrong-shape", "Invalid type for 'arguments': expected a string, but got an object.")
            )
        if data.get("tool_calls") == []:
            faults.append(("empty-tool-calls", ""))
        parts = [*_assistant_parts(data, parts), *calls]
    elif role == "tool":
        parts = [ToolResultPart(need(data, "tool_call_id", str), "", result_of(parts))]
    elif role == "function":
        # The older form of a call has no id, so the name pairs it with its result.
        name = need(data, "name", str)
        parts = [ToolResultPart(name, name, result_of(parts))]
    if data.get("content") is None and role != "function" and not any(map(data.get, _INSTEAD_OF_CONTENT)):
        faults.append(("null-content", ""))
    entry = entry_of(role, ROLES[role], parts, faults)
    if role == "function" or data.get("function_call"):
        entry.calls = entry.results = ()
    return entry


def _assistant_parts(data: Json, content: list[Part]) -> list[Part]:
    parts = [part for part in content if part != TextPart("")]
    if isinstance(reasoning := data.get("reasoning_content") or data.get("reasoning"), str) and reasoning:
        parts.insert(0, ReasoningPart(reasoning))
    if refusal := get(data, "refusal", str):
        parts.append(TextPart(refusal))
    if call := get(data, "function_call", dict):
        parts.append(_read_call({"id": call.get("name"), "function": call}))
    return parts


def _read_call(call: Json) -> ToolCallPart:
    id = need(call, "id", str)
    if custom := get(call, "custom", dict):
        return ToolCallPart(id, need(custom, "name", str), get(custom, "input", str))
    function = need(call, "function", dict)
    # Some compatible hosts take the arguments as an object.
    given = function.get("arguments")
    input = given if isinstance(given, dict) else arguments(get(function, "arguments", str))
    return ToolCallPart(id, need(function, "name", str), input)


def _read_tool(data: Json) -> Entry:
    kind = get(data, "type", str) or "function"
    if kind in ("function", "custom") and kind not in data:
        raise Unreadable(f"{kind!r} is missing: Chat Completions has a tool's fields under that key")
    tool = read_tool(kind, get(data, kind, dict))
    return tools_entry([tool], () if tool.provider_executed else misnamed(TOOL_NAME, [tool.name]))


def _read_function(spec: Json) -> Entry:
    return _read_tool({"function": spec})
