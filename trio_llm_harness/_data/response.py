"""A turn's events, folded into one answer."""

from collections.abc import Sequence

from .. import events as ev
from .common import FinishReason, Usage, Value
from .parts import CompactionPart, Part, ReasoningPart, TextPart, ToolCallPart, ToolResultPart, text_of
from .request import Message
from .values import brief


class Response(Value, frozen=True):
    """What `generate` returns. `Response(events)` folds any events, those of a partial turn too."""

    events: Sequence[ev.Event]

    @property
    def message(self) -> Message:
        """The turn as an assistant message, ready to add to a history."""
        return Message("assistant", fold(self.events))

    @property
    def text(self) -> str:
        """All text blocks, joined."""
        chunks, block = [], None
        for event in self.events:
            if type(event) is ev.TextDelta and (block is None or event.id == block):
                chunks.append(event.text)
                block = event.id
            elif type(event) is ev.TextDelta or (type(event) is ev.TextEnd and event.text is not None):
                return text_of(fold(self.events))  # more than one block's deltas in order
        return "".join(chunks)

    @property
    def reasoning(self) -> str:
        """All reasoning blocks, joined."""
        return "".join(part.text for part in fold(self.events) if type(part) is ReasoningPart)

    @property
    def tool_calls(self) -> list[ev.ToolCall]:
        """The whole calls. Those whose input did not parse are `ToolInputError`s in `events`."""
        return [event for event in self.events if type(event) is ev.ToolCall]

    @property
    def finish_reason(self) -> FinishReason | None:
        """Why the turn ended: `"error"` after a `ProviderError`, `None` if it has not ended."""
        for event in reversed(self.events):
            if type(event) is ev.Finish:
                return event.reason
            if type(event) is ev.ProviderError:
                return FinishReason("error")
        return None

    @property
    def usage(self) -> Usage | None:
        """The last usage that was reported."""
        for event in reversed(self.events):
            if isinstance(event, ev.Finish | ev.StepFinish) and event.usage is not None:
                return event.usage
        return None


class _Block:
    """A text or reasoning block while it is being assembled."""

    __slots__ = ("chunks", "is_text", "metadata", "signature")

    def __init__(self, is_text: bool) -> None:
        self.is_text = is_text
        self.chunks: list[str] = []
        self.metadata: dict[str, dict[str, object]] | None = None
        self.signature: str | None = None

    def part(self) -> Part:
        text = "".join(self.chunks)
        if self.is_text:
            return TextPart(text, provider_metadata=self.metadata)
        return ReasoningPart(text, self.signature, provider_metadata=self.metadata)


_TEXT = (ev.TextDelta, ev.TextStart, ev.TextEnd)
_BLOCK_EVENTS = (*_TEXT, ev.ReasoningDelta, ev.ReasoningStart, ev.ReasoningEnd)


def fold(events: Sequence[ev.Event]) -> tuple[Part, ...]:
    """Assemble blocks by id, in the order they began. A delta needs no start."""
    found: list[Part | _Block] = []
    unfinished: dict[tuple[bool, str], _Block] = {}
    for event in events:
        if isinstance(event, _BLOCK_EVENTS):
            key = (isinstance(event, _TEXT), event.id)
            if (block := unfinished.get(key)) is None:
                found.append(block := unfinished.setdefault(key, _Block(key[0])))
            block.metadata = event.provider_metadata or block.metadata
            if isinstance(event, (ev.TextDelta, ev.ReasoningDelta)):
                block.chunks.append(event.text)
            elif isinstance(event, (ev.TextEnd, ev.ReasoningEnd)):
                if event.text is not None:
                    block.chunks = [event.text]
                block.signature = getattr(event, "signature", None)
                del unfinished[key]
        elif type(event) in _WHOLE_PARTS:
            found.append(_whole_part(event))
    return tuple([item.part() if isinstance(item, _Block) else item for item in found])


_WHOLE_PARTS = {ev.ToolCall, ev.ToolInputError, ev.ToolResult, ev.Compaction}


def _whole_part(event: ev.Event) -> Part:
    if isinstance(event, ev.ToolCall):
        hosted, metadata = event.provider_executed, event.provider_metadata
        return ToolCallPart(event.id, event.name, event.input, hosted, provider_metadata=metadata)
    if isinstance(event, ev.ToolResult):
        hosted, metadata = event.provider_executed, event.provider_metadata
        return ToolResultPart(event.id, event.name, event.result, hosted, provider_metadata=metadata)
    if isinstance(event, ev.ToolInputError):
        return ToolCallPart(event.id, event.name, event.raw)
    assert isinstance(event, ev.Compaction)
    return CompactionPart(event.provider, event.id, event.encrypted, event.text)


def describe_events(events: Sequence[ev.Event]) -> str:
    """The content of some events on one line, such as `text 'Hi', call search({'q': 'x'})`."""
    shown = []
    for part in fold(events)[:6]:
        if isinstance(part, TextPart | ReasoningPart):
            shown.append(f"{part.kind} {brief(part.text)}")
        elif isinstance(part, ToolCallPart):
            shown.append(f"call {part.name}({brief(part.input)})")
    names = {event.id: event.name for event in events if type(event) is ev.ToolInputStart}
    for event in events:
        if isinstance(event, ev.ToolCall | ev.ToolInputError):
            names.pop(event.id, None)
        elif isinstance(event, ev.ProviderError):
            shown.append(f"error event {brief(event.message)}")
    shown += [f"part of a call to {name}" for name in list(names.values())[:6]]
    if size := sum(len(event.data) for event in events if type(event) is ev.RawChunk):
        shown.append(f"{size:,} raw bytes")
    return ", ".join(shown) or "no content"
