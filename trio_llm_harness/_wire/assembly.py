"""From a reply's events to blocks that open, grow and close.

Events come in any order, and may leave things out. A format says only how each step is written.
"""

from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable
from typing import Any, ClassVar

from .. import events as ev
from .._data.common import FinishReason, Result, Usage
from .._data.request import Request
from .._data.values import ProviderMetadata, brief
from ..errors import LLMError
from .blocks import Block, Kind
from .exchange import Unwritable, WireError
from .refusals import error_of
from .writing import NO_JSON_FORM, dumps


class Assembler(ABC):
    title: ClassVar[str]
    streams_calls: ClassVar[bool] = True
    """Whether a call's input goes out in fragments."""
    repeats_text: ClassVar[bool] = False
    """Whether the end of a block gives its whole text again."""

    serial = 0
    reason = FinishReason("stop")
    usage: Usage | None = None
    metadata: ProviderMetadata | None = None
    _started = False

    def __init__(self, request: Request) -> None:
        self.request = request
        self.blocks: list[Block] = []
        self._texts: dict[str, Block] = {}
        self._thoughts: dict[str, Block] = {}
        self._calls: dict[str, Block] = {}
        self._hosted: dict[str, Block] = {}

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

    def admit(self, block: Block) -> None:  # noqa: B027
        """Raise `WireError` for a block that the format has no place for."""

    def encode(self, event: ev.Event) -> bytes:
        try:
            if type(event) is ev.TextDelta and (block := self._texts.get(event.id)):
                block.chunks.append(event.text)
                return self.write_delta(block, event.text) if self.request.stream else b""
            if (step := _STEPS.get(type(event))) is None:
                raise self.cannot_carry(f"a {type(event).__name__} event", "Use it with llm.client.")
            return step(self, event) if self._started else self._start() + step(self, event)
        except NO_JSON_FORM as cause:
            raise Unwritable(event, cause) from None

    def cannot_carry(self, what: str, advice: str) -> WireError:
        return WireError(f"{self.title} cannot carry {what}. {advice}")

    def new_signature(self, block: Block) -> str:
        return b64encode(f"signature_{self.serial}_{block.index}".encode()).decode()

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
        kind: Kind = "text" if event.kind.startswith("text") else "reasoning"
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


_STEPS: dict[type[ev.Event], Callable[[Assembler, Any], bytes]] = {
    ev.StepStart: lambda self, event: b"",
    ev.TextStart: Assembler._on_prose_start,
    ev.TextDelta: Assembler._on_prose_delta,
    ev.TextEnd: Assembler._on_prose_end,
    ev.ReasoningStart: Assembler._on_prose_start,
    ev.ReasoningDelta: Assembler._on_prose_delta,
    ev.ReasoningEnd: Assembler._on_prose_end,
    ev.ToolInputStart: Assembler._on_input_start,
    ev.ToolInputDelta: Assembler._on_input_delta,
    ev.ToolInputEnd: Assembler._on_input_end,
    ev.ToolCall: Assembler._on_call,
    ev.ToolInputError: Assembler._on_call,
    ev.ToolResult: Assembler._on_result,
    ev.ToolError: Assembler._on_result,
    ev.Compaction: Assembler._on_compaction,
    ev.StepFinish: Assembler._on_step_finish,
    ev.Finish: Assembler._on_finish,
    ev.ProviderError: lambda self, event: self.write_error(error_of(event)),
}
