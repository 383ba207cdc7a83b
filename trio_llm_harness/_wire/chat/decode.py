"""Reading a recorded chat completion, as OpenAI or a compatible host sent it."""

from collections.abc import Hashable
from typing import ClassVar

from ..._data.common import Normalized
from ..blocks import Block
from ..decoder import FIRST, Decoder, Echoes
from ..reading import Json, check, get, need, objects
from ..usage import UsageNames, read_usage
from ..writing import as_text
from .tables import ERRORS, FIELDS, FINISH, USAGE

_REASONING = (FIELDS["reasoning"], "reasoning", "reasoning_text", "reasoning_details")
_CONTENT = (_REASONING, (FIELDS["text"],), (FIELDS["refusal"],), ("function_call",))
_HOSTS_USAGE: list[UsageNames] = [
    {
        "input_tokens": (None, "input_tokens"),
        "output_tokens": (None, "output_tokens"),
        "reasoning_tokens": (None, "reasoning_tokens"),
    },
    *(
        {"cache_read_input_tokens": (None, key)}
        for key in (
            "prompt_cache_hit_tokens",
            "cached_tokens",
            "num_cached_tokens",
            "cache_read_input_tokens",
        )
    ),
    {"cache_write_input_tokens": (None, "cache_creation_input_tokens")},
]


class ChatDecoder(Decoder):
    """Of several choices, the events are those of the first."""

    errors = ERRORS
    finish_words = FINISH
    other_words: ClassVar[dict[str, Normalized]] = {
        **dict.fromkeys(("eos", "eos_token", "end_turn", "stop_sequence", "STOP"), "stop"),
        **dict.fromkeys(("function_call", "tool_call", "tool_use"), "tool_calls"),
        **dict.fromkeys(("model_length", "max_tokens", "MAX_TOKENS"), "length"),
        "error": "error",
    }
    usage_names = USAGE

    def __init__(self, echoes: Echoes) -> None:
        super().__init__(echoes)
        self._by_index: dict[Hashable, Block] = {}
        self._latest: Block | None = None

    def read_whole(self, body: Json) -> None:
        if self.failed(body):
            return
        need(body, "choices", list)
        choice = _first_choice(body)
        message = get(choice, "message", dict)
        calls = [call | {"index": index} for index, call in enumerate(objects(message, "tool_calls"))]
        self.read(body | {"choices": [choice | {"delta": message | {"tool_calls": calls}}]}, "")
        self.finish()

    def split(self, payload: Json) -> list[Json] | None:
        choice = _first_choice(payload)
        delta = get(choice, "delta", dict)
        ends = bool(choice.get("finish_reason") or payload.get("error") or choice.get("error"))
        if len(delta) == 1 and not ends and "tool_calls" not in delta:
            return None
        groups = [{key: delta[key] for key in keys if delta.get(key)} for keys in _CONTENT]
        pieces = [*filter(None, groups), *[{"tool_calls": [call]} for call in objects(delta, "tool_calls")]]
        if len(pieces) + ends < 2:
            return None
        taken = {key for piece in pieces for key in piece}
        pieces[0] |= {key: value for key, value in delta.items() if key not in taken}
        early = {key: value for key, value in payload.items() if key not in ("usage", "error", "x_groq")}
        going = {"index": 0, "finish_reason": None}
        split = [early | {"choices": [going | {"delta": piece}]} for piece in pieces]
        last = choice | {"delta": {} if ends else split.pop()["choices"][0]["delta"]}
        return [*split, payload | {"choices": [last if c is choice else c for c in payload["choices"]]}]

    def read(self, payload: Json, name: str) -> None:
        choice = _first_choice(payload)
        delta = get(choice, "delta", dict)
        if len(delta) == 1 and "content" in delta:
            self._read_content(delta["content"])
        else:
            self._read_delta(delta)
        if usage := payload.get("usage") or get(payload, "x_groq", dict).get("usage") or choice.get("usage"):
            self.count(usage)
        failed = self.failed(payload, certain=name == "error") or self.failed(choice)
        if not failed and (word := choice.get("finish_reason")):
            self.finish(str(word))

    def done(self) -> None:
        if len(self.events) > 1:  # Some hosts never give a finish reason.
            self.finish()

    def count(self, usage: object) -> None:
        for names in _HOSTS_USAGE:
            self.counts |= read_usage(usage, names)
        super().count(usage)

    def _read_delta(self, delta: Json) -> None:
        self.say_next("reasoning", _reasoning(delta))
        self._read_content(delta.get("content"))
        self.say_next("refusal", get(delta, "refusal", str))
        for call in objects(delta, "tool_calls") or [{"function": get(delta, "function_call", dict)}]:
            self._read_call(call)

    def _read_content(self, content: object) -> None:
        if isinstance(content, str):
            self.say_next("text", content)
        elif content is not None:
            for part in objects({"content": content}, "content"):
                thought = part.get("thinking") or part.get("summary") or ""
                self.say_next("reasoning", thought if isinstance(thought, str) else _joined(thought))
                self.say_next("text", get(part, "text", str))

    def _read_call(self, call: Json) -> None:
        """Hosts repeat ids, leave them out and reuse indexes, so each sign of a new call is heeded."""
        function = get(call, "function", dict) or get(call, "custom", dict)
        id, name = as_text(call.get("id") or ""), get(function, "name", str)
        given = function.get("arguments", function.get("input"))
        text = "" if given is None else as_text(given)
        if not (name or text):
            return
        index = as_text(call.get("index"))
        block = self._by_index.get(index)
        if id and block is not None and id != block.id:
            block = self.blocks.get(id) or (None if name else block)
        elif block is None and not name:
            block = self.blocks.get(id) or self._latest
        if block is None or (name and text.strip() and _is_whole(block)):
            self.close("prose")
            if self._latest is not None and _is_whole(self._latest):
                self.close(self._latest.position)
            block = self.start(position := len(self.blocks), "call", id, name)
            block.position = position
        self._by_index[index] = self._latest = block
        if block.position in self.open:
            self.add(block, text)


def _is_whole(block: Block) -> bool:
    return bool(block.chunks) and block.chunks[-1].rstrip().endswith("}") and block.input is not None


def _first_choice(payload: Json) -> Json:
    for given in get(payload, "choices", list):
        choice: Json = given if type(given) is dict else check("each choice", given, dict)
        if choice.get("index") in FIRST:
            return choice
    return {}


def _reasoning(delta: Json) -> str:
    for key in _REASONING:
        if found := delta.get(key):
            return found if isinstance(found, str) else _joined(found)
    return ""


def _joined(pieces: object) -> str:
    items = [item for item in pieces if isinstance(item, dict)] if isinstance(pieces, list) else []
    return "".join([as_text(item.get("text") or item.get("summary") or "") for item in items])
