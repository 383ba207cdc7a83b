"""Reading a generateContent request."""

import re
from typing import Any

import msgspec

from ..._data.common import Result, Value
from ..._data.parts import Part, ReasoningPart, TextPart, ToolCallPart, ToolResultPart
from ..._data.request import Tool, ToolChoice
from ..history import Entry, entry_of, read_list, read_one, system_entry, tools_entry
from ..judging import misnamed
from ..memory import Memory
from ..prompt import Prompt, prompt_of
from ..reading import (
    Body,
    Json,
    check,
    common_options,
    get,
    inline_media,
    linked_media,
    need,
    settings,
    take,
)
from ..routes import Route
from .signatures import read_signature
from .spelling import camel, child, children, json_schema

_OPTIONS = {
    "maxOutputTokens": "max_tokens",
    "topP": "top_p",
    "topK": "top_k",
    "frequencyPenalty": "frequency_penalty",
    "presencePenalty": "presence_penalty",
    "stopSequences": "stop",
}
# REST clients send numbers.
_MODES: dict[str, Any] = {"ANY": "required", "NONE": "none", "2": "required", "3": "none"}
_TOOL_NAME = re.compile("[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}")
_NOT_DATA = {"thought", "thoughtSignature", "partMetadata", "videoMetadata", "mediaResolution"}
# Gemini documents the first, its SDK uses the second, and pydantic-ai the third.
_RESULT_KEYS = ("output", "result", "return_value")


class Signing(Value, frozen=True):
    """What the rules need to know of a content."""

    signatures: list[str]
    first_call_signed: bool
    is_prompt: bool
    """Whether it is the user's, and holds more than function responses."""


def read_request(body: Body, route: Route, memory: Memory) -> Prompt:
    body = camel(body)
    history = read_list("contents", _repeated(take(body, "contents")), _read_content, memory)
    tools = read_list("tools", _repeated(body.pop("tools", None)), _read_tool, memory)
    earlier = []
    if (system := body.pop("systemInstruction", None)) is not None:
        earlier.append(read_one("systemInstruction", bytes(system), _read_system, memory))
    options = settings(body)
    options |= child(options, "generationConfig")
    options.pop("generationConfig", None)
    options = common_options(options, _OPTIONS) | {"stream": route.action == "stream"}
    choice, schema = _tool_choice(options), _output_schema(options)
    return prompt_of(
        memory, history, tools, options, earlier=earlier, model=route.model, choice=choice, schema=schema
    )


def _repeated(raw: msgspec.Raw | None) -> msgspec.Raw | None:
    """One object may stand for a list of one."""
    return msgspec.Raw(b"[%b]" % raw) if raw is not None and memoryview(raw)[0] == ord("{") else raw


def _tool_choice(options: Json) -> ToolChoice | None:
    if not (config := child(child(options, "toolConfig"), "functionCallingConfig")):
        return None
    kind = _MODES.get(str(config.get("mode")).upper(), "auto")
    names = [check("a function's name", name, str) for name in get(config, "allowedFunctionNames", list)]
    if kind == "required" and len(names) == 1:
        return ToolChoice("tool", names[0])
    return ToolChoice(kind, allowed=tuple(names))


def _output_schema(options: Json) -> Json | None:
    if "responseJsonSchema" in options:
        return get(options, "responseJsonSchema", dict)
    if "responseSchema" in options:
        return json_schema(get(options, "responseSchema", dict))
    return {"type": "object"} if options.get("responseMimeType") == "application/json" else None


def _read_system(data: Json) -> Entry:
    return system_entry("system", [TextPart(get(part, "text", str)) for part in children(data, "parts")])


