"""Writing a message."""

from collections.abc import Iterable

from ...errors import LLMError
from .. import hosted
from ..blocks import Block, hint
from ..codec import Codec
from ..judging import Fault
from ..reading import Json
from ..writing import dumps, named_event
from .request import continued_id, read_request
from .results import result_block
from .rules import RULES, find_faults
from .tables import ERRORS, FINISH, SERVER_TOOLS, USAGE

_TEXT, _INPUT = (b"text_delta", b"text"), (b"input_json_delta", b"partial_json")
_DELTAS = {
    "text": _TEXT,
    "refusal": _TEXT,
    "reasoning": (b"thinking_delta", b"thinking"),
    "call": _INPUT,
    "hosted": _INPUT,
    "compaction": (b"compaction_delta", b"content"),
}
_DELTA = (
    b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":{"type":"%b","%b":'
)
_BLOCK_STOP = b'event: content_block_stop\ndata: {"type":"content_block_stop","index":%d}\n\n'
_STOP = named_event({"type": "message_stop"})
_PING = named_event({"type": "ping"})


class AnthropicCodec(Codec):
    format = "anthropic"
    title = "Anthropic's Messages API"
    rules = RULES
    errors = ERRORS
    finish_words = FINISH
    usage_names = USAGE
    read_request = staticmethod(read_request)
    own_quirks = ("comment",)
    id_header = "request-id"

    _positions = 0

    def faults(self) -> Iterable[Fault]:
        faults = find_faults(self.prompt, self.memory.issued["thinking"])
        if (id := continued_id(dict(self.request.options))) and id not in self.memory.issued["threads"]:
            return (fault for fault in faults if fault.rule != "tool-result-without-call")
        return faults

    def ping(self) -> bytes:
        return _PING

    def adopt(self, issued: tuple[str, str]) -> None:
        signature, text = issued
        self.memory.issued["thinking"].setdefault(signature, set()).add(text)

    def admit(self, block: Block) -> None:
        known = block.kind != "hosted" or hosted.family(block.name) in SERVER_TOOLS
        if not known and not self.request.options.get("mcp_servers"):
            raise self.cannot_carry(
                f"the hosted call {block.name!r} unless the request has mcp_servers",
                f"The tools that it runs are {', '.join(SERVER_TOOLS)}.",
            )

    def write_whole(self) -> Json:
        return self._message(self._hold(self._content())) | self._stop()

    def _hold(self, content: list[Json]) -> list[Json]:
        if self.request.options.get("thread"):
            self.memory.issued["threads"][f"msg_{self.serial}"] = (self.prompt, content)
        return content

    def _content(self) -> list[Json]:
        content = []
        for block in self.blocks:
            content.append(self._block(block, whole=True))
            if block.kind == "reasoning":
                self._remember(block)
            elif block.result is not None:
                content.append(result_block(block, self._call_id(block)))
        return content

    def write_start(self) -> bytes:
        message = self._message([])
        message["usage"].pop("output_tokens_details", None)
        message["usage"]["output_tokens"] = min(1, message["usage"]["output_tokens"])
        return named_event({"type": "message_start", "message": message})

    def write_open(self, block: Block) -> bytes:
        block.position = self._positions
        block.prefix = _DELTA % (block.position, *_DELTAS[block.kind])
        return self._block_start(self._block(block, whole=False))

    def write_delta(self, block: Block, text: str) -> bytes:
        return block.prefix + dumps(text) + b"}}\n\n"

    def write_close(self, block: Block) -> bytes:
        out = b""
        if block.kind == "reasoning" and block.signature and not _redacted(block):
            self._remember(block)
            prefix = _DELTA % (block.position, b"signature_delta", b"signature")
            out = prefix + dumps(block.signature) + b"}}\n\n"
        return out + _BLOCK_STOP % block.position

    def write_result(self, block: Block) -> bytes:
        stop = _BLOCK_STOP % self._positions
        return self._block_start(result_block(block, self._call_id(block))) + stop

    def write_finish(self) -> bytes:
        if self.request.options.get("thread"):
            self._hold(self._content())
        return named_event({"type": "message_delta", "delta": self._stop(), "usage": self._usage()}) + _STOP

    def write_error(self, error: LLMError) -> bytes:
        return b"event: error\ndata: %b\n\n" % dumps(ERRORS.payload(error))

    def _block_start(self, content: Json) -> bytes:
        self._positions += 1
        return named_event(
            {"type": "content_block_start", "index": self._positions - 1, "content_block": content}
        )

    def _block(self, block: Block, *, whole: bool) -> Json:
        """The block in full, or as it opens."""
        if block.kind in ("text", "refusal"):
            return {"type": "text", "text": block.text}
        if block.kind == "reasoning":
            if data := _redacted(block):
                return {"type": "redacted_thinking", "data": data}
            return {"type": "thinking", "thinking": block.text, "signature": block.signature or ""}
        if block.kind == "compaction":
            return {"type": "compaction", "content": block.text or None, "encrypted_content": block.signature}
        call = {"id": self._call_id(block), "name": block.name, "input": self._input(block) if whole else {}}
        if block.kind == "call":
            return {"type": "tool_use", **call}
        if (name := hosted.family(block.name)) in SERVER_TOOLS:
            return {"type": "server_tool_use", **call, "name": name}
        return {"type": "mcp_tool_use", **call, "server_name": "hosted"}

    def _call_id(self, block: Block) -> str:
        """LiteLLM tells a server tool by the start of its id. An id that the script chose is kept."""
        by_server = block.kind == "hosted" and hosted.family(block.name) in SERVER_TOOLS
        if by_server and block.id == f"call_{self.serial}_{block.index}":
            return f"srvtoolu_{self.serial}_{block.index}"
        return block.id

    def _input(self, block: Block) -> Json:
        if (input := block.input) is None and self.reason != "length" and not self.request.stream:
            raise self.cannot_carry(
                f"the input {block.text!r} without streaming, since it is not a JSON object",
                "Stream the request, or script finish='length', which gives the call an empty input.",
            )
        return input or {}

    def _remember(self, block: Block) -> None:
        if block.signature and not _redacted(block):
            self.adopt((block.signature, block.text))

    def _usage(self) -> Json:
        usage = self.usage_object()
        if used := [hosted.family(block.name) for block in self.blocks if block.kind == "hosted"]:
            usage["server_tool_use"] = {
                f"{name}_requests": used.count(name) for name in ("web_search", "web_fetch")
            }
        return usage

    def _stop(self) -> Json:
        if (sequence := hint(self.metadata, "anthropic", "stop_sequence")) is not None:
            return {"stop_reason": "stop_sequence", "stop_sequence": sequence}
        return {"stop_reason": self.finish_word("refusal"), "stop_sequence": None}

    def _message(self, content: list[Json]) -> Json:
        return {
            "id": f"msg_{self.serial}",
            "type": "message",
            "role": "assistant",
            "model": self.request.model,
            "content": content,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": self._usage(),
        }


def _redacted(block: Block) -> object:
    return hint(block.metadata, "anthropic", "redacted_data")
