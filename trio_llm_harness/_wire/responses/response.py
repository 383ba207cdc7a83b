"""Writing a response."""

import re
from typing import Any

from ...errors import LLMError, ServerError
from ..blocks import Block
from ..codec import Codec
from ..judging import Fault
from ..memory import Memory
from ..prompt import Prompt
from ..reading import Json
from ..routes import Route
from ..writing import CREATED, dumps, named_event
from .items import content_part, item_id, output_item
from .request import read_request
from .rules import RULES, find_faults
from .store import Store, Stored, conversation_id
from .tables import ERRORS, FINISH, STATUSES, USAGE

# For each way that an item grows: the stem of its events, the field that holds the whole text,
# and if the text is in a part, the stem of the part's events and the name of its index.
_GROWTH = {
    "text": ("output_text", "text", "content_part", "content_index"),
    "refusal": ("refusal", "refusal", "content_part", "content_index"),
    "reasoning": ("reasoning_summary_text", "text", "reasoning_summary_part", "summary_index"),
    "call": ("function_call_arguments", "arguments", "", ""),
    "custom": ("custom_tool_call_input", "input", "", ""),
}
_SEQUENCE = re.compile(rb'"sequence_number": ?(\d{1,9})')
_RESULTS = "web_search_call.results"
_WORKING = {
    "web_search_call": "searching",
    "file_search_call": "searching",
    "code_interpreter_call": "interpreting",
}