def _read_content(data: Json) -> Entry:
    given = children(data, "parts")
    role = get(data, "role", str).lower() or "user"
    parts: list[Part] = []
    signatures, signed_calls = [], []
    faults = [] if given else [("empty-parts", "")]
    for index, item in enumerate(given):
        if signature := get(item, "thoughtSignature", str):
            signatures.append(signature := read_signature(signature))
        if "functionCall" in item:
            signed_calls.append(bool(signature))
        if item.keys() <= _NOT_DATA:
            faults.append(("part-without-data", str(index)))
        if item.get("thought"):
            parts.append(ReasoningPart(get(item, "text", str), signature or None))
            continue
        if signature and role == "model":
            parts.append(ReasoningPart("", signature))
        parts += _read_part(item)
    entry = entry_of(role, "assistant" if role == "model" else "user", parts, faults)
    # The SDK's own guide sends function responses under the role "tool".
    if role not in ("user", "model") and not (entry.results and role in ("tool", "function")):
        faults.append(("invalid-role", role))
    if role == "model" and not entry.results:
        entry.join = _join
    is_prompt = role != "model" and len(given) > len(entry.results)
    entry.facts = Signing(signatures, all(signed_calls[:1]), is_prompt)
    return entry


def _join(pieces: list[Part]) -> list[Part]:
    """Undo streaming: join runs of text or thought, and give a thought the signature that came after it."""
    parts: list[Part] = []
    run: list[str] = []
    thinking = False

    def end_run(signature: str | None = None) -> None:
        if text := "".join(run):
            parts.append(ReasoningPart(text, signature) if thinking else TextPart(text))
        run.clear()

    for piece in pieces:
        if not isinstance(piece, TextPart | ReasoningPart):
            end_run()
            parts.append(piece)
            continue
        if piece.text and thinking != (type(piece) is ReasoningPart):
            end_run()
            thinking = not thinking
        run.append(piece.text)
        if thinking and isinstance(piece, ReasoningPart) and piece.encrypted:
            end_run(piece.encrypted)
    end_run()
    return parts


def _read_part(item: Json) -> list[Part]:
    if "text" in item:
        return [TextPart(need(item, "text", str))]
    if call := child(item, "functionCall"):
        return [ToolCallPart(get(call, "id", str), need(call, "name", str), call.get("args", {}))]
    if answer := child(item, "functionResponse"):
        return [ToolResultPart(get(answer, "id", str), need(answer, "name", str), _read_result(answer))]
    if blob := child(item, "inlineData"):
        name = get(blob, "displayName", str) or None
        return [inline_media(get(blob, "mimeType", str), get(blob, "data", str), name)]
    if file := child(item, "fileData"):
        media = linked_media(get(file, "fileUri", str), "application/octet-stream")
        return [msgspec.structs.replace(media, media_type=get(file, "mimeType", str) or media.media_type)]
    return [part] if (part := read_code_part(item)) else []


def read_code_part(item: Json) -> ToolCallPart | ToolResultPart | None:
    """Code that Gemini ran, or its outcome."""
    if code := child(item, "executableCode"):
        return ToolCallPart(get(code, "id", str), "code_execution", {"code": get(code, "code", str)}, True)
    if run := child(item, "codeExecutionResult"):
        worked = run.get("outcome") in ("OUTCOME_OK", 1)
        result = Result("text" if worked else "error", get(run, "output", str))
        return ToolResultPart(get(run, "id", str), "code_execution", result, True)
    return None


def _read_result(answer: Json) -> Result:
    """A response has to be an object, so a lone key such as `output` is only wrapping."""
    response = answer.get("response")
    result = Result.of(response)
    if isinstance(response, dict) and len(response) == 1:
        ((key, value),) = response.items()
        result = (
            Result("error", value) if key == "error" else Result.of(value) if key in _RESULT_KEYS else result
        )
    if media := [part for item in children(answer, "parts") for part in _read_part(item)]:
        return Result("content", [TextPart(ToolResultPart("", "", result).text), *media])
    return result


def _read_tool(data: Json) -> Entry:
    data = camel(data)
    declared = [_read_function(spec) for spec in children(data, "functionDeclarations")]
    hosted = [
        Tool(re.sub("[A-Z]", r"_\g<0>", key).lower(), provider_executed=True, native=spec)
        for key, spec in data.items()
        if key != "functionDeclarations"
    ]
    return tools_entry(declared + hosted, misnamed(_TOOL_NAME, [tool.name for tool in declared]))


def _read_function(spec: Json) -> Tool:
    schema = get(spec, "parametersJsonSchema", dict) or json_schema(get(spec, "parameters", dict))
    return Tool(need(spec, "name", str), get(spec, "description", str), schema)
