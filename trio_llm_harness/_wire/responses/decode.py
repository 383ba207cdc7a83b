"""Reading a recorded response."""

from ... import events as ev
from ..._data.common import Result
from ..._data.parts import CompactionPart, ToolCallPart, ToolResultPart
from ..._data.values import ProviderMetadata
from ..blocks import Kind
from ..decoder import Decoder, Echoes
from ..hosted import family, page_of
from ..reading import Json, get, need, objects
from ..writing import as_text
from .request import model_parts
from .tables import ERRORS, FINISH, STATUSES, USAGE

_PROSE: dict[str, Kind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "refusal",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
}
_INPUT = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")
_CALLS = {"function_call": "arguments", "custom_tool_call": "input"}


class ResponsesDecoder(Decoder):
    errors = ERRORS
    finish_words = FINISH
    usage_names = USAGE

    def __init__(self, echoes: Echoes) -> None:
        super().__init__(echoes)
        self._phases: dict[int, ProviderMetadata | None] = {}
        self._done: set[int] = set()
        self._latest = 0
        self._id = ""

    def read_whole(self, body: Json) -> None:
        if not body.get("error"):
            need(body, "output", list)
        self._read_end(body, get(body, "status", str))

    def read(self, payload: Json, name: str) -> None:
        kind = get(payload, "type", str) or name
        index = self._latest = (
            payload["output_index"] if type(payload.get("output_index")) is int else self._latest
        )
        if kind in _PROSE:
            self.say(index, _PROSE[kind], get(payload, "delta", str), self._phases.get(index))
        elif kind in _INPUT and (block := self.open.get(index)):
            self.add(block, get(payload, "delta", str))
        elif kind == "response.output_item.added":
            self._start_item(index, get(payload, "item", dict))
        elif kind == "response.output_item.done":
            self._finish_item(index, get(payload, "item", dict))
        elif kind == "response.created":
            self._name(get(payload, "response", dict))
        elif (status := kind.removeprefix("response.")) in STATUSES:
            self._read_end(get(payload, "response", dict), status)
        else:
            self.failed(payload, certain=kind == "error")

    def _name(self, response: Json) -> None:
        if not self._id and (id := get(response, "id", str)):
            self._id = id
            self.issue(id)

    def _read_end(self, response: Json, status: str) -> None:
        self._name(response)
        if not self._done:
            for index, item in enumerate(objects(response, "output")):
                self._finish_item(index, item)
        self.count(response.get("usage"))
        if not self.failed(response):
            self.finish(get(get(response, "incomplete_details", dict), "reason", str) or status)

    def _start_item(self, index: int, item: Json) -> None:
        self._phases[index] = {"openai": {"phase": item["phase"]}} if item.get("phase") else None
        if get(item, "type", str) in _CALLS and index not in self.open:
            self.start(index, "call", get(item, "call_id", str), get(item, "name", str))

    def _finish_item(self, index: int, item: Json) -> None:
        """The finished item has all the content, some of which may have come in no delta."""
        self._start_item(index, item)
        kind, block = get(item, "type", str), self.open.get(index)
        if kind in _CALLS and block:
            whole = as_text(item.get(_CALLS[kind]) or "")
            self.add(block, whole[len(block.text) :] if whole.startswith(block.text) else "")
        elif kind == "reasoning":
            if block is None:
                block = self.start(index, "reasoning")
                for piece in objects(item, "summary") or objects(item, "content"):
                    self.add(block, get(piece, "text", str))
            block.signature = get(item, "encrypted_content", str) or None
        elif kind == "message" and block is None:
            for part in objects(item, "content"):
                self.say(index, "text", get(part, "text", str), self._phases[index])
                self.say(index, "refusal", get(part, "refusal", str))
        elif kind != "message":
            self._read_other(kind, item)
        self.close(index)
        self._done.add(index)
        self.issue((index, item))

    def _read_other(self, kind: str, item: Json) -> None:
        match model_parts(kind, item):
            case [CompactionPart(provider, id, encrypted)]:
                self.events.append(ev.Compaction(provider, id, encrypted))
            case [ToolCallPart(id, name, input, False)]:
                self.call("call", id, name, input)
            case [ToolCallPart(id, name, input), *rest]:
                found = rest[0].result.value if rest and isinstance(rest[0], ToolResultPart) else []
                if family(name) == "web_search" and isinstance(found, list):
                    found = [page_of(page) for page in found if isinstance(page, dict)]
                result = Result("error", "failed") if item.get("status") == "failed" else Result.of(found)
                self.answer(self.call("hosted", id, name, input), result)
