"""Assembles one streamed reply. It does no I/O, and can be turned into messages at any moment."""

from dataclasses import dataclass, field

from trio_llm_harness import (
    Message,
    Part,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
    errors,
    events,
)

from .history import error_result


@dataclass
class _Block:
    start: events.TextStart | events.ReasoningStart | events.ToolInputStart
    chunks: list[str] = field(default_factory=list)
    end: events.TextEnd | events.ReasoningEnd | None = None

    def part(self) -> Part:
        start, end = self.start, self.end
        text = "".join(self.chunks) if end is None or end.text is None else end.text
        if isinstance(start, events.ToolInputStart):
            return ToolCallPart(start.id, start.name, text, start.provider_executed)
        metadata = (end.provider_metadata if end else None) or start.provider_metadata
        if isinstance(start, events.TextStart):
            return TextPart(text, provider_metadata=metadata)
        signature = end.signature if isinstance(end, events.ReasoningEnd) else None
        return ReasoningPart(text, signature, provider_metadata=metadata)


class Draft:
    def __init__(self) -> None:
        self.finish: events.Finish | None = None
        self.results: dict[str, ToolResultPart] = {}
        """The results of local calls, by id."""
        self._content: list[_Block | Part] = []
        self._open: dict[str, int] = {}  # a block's id -> its place in _content
        self._call_ids: set[str] = set()

    @property
    def has_output(self) -> bool:
        return bool(self._content)

    def feed(self, event: events.Event) -> ToolCallPart | None:
        """Add an event, and return the call that it completes, if that is ours to answer."""
        match event:
            case events.TextStart() | events.ReasoningStart() | events.ToolInputStart():
                self._begin(event)
            case events.TextDelta() | events.ReasoningDelta() | events.ToolInputDelta():
                self._block(event.id, event.kind).chunks.append(event.text)
            case events.TextEnd() | events.ReasoningEnd():
                self._block(event.id, event.kind).end = event
                del self._open[event.id]
            case events.ToolCall(id, name, arguments, hosted, metadata):
                return self._complete(ToolCallPart(id, name, arguments, hosted, provider_metadata=metadata))
            case events.ToolInputError(id, name, raw):
                return self._complete(ToolCallPart(id, name, raw))
            case events.ToolResult(id, name, result):
                self._content.append(ToolResultPart(id, name, result, provider_executed=True))
            case events.ProviderError(message, "context_overflow"):
                raise errors.ContextOverflowError(message)
            case events.ProviderError(message):
                raise errors.LLMError(message)
            case events.Finish():
                self.finish = event
        return None

    def check_finished(self) -> None:
        if self.finish is None:
            raise errors.InvalidOutputError("the reply was cut short", classification="incomplete_stream")
        if self.finish.reason == "content_filter":
            raise errors.ContentPolicyError("the provider's content filter stopped the reply")

    def messages(self) -> list[Message]:
        """What has arrived, as a valid history: each call that has no result gets an error."""
        parts = [item.part() if isinstance(item, _Block) else item for item in self._content]
        parts = [part for part in parts if not isinstance(part, TextPart) or part.text]
        calls = [part for part in parts if isinstance(part, ToolCallPart)]
        answered = {part.id for part in parts if isinstance(part, ToolResultPart)}
        parts += [error_result(c, "no result") for c in calls if c.provider_executed and c.id not in answered]
        results = [
            self.results.get(call.id) or error_result(call, "interrupted")
            for call in calls
            if not call.provider_executed
        ]
        return [m for m in (Message("assistant", parts), Message("tool", results)) if m.content]

    def _begin(self, start: events.TextStart | events.ReasoningStart | events.ToolInputStart) -> None:
        second_text = isinstance(start, events.TextStart) and any(
            isinstance(self._block(id, start.kind).start, events.TextStart) for id in self._open
        )
        if second_text or start.id in self._open or start.id in self._call_ids:
            raise errors.InvalidOutputError(f"unexpected {start.kind} for {start.id!r}")
        self._open[start.id] = len(self._content)
        self._content.append(_Block(start))

    def _block(self, id: str, kind: str) -> _Block:
        if id not in self._open:
            raise errors.InvalidOutputError(f"{kind} for {id!r} before its start")
        block = self._content[self._open[id]]
        assert isinstance(block, _Block)
        return block

    def _complete(self, call: ToolCallPart) -> ToolCallPart | None:
        if call.id in self._call_ids:
            raise errors.InvalidOutputError(f"two calls in one reply have the id {call.id!r}")
        self._call_ids.add(call.id)
        if call.id in self._open:
            self._content[self._open.pop(call.id)] = call
        else:
            self._content.append(call)
        return None if call.provider_executed else call
