"""The events of a streamed reply.

A well-formed turn is `StepStart`, content blocks, `StepFinish`, `Finish`. Blocks are told apart by
`id`. `reply.events` takes these in any order, so malformed turns can be scripted too.
"""

from typing import Any, ClassVar, Literal

from msgspec.structs import force_setattr

from ._data.common import FinishReason, Result, Usage, Value, check_compaction
from ._data.values import ProviderMetadata

__all__ = [
    "Compaction",
    "Event",
    "Finish",
    "FinishReason",
    "ProviderError",
    "RawChunk",
    "ReasoningDelta",
    "ReasoningEnd",
    "ReasoningStart",
    "StepFinish",
    "StepStart",
    "TextDelta",
    "TextEnd",
    "TextStart",
    "ToolCall",
    "ToolError",
    "ToolInputDelta",
    "ToolInputEnd",
    "ToolInputError",
    "ToolInputStart",
    "ToolOutput",
    "ToolResult",
    "Usage",
]
__tracebackhide__ = True


class Event(Value, frozen=True):
    """The base of all events."""

    kind: ClassVar[str]
    """The event's name in snake case, such as `"text_delta"`."""
    is_delta: ClassVar[bool] = False
    """Whether `after=N` counts it."""


class StepStart(Event, frozen=True):
    """The turn has begun. It is not output."""

    kind = "step_start"
    index: int = 0


class TextStart(Event, frozen=True):
    """A text block opens. With `refusal`, its text is the model declining to answer."""

    kind = "text_start"
    id: str
    provider_metadata: ProviderMetadata | None = None
    refusal: bool = False


class TextDelta(Event, frozen=True):
    """More text for the block `id`."""

    kind = "text_delta"
    is_delta = True
    id: str
    text: str
    provider_metadata: ProviderMetadata | None = None


class TextEnd(Event, frozen=True):
    """A text block closes. `text`, if given, wins over the joined deltas."""

    kind = "text_end"
    id: str
    text: str | None = None
    provider_metadata: ProviderMetadata | None = None


class ReasoningStart(Event, frozen=True):
    """A reasoning block opens."""

    kind = "reasoning_start"
    id: str
    provider_metadata: ProviderMetadata | None = None


class ReasoningDelta(Event, frozen=True):
    """More reasoning for the block `id`."""

    kind = "reasoning_delta"
    is_delta = True
    id: str
    text: str
    provider_metadata: ProviderMetadata | None = None


class ReasoningEnd(Event, frozen=True):
    """A reasoning block closes. `signature` goes back to the model as `ReasoningPart.encrypted`."""

    kind = "reasoning_end"
    id: str
    text: str | None = None
    provider_metadata: ProviderMetadata | None = None
    signature: str | None = None


class ToolInputStart(Event, frozen=True):
    """The arguments of the call `id` begin."""

    kind = "tool_input_start"
    id: str
    name: str
    provider_executed: bool = False
    provider_metadata: ProviderMetadata | None = None


class ToolInputDelta(Event, frozen=True):
    """A fragment of a call's JSON. `input` may hold a tentative parse."""

    kind = "tool_input_delta"
    is_delta = True
    id: str
    name: str
    text: str
    input: Any = None


class ToolInputEnd(Event, frozen=True):
    """No more fragments follow for the call `id`."""

    kind = "tool_input_end"
    id: str
    name: str
    provider_metadata: ProviderMetadata | None = None


class ToolInputError(Event, frozen=True):
    """Arguments that do not parse. It takes the place of `ToolCall`."""

    kind = "tool_input_error"
    id: str
    name: str
    raw: str


class ToolCall(Event, frozen=True):
    """A whole call. It needs no input events before it."""

    kind = "tool_call"
    id: str
    name: str
    input: Any
    provider_executed: bool = False
    provider_metadata: ProviderMetadata | None = None


class ToolOutput(Value, frozen=True):
    """A tool's result, both as data and as content for the model."""

    structured: Any = None
    content: tuple[Any, ...] = ()


class ToolResult(Event, frozen=True):
    """The result of a call. A plain value for `result` goes through `Result.of`."""

    kind = "tool_result"
    id: str
    name: str
    result: Result
    output: ToolOutput | None = None
    provider_executed: bool = False
    provider_metadata: ProviderMetadata | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "result", Result.of(self.result))


class ToolError(Event, frozen=True):
    """A call that failed."""

    kind = "tool_error"
    id: str
    name: str
    message: str
    error: Any = None
    provider_metadata: ProviderMetadata | None = None


class Compaction(Event, frozen=True):
    """The provider's summary of the history. With neither field there is none: keep the history."""

    kind = "compaction"
    provider: str
    id: str | None = None
    encrypted: str | None = None
    text: str | None = None

    def __post_init__(self) -> None:
        check_compaction(self.encrypted, self.text)


class _Ending(Event, frozen=True):
    reason: FinishReason = FinishReason("stop")
    usage: Usage | None = None
    provider_metadata: ProviderMetadata | None = None

    def __post_init__(self) -> None:
        reason: Any = self.reason
        if type(reason) is not FinishReason:
            force_setattr(self, "reason", FinishReason(reason))


class StepFinish(_Ending, frozen=True):
    """A step is over. `reason` may be given as a word."""

    kind = "step_finish"
    index: int = 0


class Finish(_Ending, frozen=True):
    """The turn is complete. `reason` may be given as a word."""

    kind = "finish"


class ProviderError(Event, frozen=True):
    """A failure that the provider reports as an event. Like `Finish`, it ends the turn."""

    kind = "provider_error"
    message: str
    classification: Literal["context_overflow", "payload_too_large"] | None = None
    provider_metadata: ProviderMetadata | None = None


class RawChunk(Event, frozen=True):
    """One chunk of a `reply.http` body, as `Call.delivered` shows it."""

    kind = "raw_chunk"
    is_delta = True
    data: bytes
