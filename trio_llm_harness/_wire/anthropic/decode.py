"""Reading a recorded message."""

from typing import ClassVar

from ... import events as ev
from ..._data.common import Normalized, Result
from ..decoder import Decoder, Echoes
from ..hosted import page_of
from ..reading import Json, get, need, objects
from ..writing import as_text
from .request import read_compaction
from .tables import ERRORS, FINISH, USAGE


class AnthropicDecoder(Decoder):
    errors = ERRORS
    finish_words = FINISH
    other_words: ClassVar[dict[str, Normalized]] = {
        "stop_sequence": "stop",
        "model_context_window_exceeded": "length",
    }
    usage_names = USAGE

    def __init__(self, echoes: Echoes) -> None:
        super().__init__(echoes)
        self._opening: dict[int, Json] = {}

    def read_whole(self, body: Json) -> None:
        if not self.failed(body):
            need(body, "content", list)
            self._read_message(body)
            self.finish()

    def read(self, payload: Json, name: str) -> None:
        kind = get(payload, "type", str) or name
        if kind == "content_block_delta":
            self._read_delta(get(payload, "index", int), get(payload, "delta", dict))
        elif kind == "content_block_start":
            self._start_block(get(payload, "index", int), need(payload, "content_block", dict))
        elif kind == "content_block_stop":
            self._stop_block(get(payload, "index", int))
        elif kind == "message_start":
            self._read_message(get(payload, "message", dict))
        elif kind == "message_delta":
            self._read_stop(get(payload, "delta", dict))
            self.count(payload.get("usage"))
        elif kind == "message_stop":
            self.finish()
        elif kind in ("error", "") or name == "error":
            self.failed(payload, certain=bool(kind))

    def _read_message(self, message: Json) -> None:
        for index, content in enumerate(objects(message, "content")):
            self._start_block(index, content)
            self._stop_block(index)
        self._read_stop(message)
        self.count(message.get("usage"))

    def _read_stop(self, data: Json) -> None:
        self.word = get(data, "stop_reason", str) or self.word
        if sequence := data.get("stop_sequence"):
            self.metadata = {"anthropic": {"stop_sequence": sequence}}

    def _start_block(self, index: int, content: Json) -> None:
        kind = get(content, "type", str)
        self._opening[index] = content = dict(content)
        if kind == "text":
            self.say(index, "text", get(content, "text", str))
        elif kind == "thinking":
            block = self.start(index, "reasoning")
            block.signature = get(content, "signature", str) or None
            self.add(block, get(content, "thinking", str))
        elif kind == "redacted_thinking":
            data = get(content, "data", str)
            self.start(index, "reasoning", metadata={"anthropic": {"redacted_data": data}}).signature = data
        elif kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
            id, name = get(content, "id", str), need(content, "name", str)
            self.start(index, "call" if kind == "tool_use" else "hosted", id, name)
        elif kind.endswith("_tool_result"):
            self.answer(self.blocks.get(get(content, "tool_use_id", str)), _result(kind, content))

    def _read_delta(self, index: int, delta: Json) -> None:
        kind, block = delta.get("type"), self.open.get(index)
        if kind == "text_delta":
            self.say(index, "text", get(delta, "text", str))
        elif kind == "thinking_delta":
            self.say(index, "reasoning", get(delta, "thinking", str))
        elif kind == "input_json_delta" and block:
            self.add(block, get(delta, "partial_json", str))
        elif kind == "signature_delta" and block:
            block.signature = get(delta, "signature", str) or None
        elif kind == "compaction_delta" and (opening := self._opening.get(index)):
            opening["content"] = get(opening, "content", str) + get(delta, "content", str)

    def _stop_block(self, index: int) -> None:
        block, opening = self.open.get(index), self._opening.pop(index, {})
        if block and block.kind in ("call", "hosted") and not block.chunks and opening.get("input"):
            self.add(block, as_text(opening["input"]))
        self.close(index)
        if opening.get("type") == "thinking" and block and block.signature:
            # A recorder may have tidied the text in one place and not in the other.
            for text in (block.text, *self.echoes.get(block.signature, ())):
                self.issue((block.signature, text))
        elif opening.get("type") == "compaction":
            self.events.append(ev.Compaction("anthropic", None, *read_compaction(opening)))


def _result(kind: str, block: Json) -> Result:
    content = block.get("content")
    if block.get("is_error") or (isinstance(content, dict) and str(content.get("type")).endswith("_error")):
        return Result("error", as_text(content))
    if kind == "web_search_tool_result":
        return Result("json", [page_of(item) for item in objects(block, "content")])
    return Result.of(content)
