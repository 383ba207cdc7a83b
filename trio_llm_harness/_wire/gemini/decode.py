"""Reading a recorded generateContent response."""

import re
from typing import Any, ClassVar

from ..._data.common import Normalized
from ..._data.parts import ToolCallPart
from ..._data.values import brief, snapshot
from ..blocks import Block
from ..decoder import FIRST, Decoder
from ..reading import Json, Unreadable, get
from .request import read_code_part
from .signatures import read_signature
from .spelling import camel, child, children
from .tables import ERRORS, FINISH, USAGE

_FILTERED = (
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
)
_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\[['"]([^'"]*)['"]\]""")
# With `enum-encoding=int`, which Google's REST clients ask for, a finish reason is a number.
_NUMBERED = ("", "STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER")


class GeminiDecoder(Decoder):
    """Of several candidates, the events are those of the first."""

    errors = ERRORS
    finish_words = FINISH
    other_words: ClassVar[dict[str, Normalized]] = dict.fromkeys(_FILTERED, "content_filter")
    usage_names = USAGE

    _code: Block | None = None
    _growing: Json | None = None

    def read_whole(self, body: Json) -> None:
        if not camel(body).keys() & {"candidates", "promptFeedback", "usageMetadata", "error"}:
            raise Unreadable("'candidates' is missing")
        self.read(body, "")
        self.finish()

    def split(self, payload: Json) -> list[Json] | None:
        candidate = _first_candidate(payload)
        content = get(candidate, "content", dict)
        parts = children(content, "parts")
        ends = bool(candidate.get("finishReason"))
        if len(parts) + ends < 2:
            return None
        pieces = [{"content": content | {"parts": [part]}, "index": 0} for part in parts]
        last = candidate | ({"content": content | {"parts": [{"text": ""}]}} if ends else pieces.pop())
        return [payload | {"candidates": [piece]} for piece in (*pieces, last)]

    def read(self, payload: Json, name: str) -> None:
        if self.failed(payload):
            return
        payload, candidate = camel(payload), _first_candidate(payload)
        for part in children(get(candidate, "content", dict), "parts"):
            self._read_part(part)
        self.count(child(payload, "usageMetadata"))
        if word := candidate.get("finishReason"):
            numbered = type(word) is int
            self.finish(_NUMBERED[word if 0 < word < len(_NUMBERED) else -1] if numbered else str(word))
        elif reason := child(payload, "promptFeedback").get("blockReason"):
            self.metadata = {"google": {"block_reason": reason}}
            self.finish(FINISH["content_filter"])

    def _read_part(self, part: Json) -> None:
        signature = get(part, "thoughtSignature", str)
        signature = signature and read_signature(signature)
        if part.get("thought"):
            self.say_next("reasoning", get(part, "text", str))
        if signature and (block := self.open.get("prose")) and block.kind == "reasoning":
            block.signature = signature
        if not part.get("thought"):
            self.say_next("text", get(part, "text", str))
        if "functionCall" in part:
            self._read_call(child(part, "functionCall"))
        elif isinstance(code := read_code_part(part), ToolCallPart):
            self.close("prose")
            self._code = self.call("hosted", code.id, code.name, code.input)
        elif code:
            self.answer(self._code, code.result)
        if signature:
            self.issue(signature)

    def _read_call(self, piece: Json) -> None:
        """Vertex AI can send a call in pieces, each of which adds to the value at a JSON path."""
        if piece.get("name"):
            self._growing = piece | {"args": snapshot(get(piece, "args", dict))}
        if (call := self._growing) is None:
            return
        for partial in children(piece, "partialArgs"):
            _add_argument(call["args"], partial)
        if not piece.get("willContinue"):
            self._growing = None
            self.close("prose")
            self.call("call", get(call, "id", str), get(call, "name", str), call["args"])


def _add_argument(holder: Any, partial: Json) -> None:
    path = get(partial, "jsonPath", str)
    steps = [int(index) if index else name or quoted for name, index, quoted in _STEP.findall(path)]
    value = next(
        (partial[key] for key in ("stringValue", "numberValue", "boolValue") if key in partial), None
    )
    try:
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            if isinstance(holder, list) and step == len(holder):
                holder.append(None)
            held = holder.get(step) if isinstance(holder, dict) else holder[step]
            if following is None:
                holder[step] = held + value if isinstance(held, str) and isinstance(value, str) else value
            elif held is None:
                holder[step] = [] if isinstance(following, int) else {}
            holder = holder[step]
    except (TypeError, ValueError, IndexError):
        raise Unreadable(f"the argument at {brief(path)} does not fit those before it") from None


def _first_candidate(payload: Json) -> Json:
    return next((found for found in children(payload, "candidates") if found.get("index") in FIRST), {})
