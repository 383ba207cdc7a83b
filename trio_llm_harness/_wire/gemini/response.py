"""Writing a generateContent response: whole, as server-sent events, or as a growing JSON array."""

from collections.abc import Iterable

from ..._data.http import HttpResponse
from ..._data.tape import Framing
from ...errors import LLMError
from .. import hosted
from ..blocks import Block, hint
from ..codec import Codec
from ..judging import Fault
from ..reading import Json
from ..writing import JSON_TYPE, dumps
from .request import read_request
from .rules import RULES, find_faults
from .signatures import write_signature
from .tables import ERRORS, FINISH, USAGE

_TEXT = b'"candidates":[{"index":0,"content":{"role":"model","parts":[{%b"text":'


class GeminiCodec(Codec):
    """A thought's signature is sent on the part after it, and the first call always has one."""

    format = "gemini"
    title = "Gemini"
    rules = RULES
    errors = ERRORS
    finish_words = FINISH
    usage_names = USAGE
    read_request = staticmethod(read_request)
    own_quirks = ("omit_call_ids", "omit_usage", "early_usage", "empty_choices")
    streams_calls = False

    _signature: str | None = None
    """The signature that waits for the next part."""
    _has_called = False
    _array_sign = b"["
    """What goes before the next item of an array."""
    _malformed: Block | None = None

    def faults(self) -> Iterable[Fault]:
        return find_faults(self.prompt, self.memory.issued["thought signatures"])

    def head(self) -> HttpResponse:
        return super().head() if self.route.sse else HttpResponse(200, (JSON_TYPE,))

    def ping(self) -> bytes:
        return b"\r\n"  # The SDK cannot read a comment.

    @property
    def framing(self) -> Framing:
        return "array" if self.request.stream and not self.route.sse else super().framing

    def adopt(self, issued: str) -> None:
        self.memory.issued["thought signatures"][issued] = True

    def resume(self, sent: bytes) -> None:
        if b"{" in sent:
            self._array_sign = b","

    def admit(self, block: Block) -> None:
        if block.kind == "compaction":
            raise self.cannot_carry("a compaction", "Leave it out, or use another API.")
        if block.kind == "hosted" and hosted.family(block.name) not in ("web_search", "code_execution"):
            raise self.cannot_carry(
                f"the hosted call {block.name!r}", "The tools that it runs are web_search and code_execution."
            )

    def write_whole(self) -> Json:
        parts = []
        for block in self.blocks:
            if block.kind == "reasoning":
                parts += [*self._lone_signature(), {"text": block.text, "thought": True}]
            elif block.kind in ("text", "refusal"):
                parts.append(self._signed({"text": block.text}))
            parts += self._closing_parts(block) + self._result_parts(block)
        return self._final(parts + self._lone_signature())

    def write_start(self) -> bytes:
        return b""

    def write_open(self, block: Block) -> bytes:
        if block.kind in ("text", "refusal", "reasoning"):
            thought = b'"thought":true,' if block.kind == "reasoning" else b""
            block.prefix = dumps(self._envelope())[:-1] + b"," + _TEXT % thought
        return self._chunk(self._lone_signature()) if block.kind == "reasoning" else b""

    def write_delta(self, block: Block, text: str) -> bytes:
        if not block.prefix:
            return b""
        if self._signature is None and self.route.sse:
            return b"data: %b%b}]}}]}\r\n\r\n" % (block.prefix, dumps(text))
        part = {"text": text, "thought": True} if block.kind == "reasoning" else self._signed({"text": text})
        return self._chunk([part])

    def write_close(self, block: Block) -> bytes:
        return self._chunk(self._closing_parts(block))

    def write_result(self, block: Block) -> bytes:
        return self._chunk(self._result_parts(block))

    def write_finish(self) -> bytes:
        parts = [self._signed({"text": ""})] if self.blocks else []
        final = self._final(parts)
        if "early_usage" not in self.quirks:
            return self._last_frame(final)
        early = {"candidates": [_candidate([{"text": ""}])], "usageMetadata": final.pop("usageMetadata")}
        return self._frame(self._envelope() | early) + self._last_frame(final)

    def write_empty(self) -> bytes:
        return self._frame(self._envelope())

    def write_error(self, error: LLMError) -> bytes:
        return self._last_frame(ERRORS.payload(error))

    def _frame(self, value: Json) -> bytes:
        if self.route.sse:
            return b"data: %b\r\n\r\n" % dumps(value)
        sign, self._array_sign = self._array_sign, b","
        return b"%b%b\n" % (sign, dumps(value))

    def _last_frame(self, value: Json) -> bytes:
        return self._frame(value) if self.route.sse else self._frame(value) + b"]"

    def _chunk(self, parts: list[Json]) -> bytes:
        return self._frame(self._envelope() | {"candidates": [_candidate(parts)]}) if parts else b""

    def _envelope(self) -> Json:
        return {"responseId": f"resp_{self.serial}", "modelVersion": self.request.model}

    def _signed(self, part: Json) -> Json:
        if self._signature:
            self.adopt(self._signature)
            part["thoughtSignature"] = write_signature(self._signature)
        self._signature = None
        return part

    def _lone_signature(self) -> list[Json]:
        return [self._signed({"text": "", "thought": True})] if self._signature else []

    def _closing_parts(self, block: Block) -> list[Json]:
        if block.kind == "reasoning":
            self._signature = block.signature or None
        elif block.kind == "call":
            return self._call_parts(block)
        elif _runs_code(block):
            code = {"id": block.id, "language": "PYTHON", "code": hosted.argument(block, "code")}
            return [self._signed({"executableCode": code})]
        return []

    def _call_parts(self, block: Block) -> list[Json]:
        if (input := block.input) is None:
            self._malformed = block
            return []
        if not self._has_called:
            self._has_called = True
            self._signature = self._signature or self.new_signature(block)
        id = {} if "omit_call_ids" in self.quirks else {"id": block.id}
        return [self._signed({"functionCall": {**id, "name": block.name, "args": input}})]

    def _result_parts(self, block: Block) -> list[Json]:
        if block.result is None or not _runs_code(block):
            return []
        outcome = "OUTCOME_FAILED" if hosted.failed(block) else "OUTCOME_OK"
        return [{"codeExecutionResult": {"id": block.id, "outcome": outcome, "output": hosted.output(block)}}]

    def _final(self, parts: list[Json]) -> Json:
        if self._malformed and self.reason not in ("length", "error"):
            raise self.cannot_carry(
                f"the input {self._malformed.text!r}, since it sends a call's arguments as a JSON object",
                "Script finish='error' (MALFORMED_FUNCTION_CALL) or 'length': the call is then left out.",
            )
        final = self._envelope()
        if "omit_usage" not in self.quirks:
            final["usageMetadata"] = self.usage_object()
        if reason := hint(self.metadata, "google", "block_reason"):
            return final | {"promptFeedback": {"blockReason": reason}}
        candidate = _candidate(parts) | {"finishReason": self.finish_word("SAFETY")}
        if searches := [block for block in self.blocks if block.kind == "hosted" and not _runs_code(block)]:
            pages = [page for block in searches for page in hosted.pages(block)]
            candidate["groundingMetadata"] = {
                "webSearchQueries": [hosted.argument(block, "query") for block in searches],
                "groundingChunks": [{"web": {"uri": page["url"], "title": page["title"]}} for page in pages],
            }
        return final | {"candidates": [candidate]}


def _candidate(parts: list[Json]) -> Json:
    return {"index": 0, "content": {"role": "model", "parts": parts} if parts else {"role": "model"}}


def _runs_code(block: Block) -> bool:
    return block.kind == "hosted" and hosted.family(block.name) == "code_execution"
