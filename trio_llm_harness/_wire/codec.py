"""The half of an exchange that all formats share.

Events come in any order, and may leave things out. `Codec` turns them into blocks that open, grow and
close, and a format says only how each of those steps, and the whole, is written.
"""

from abc import abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from .. import events as ev
from .._data.common import FinishReason, Result, Usage
from .._data.http import HttpResponse
from .._data.reply import Reply
from .._data.rules import RuleSet, Violation
from .._data.tape import Framing
from .._data.tokens import count_tokens
from .._data.values import ProviderMetadata, brief
from ..errors import LLMError, RateLimit
from .blocks import Block, Kind
from .exchange import Exchange, WireError
from .judging import Fault, Rule, first_violation
from .memory import Memory
from .prompt import Prompt
from .refusals import ErrorStyle, error_of
from .usage import Counts, plain_counts, scripted_counts
from .writing import JSON_TYPE, SSE_TYPE, dumps

_STOP, _CUT = FinishReason("stop"), FinishReason("length")
_NOT_JSON = (TypeError, UnicodeError)


class Codec(Exchange):
    title: ClassVar[str]
    rules: ClassVar[Mapping[str, Rule]]
    errors: ClassVar[ErrorStyle]
    finish_words: ClassVar[Mapping[str, str]]
    own_quirks: ClassVar[tuple[str, ...]]
    """The quirks that it can show, beside those that any stream can."""
    id_header: ClassVar[str] = "x-request-id"
    streams_calls: ClassVar[bool] = True
    """Whether a call's input goes out in fragments."""
    repeats_text: ClassVar[bool] = False
    """Whether the end of a block gives its whole text again."""

    serial = 0
    quirks: tuple[str, ...] = ()
    reason = _STOP
    usage: Usage | None = None
    metadata: ProviderMetadata | None = None
    _started = False

    def __init__(self, prompt: Prompt, memory: Memory) -> None:
        self.prompt = prompt
        self.request = prompt.request
        self.memory = memory

    @abstractmethod
    def faults(self) -> Iterable[Fault]:
        """Every rule that the request breaks, in force or not."""

    @abstractmethod
    def write_whole(self) -> object:
        """The body of an answer that is not streamed."""

    @abstractmethod
    def write_start(self) -> bytes: ...

    @abstractmethod
    def write_open(self, block: Block) -> bytes: ...

    @abstractmethod
    def write_delta(self, block: Block, text: str) -> bytes: ...

    @abstractmethod
    def write_close(self, block: Block) -> bytes: ...

    @abstractmethod
    def write_finish(self) -> bytes: ...

    @abstractmethod
    def write_error(self, error: LLMError) -> bytes: ...

    def write_result(self, block: Block) -> bytes:
        """The result of a hosted call."""
        return b""

    def write_empty(self) -> bytes:
        """A chunk with no choices."""
        raise NotImplementedError

    def adopt(self, issued: Any) -> None:
        """Remember what a recording has sent as if this had issued it. The format's decoder names it."""

    def resume(self, sent: bytes) -> None:
        """Get ready to write an error into a stream that a recording began."""

    @property
    def framing(self) -> Framing:
        return "sse" if self.request.stream else "whole"

    def limit_headers(self, levels: Mapping[str, RateLimit], now: float) -> dict[str, str]:
        return self.errors.limit_headers(levels, now)

    def admit(self, block: Block) -> None:
        """Raise `WireError` for a block that the format has no place for."""

    def violation(self, rules: RuleSet) -> Violation | None:
        return first_violation(self.faults(), self.rules, rules)

    def refuse(self, error: LLMError) -> HttpResponse:
        try:
            return self.errors.response(error, self._request_id())
        except _NOT_JSON as cause:
            raise _unwritable(brief(error), cause) from None

    def begin(self, serial: int, reply: Reply) -> None:
        self.serial = serial
        self.usage = getattr(reply.source, "usage", None)
        self.blocks: list[Block] = []
        self._texts: dict[str, Block] = {}
        self._thoughts: dict[str, Block] = {}
        self._calls: dict[str, Block] = {}
        self._hosted: dict[str, Block] = {}

    def whole(self, events: Sequence[ev.Event]) -> HttpResponse:
        self._started = True
        # Without a finish the body will be cut short, and like any cut output it may end inside a call.
        self.reason = _CUT
        for event in events:
            if type(event) is ev.ProviderError:
                return self.refuse(error_of(event))
            self.encode(event)
        try:
            return HttpResponse(200, (JSON_TYPE, self._request_id()), dumps(self.write_whole()))
        except _NOT_JSON as cause:
            raise _unwritable("the reply", cause) from None

    def head(self) -> HttpResponse:
        return HttpResponse(200, (SSE_TYPE, self._request_id()))

    def encode(self, event: ev.Event) -> bytes:
        try:
            if type(event) is ev.TextDelta and (block := self._texts.get(event.id)):
                block.chunks.append(event.text)
                return self.write_delta(block, event.text) if self.request.stream else b""
            if (step := _STEPS.get(type(event))) is None:
                raise self.cannot_carry(f"a {type(event).__name__} event", "Use it with llm.client.")
            return step(self, event) if self._started else self._start() + step(self, event)
        except _NOT_JSON as cause:
            raise _unwritable(brief(event), cause) from None

    def encode_error(self, error: LLMError) -> bytes:
        try:
            return self.write_error(error)
        except _NOT_JSON as cause:
            raise _unwritable(brief(error), cause) from None

    def ping(self) -> bytes:
        return b": ping\n\n"

    def cannot_carry(self, what: str, advice: str) -> WireError:
        return WireError(f"{self.title} cannot carry {what}. {advice}")

    def finish_word(self, refusal: str | None = None) -> str:
        """The provider's word for why the turn ended. `refusal` is its word for a turn that declines."""
        reason = self.reason
        if reason.raw is not None:
            return reason.raw
        if refusal and reason.normalized == "stop" and "refusal" in [b.kind for b in self.blocks]:
            return refusal
        if (word := self.finish_words.get(reason.normalized)) is None:
            raise self.cannot_carry(
                f"the finish reason {reason.normalized!r}",
                f"Give the word to send, as in finish=FinishReason({reason.normalized!r}, raw='...'), "
                "or end the reply with .then_fail(error).",
            )
        return word

    def counts(self) -> Counts:
        """The scripted usage, or else an estimate for the output so far."""
        if self.usage is not None:
            return scripted_counts(self.usage)
        output = reasoning = 0
        for block in self.blocks:
            output += (tokens := count_tokens(block.name + block.text))
            if block.kind == "reasoning":
                reasoning += tokens
        return plain_counts(self.prompt.tokens, output, reasoning or None)

    def new_signature(self, block: Block) -> str:
        return b64encode(f"signature_{self.serial}_{block.index}".encode()).decode()

    def _request_id(self) -> tuple[str, str]:
        return self.id_header, f"req_{self.serial}"

    def _start(self) -> bytes:
        self._started = True
        return self.write_start()

    def _open(self, block: Block, among: dict[str, Block]) -> bytes:
        self.admit(block)
        self.blocks.append(block)
        among[block.id] = block
        return self.write_open(block) if self.request.stream else b""

    def _add(self, block: Block, text: str) -> bytes:
        block.chunks.append(text)
        return self.write_delta(block, text) if self.request.stream else b""

    def _close(self, block: Block) -> bytes:
        if block.closed:
            return b""
        block.closed = True
        if block.kind == "reasoning" and block.signature is None:
            block.signature = self.new_signature(block)
        return self.write_close(block) if self.request.stream else b""

    def _settle(self, block: Block, text: str) -> bytes:
        """Make `text` the block's whole text, whatever its deltas were."""
        sent = block.text
        if text.startswith(sent):
            return self._add(block, text[len(sent) :]) if text != sent else b""
        if self.request.stream and not self.repeats_text:
            raise self.cannot_carry(
                f"a block that ends as {brief(text)} after its deltas said {brief(sent)}",
                "Make the two agree, or use llm.client.",
            )
        block.chunks = [text]
        return b""

    def _prose(self, event: Any) -> tuple[Block, bytes]:
        """The text or reasoning block of an event, opened now if it was not open."""
        kind: Kind = "text" if event.kind[0] == "t" else "reasoning"
        among = self._texts if kind == "text" else self._thoughts
        if block := among.get(event.id):
            return block, b""
        kind = "refusal" if getattr(event, "refusal", False) else kind
        block = Block(kind, event.id, len(self.blocks), "", event.provider_metadata)
        return block, self._open(block, among)

    def _on_prose_start(self, event: ev.TextStart | ev.ReasoningStart) -> bytes:
        (self._texts if type(event) is ev.TextStart else self._thoughts).pop(event.id, None)
        return self._prose(event)[1]

    def _on_prose_delta(self, event: ev.TextDelta | ev.ReasoningDelta) -> bytes:
        block, out = self._prose(event)
        return out + self._add(block, event.text)

    def _on_prose_end(self, event: ev.TextEnd | ev.ReasoningEnd) -> bytes:
        block, out = self._prose(event)
        if event.text is not None:
            out += self._settle(block, event.text)
        if type(event) is ev.ReasoningEnd:
            block.signature = event.signature
            del self._thoughts[event.id]
        else:
            del self._texts[event.id]
        block.metadata = event.provider_metadata or block.metadata
        return out + self._close(block)

    def _call(self, event: Any) -> tuple[Block, bytes]:
        if block := self._calls.get(event.id):
            return block, b""
        kind: Kind = "hosted" if getattr(event, "provider_executed", False) else "call"
        block = Block(kind, event.id, len(self.blocks), event.name, getattr(event, "provider_metadata", None))
        if kind == "hosted":
            self._hosted[block.id] = block
        return block, self._open(block, self._calls)

    def _on_input_start(self, event: ev.ToolInputStart) -> bytes:
        self._calls.pop(event.id, None)
        return self._call(event)[1]

    def _on_input_delta(self, event: ev.ToolInputDelta) -> bytes:
        block, out = self._call(event)
        return out + self._add(block, event.text)

    def _on_input_end(self, event: ev.ToolInputEnd) -> bytes:
        block, out = self._call(event)
        return out + self._close(block) if block.chunks and self.streams_calls else out

    def _on_call(self, event: ev.ToolCall | ev.ToolInputError) -> bytes:
        block, out = self._call(event)
        del self._calls[event.id]
        if isinstance(event, ev.ToolCall):
            block.metadata = event.provider_metadata or block.metadata
        if not block.chunks:
            whole = dumps(event.input).decode() if isinstance(event, ev.ToolCall) else event.raw
            out += self._add(block, whole)
        return out + self._close(block)

    def _on_result(self, event: ev.ToolResult | ev.ToolError) -> bytes:
        if (block := self._hosted.pop(event.id, None)) is None:
            raise self.cannot_carry(
                f"a result for {event.id!r}, which is not a hosted call of this reply",
                "The caller runs its own tools. For one that the provider runs, use reply.hosted_call().",
            )
        out = self._close(block)
        block.result = event.result if isinstance(event, ev.ToolResult) else Result("error", event.message)
        return out + self.write_result(block) if self.request.stream else b""

    def _on_compaction(self, event: ev.Compaction) -> bytes:
        block = Block("compaction", event.id or "", len(self.blocks), signature=event.encrypted)
        out = self._open(block, {})
        if event.text is not None:
            out += self._add(block, event.text)
        return out + self._close(block)

    def _on_step_finish(self, event: ev.StepFinish | ev.Finish) -> bytes:
        self.reason = event.reason
        self.usage = event.usage or self.usage
        self.metadata = event.provider_metadata or self.metadata
        return b""

    def _on_finish(self, event: ev.Finish) -> bytes:
        self._on_step_finish(event)
        out = b"".join([self._close(block) for block in self.blocks if not block.closed])
        return out + self.write_finish() if self.request.stream else b""


def _unwritable(what: str, cause: Exception) -> WireError:
    return WireError(f"{what} cannot be written as JSON: {cause}")


_STEPS: dict[type[ev.Event], Callable[[Codec, Any], bytes]] = {
    ev.StepStart: lambda codec, event: b"",
    ev.TextStart: Codec._on_prose_start,
    ev.TextDelta: Codec._on_prose_delta,
    ev.TextEnd: Codec._on_prose_end,
    ev.ReasoningStart: Codec._on_prose_start,
    ev.ReasoningDelta: Codec._on_prose_delta,
    ev.ReasoningEnd: Codec._on_prose_end,
    ev.ToolInputStart: Codec._on_input_start,
    ev.ToolInputDelta: Codec._on_input_delta,
    ev.ToolInputEnd: Codec._on_input_end,
    ev.ToolCall: Codec._on_call,
    ev.ToolInputError: Codec._on_call,
    ev.ToolResult: Codec._on_result,
    ev.ToolError: Codec._on_result,
    ev.Compaction: Codec._on_compaction,
    ev.StepFinish: Codec._on_step_finish,
    ev.Finish: Codec._on_finish,
    ev.ProviderError: lambda codec, event: codec.write_error(error_of(event)),
}