class ResponsesCodec(Codec):
    format = "openai-responses"
    title = "The Responses API"
    rules = RULES
    errors = ERRORS
    finish_words = FINISH
    usage_names = USAGE
    read_request = staticmethod(read_request)
    own_quirks = ("omit_usage", "comment")
    repeats_text = True

    _sequence = -1
    _id = ""

    def __init__(self, prompt: Prompt, route: Route, memory: Memory) -> None:
        super().__init__(prompt, route, memory)
        options = dict(self.request.options)
        self._store = Store(memory)
        self._link = Stored(self._store.parent(options), prompt.history)
        self._conversation = conversation_id(options)
        self._stores = options.get("store") is not False
        self._announced: list[Block] = []

    def faults(self) -> list[Fault]:
        return list(find_faults(self.prompt, self._store))

    def adopt(self, issued: str | tuple[int, Json]) -> None:
        if isinstance(issued, str):
            self._keep(issued)
            self._add_to_conversation()
        else:
            self._hold(*issued)

    def resume(self, sent: bytes) -> None:
        if b"response.created" in sent:
            self._sequence = max(map(int, _SEQUENCE.findall(sent)), default=0)

    def write_whole(self) -> Json:
        self._keep()
        for block in self.blocks:
            self._place(block)
            self._finish_item(block)
        return self._final()

    def write_start(self) -> bytes:
        self._keep()
        response = self._response("in_progress")
        return self._event("created", response=response) + self._event("in_progress", response=response)

    def write_open(self, block: Block) -> bytes:
        if block.kind not in _GROWTH:
            return b""  # It is announced at its end, when its fields are known.
        out = self._announce(block)
        stem, _, part, _ = self._growth(block)
        delta = {"type": f"response.{stem}.delta", **self._address(block)}
        block.prefix = named_event(delta)[:-3] + b',"delta":'
        if part:
            out += self._event(f"{part}.added", **self._address(block), part=content_part(block, ""))
        return out

    def write_delta(self, block: Block, text: str) -> bytes:
        if not block.prefix:
            return b""
        self._sequence += 1
        return b'%b%b,"sequence_number":%d}\n\n' % (block.prefix, dumps(text), self._sequence)

    def write_close(self, block: Block) -> bytes:
        if block.kind == "hosted":
            return self._announce(block) + self._progress(block, "in_progress", working=True)
        if block.kind == "compaction":
            return self._announce(block) + self._done(block)
        stem, field, part, _ = self._growth(block)
        address, text = self._address(block), block.text
        whole = {field: text, "name": block.name} if block.kind == "call" else {field: text}
        out = self._event(f"{stem}.done", **address, **whole)
        if part:
            out += self._event(f"{part}.done", **address, part=content_part(block, text))
        return out + self._done(block)

    def write_result(self, block: Block) -> bytes:
        return self._progress(block, "completed") + self._done(block)

    def write_finish(self) -> bytes:
        unanswered = [block for block in self._announced if block.position not in self._link.output]
        out = b"".join(map(self.write_result, unanswered))
        response = self._final()
        return out + self._event(response["status"], response=response)

    def write_error(self, error: LLMError) -> bytes:
        out = b"" if self._sequence >= 0 else self._start()
        payload = ERRORS.payload(error)
        self._sequence += 1
        out += named_event({"type": "error", "sequence_number": self._sequence} | payload)
        return out + self._event("failed", response=self._failed(error))

    def _event(self, name: str, /, **fields: Any) -> bytes:
        self._sequence += 1
        return named_event({"type": "response." + name, "sequence_number": self._sequence, **fields})

    def _growth(self, block: Block) -> tuple[str, str, str, str]:
        tool = self.offered(block)
        return _GROWTH["custom" if tool and tool.freeform else block.kind]

    def _address(self, block: Block) -> Json:
        address = {"item_id": item_id(block, self.serial), "output_index": block.position}
        if block.kind in _GROWTH and (index := _GROWTH[block.kind][3]):
            address[index] = 0
        return address | {"logprobs": []} if block.kind == "text" else address

    def _item(self, block: Block, *, done: bool) -> Json:
        item = output_item(block, item_id(block, self.serial), done=done)
        wanted = self.request.options.get("include")
        if item["type"] == "web_search_call" and not (isinstance(wanted, list) and _RESULTS in wanted):
            item.pop("results", None)  # A framework that finds them replays the search in another form.
        if tool := self.offered(block):
            if tool.freeform:
                item |= {"type": "custom_tool_call", "input": item.pop("arguments")}
            if tool.namespace:
                item["namespace"] = tool.namespace
        return item

    def _place(self, block: Block) -> None:
        block.position = len(self._announced)
        self._announced.append(block)

    def _announce(self, block: Block) -> bytes:
        self._place(block)
        return self._event(
            "output_item.added", output_index=block.position, item=self._item(block, done=False)
        )

    def _progress(self, block: Block, stage: str, *, working: bool = False) -> bytes:
        kind = self._item(block, done=False)["type"]
        stages = [stage, _WORKING[kind]] if working and kind in _WORKING else [stage]
        return b"".join([self._event(f"{kind}.{stage}", **self._address(block)) for stage in stages])

    def _done(self, block: Block) -> bytes:
        return self._event("output_item.done", output_index=block.position, item=self._finish_item(block))

    def _finish_item(self, block: Block) -> Json:
        """The finished item. Only now does the server hold it, since a stream may be cut before."""
        self._hold(block.position, item := self._item(block, done=True))
        return item

    def _hold(self, position: int, item: Json) -> None:
        self._link.output[position] = item
        if self._stores and isinstance(id := item.get("id"), str):
            self._store.items[id] = item
            before = self._link.output.get(position - 1, {})
            needs_it = item.get("type") in ("message", "function_call", "custom_tool_call")
            # Compatible hosts, whose ids look otherwise, do not ask for the reasoning back.
            if needs_it and before.get("type") == "reasoning" and str(before.get("id")).startswith("rs_"):
                self._store.reasoning_before[id] = before["id"]

    def _add_to_conversation(self) -> None:
        if self._conversation:
            self._store.conversations[self._conversation] = self._link

    def _keep(self, id: str = "") -> None:
        self._id = id or f"resp_{self.serial}"
        self._store.responses[self._id] = self._link if self._stores else None

    def _response(self, status: str) -> Json:
        options = self.request.options
        return {
            "id": self._id,
            "object": "response",
            "created_at": CREATED,
            "status": status,
            "error": None,
            "incomplete_details": None,
            "model": self.request.model,
            "output": [item for _, item in sorted(self._link.output.items())],
            "parallel_tool_calls": options.get("parallel_tool_calls") is not False,
            "previous_response_id": options.get("previous_response_id"),
            "store": self._stores,
            "metadata": self.request.metadata or {},
            "tool_choice": "auto",
            "tools": [],
            "usage": None,
        }

    def _final(self) -> Json:
        word = self.finish_word()
        response = self._failed(ServerError()) if word == "failed" else self._response(word)
        if word not in STATUSES:
            response |= {"status": "incomplete", "incomplete_details": {"reason": word}}
        if word != "failed":
            # A conversation grows only when a response ends, so a retry finds it as it was.
            self._add_to_conversation()
        if "omit_usage" not in self.quirks:
            response["usage"] = self.usage_object(absent=0)
        return response

    def _failed(self, error: LLMError) -> Json:
        # The SDK's type for this object knows few codes. The error event before it has the exact one.
        shape = ERRORS.shape(error)
        code = "server_error" if shape.status >= 500 else "invalid_prompt"
        code = "rate_limit_exceeded" if shape.status == 429 else code
        return self._response("failed") | {"error": {"code": code, "message": shape.message}}
