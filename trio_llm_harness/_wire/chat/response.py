"""Writing a chat completion."""

from ..._data.http import HttpRequest
from ...errors import LLMError
from ...events import Event
from ..blocks import Block
from ..codec import Codec
from ..judging import Fault
from ..memory import Memory
from ..reading import Json, read_body
from ..routes import Route
from ..writing import CREATED, data_event, dumps
from .request import read_request
from .rules import RULES, find_faults
from .tables import ERRORS, FIELDS, FINISH, USAGE

_CHUNK = b'data: {"id":"chatcmpl-%d","object":"chat.completion.chunk","created":%d,"model":%b,'
_UNFILTERED = b'{"prompt_index":0,"content_filter_results":{}}'
_CHOICE = b'"choices":[{"index":%d,"delta":'
_END = b',"finish_reason":null}]}\n\n'
_END_OF_PROSE = b"}" + _END


class ChatCodec(Codec):
    format = "openai-chat"
    title = "Chat Completions"
    rules = RULES
    errors = ERRORS
    finish_words = FINISH
    usage_names = USAGE
    read_request = staticmethod(read_request)
    own_quirks = (
        "reuse_tool_index",
        "omit_call_ids",
        "omit_usage",
        "early_usage",
        "empty_choices",
        "comment",
    )

    _call_count = 0

    @classmethod
    def receive(cls, http: HttpRequest, route: Route, memory: Memory) -> Codec:
        prompt = read_request(read_body(http.body), route, memory)
        return (cls if prompt.request.options.get("n", 1) == 1 else _SeveralChoices)(prompt, route, memory)

    def faults(self) -> list[Fault]:
        return find_faults(self.prompt)

    def admit(self, block: Block) -> None:
        if block.kind in ("hosted", "compaction"):
            what = f"the hosted call {block.name!r}" if block.kind == "hosted" else "a compaction"
            raise self.cannot_carry(what, "Leave it out, or use the Responses API.")
        if block.kind == "call" and self._older and any(other.kind == "call" for other in self.blocks):
            raise self.cannot_carry("two calls in answer to 'functions'", "Script one, or offer 'tools'.")

    def finish_word(self, refusal: str | None = None) -> str:
        word = super().finish_word(refusal)
        return "function_call" if word == "tool_calls" and self._older else word

    def write_whole(self) -> Json:
        message: Json = {"role": "assistant", "content": None, "refusal": None}
        for block in self.blocks:
            if block.kind == "call" and self._older:
                message["function_call"] = {"name": block.name, "arguments": block.text}
            elif block.kind == "call":
                message.setdefault("tool_calls", []).append(self._tool_call(block, block.text))
            else:
                field = FIELDS[block.kind]
                message[field] = (message.get(field) or "") + block.text
        if all(block.kind == "reasoning" for block in self.blocks):
            message["content"] = ""
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": self.finish_word()}
        whole = {
            "id": f"chatcmpl-{self.serial}",
            "object": "chat.completion",
            "created": CREATED,
            "model": self.request.model,
            "choices": [choice],
        }
        return whole if "omit_usage" in self.quirks else whole | {"usage": self.usage_object()}

    def write_start(self) -> bytes:
        self._delta = self._envelope() + _CHOICE % 0
        return self._delta + b'{"role":"assistant","content":""}' + _END

    def write_open(self, block: Block) -> bytes:
        if block.kind != "call":
            block.prefix = b'%b{"%b":' % (self._delta, FIELDS[block.kind].encode())
            return b""
        if self._older:
            block.prefix = self._delta + b'{"function_call":{"arguments":'
            return self._delta + dumps({"function_call": {"name": block.name, "arguments": ""}}) + _END
        index = 0 if "reuse_tool_index" in self.quirks else self._call_count
        self._call_count += 1
        block.prefix = b'%b{"tool_calls":[{"index":%d,"function":{"arguments":' % (self._delta, index)
        return self._delta + dumps({"tool_calls": [{"index": index, **self._tool_call(block, "")}]}) + _END

    def write_delta(self, block: Block, text: str) -> bytes:
        if block.kind != "call":
            return block.prefix + dumps(text) + _END_OF_PROSE
        return block.prefix + dumps(text) + (b"}}" if self._older else b"}}]}") + _END

    def write_close(self, block: Block) -> bytes:
        return b""

    def write_finish(self) -> bytes:
        out = b'%b{},"finish_reason":%b}]}\n\n' % (self._delta, dumps(self.finish_word()))
        wishes = self.request.options.get("stream_options")
        if "early_usage" in self.quirks:
            usage = dumps(self.usage_object())
            out = b'%b{},"finish_reason":null}],"usage":%b}\n\n%b' % (self._delta, usage, out)
        elif isinstance(wishes, dict) and wishes.get("include_usage") and "omit_usage" not in self.quirks:
            out += b'%b"choices":[],"usage":%b}\n\n' % (self._envelope(), dumps(self.usage_object()))
        return out + b"data: [DONE]\n\n"

    def write_empty(self) -> bytes:
        return self._envelope() + b'"choices":[],"prompt_filter_results":[%b]}\n\n' % _UNFILTERED

    def write_error(self, error: LLMError) -> bytes:
        return data_event(ERRORS.payload(error))

    @property
    def _older(self) -> bool:
        """Whether the request offers `functions`, which are called in a form of their own."""
        return "functions" in self.request.options

    def _envelope(self) -> bytes:
        return _CHUNK % (self.serial, CREATED, dumps(self.request.model))

    def _tool_call(self, block: Block, arguments: str) -> Json:
        id = "" if "omit_call_ids" in self.quirks else block.id
        # The SDK's type for a chunk knows only functions.
        if not self.request.stream and (tool := self.offered(block)) and tool.freeform:
            return {"id": id, "type": "custom", "custom": {"name": block.name, "input": arguments}}
        return {"id": id, "type": "function", "function": {"name": block.name, "arguments": arguments}}


class _SeveralChoices(ChatCodec):
    """For a request with `n`. Every choice is the one scripted reply."""

    def write_whole(self) -> Json:
        whole = super().write_whole()
        whole["choices"] = [whole["choices"][0] | {"index": n} for n in range(self.request.options["n"])]
        return whole

    def encode(self, event: Event) -> bytes:
        return b"".join(
            chunk.replace(_CHOICE % 0, _CHOICE % n) + b"\n\n"
            for chunk in super().encode(event).split(b"\n\n")[:-1]
            for n in range(self.request.options["n"] if _CHOICE % 0 in chunk else 1)
        )
