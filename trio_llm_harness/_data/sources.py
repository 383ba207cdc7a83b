"""Where a reply's events come from.

A source that is known in advance can `unroll` into events. `serial` numbers the play, and goes into
every id, so that one reply can be played many times.
"""

from base64 import b64encode
from collections.abc import AsyncIterable, Callable
from itertools import repeat, zip_longest
from typing import TypeAlias

import msgspec

from .. import events as ev
from .common import FinishReason, Result, Usage, Value
from .request import Request
from .tape import Tape
from .values import ProviderMetadata, snapshot

_STEP_START = ev.StepStart()
_STOP, _TOOL_CALLS = FinishReason("stop"), FinishReason("tool_calls")
_PLAIN_STOP = (ev.StepFinish(_STOP), ev.Finish(_STOP))


class TextBlock(Value, frozen=True):
    chunks: tuple[str, ...]
    metadata: ProviderMetadata | None = None
    refusal: bool = False

    def unroll(self, suffix: str) -> list[ev.Event]:
        id, metadata = "text_" + suffix, self.metadata and snapshot(self.metadata)
        return [
            ev.TextStart(id, metadata, self.refusal),
            *map(ev.TextDelta, repeat(id), self.chunks),
            ev.TextEnd(id, None, metadata),
        ]


class ReasoningBlock(Value, frozen=True):
    chunks: tuple[str, ...]
    metadata: ProviderMetadata | None = None
    signature: str | None = None

    def unroll(self, suffix: str) -> list[ev.Event]:
        id, metadata = "reasoning_" + suffix, snapshot(self.metadata)
        # Gemini's client insists on base64.
        signature = b64encode(id.encode()).decode() if self.signature is None else self.signature
        return [
            ev.ReasoningStart(id, metadata),
            *map(ev.ReasoningDelta, repeat(id), self.chunks),
            ev.ReasoningEnd(id, None, metadata, signature),
        ]


class CallBlock(Value, frozen=True):
    chunks: tuple[str, ...]
    metadata: ProviderMetadata | None
    name: str
    id: str | None
    hosted: bool = False
    result: Result | None = None

    def unroll(self, suffix: str) -> list[ev.Event]:
        id, name, raw = "call_" + suffix if self.id is None else self.id, self.name, "".join(self.chunks)
        events: list[ev.Event] = [
            ev.ToolInputStart(id, name, self.hosted),
            *map(ev.ToolInputDelta, repeat(id), repeat(name), self.chunks),
            ev.ToolInputEnd(id, name),
        ]
        try:
            arguments = msgspec.json.decode(raw or "{}")
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return [*events, ev.ToolInputError(id, name, raw)]
        events.append(ev.ToolCall(id, name, arguments, self.hosted, snapshot(self.metadata)))
        if self.result is not None:
            events.append(ev.ToolResult(id, name, Result(self.result.type, self.result.value), None, True))
        return events


Block: TypeAlias = TextBlock | ReasoningBlock | CallBlock


def is_own_call(block: Block) -> bool:
    """Whether it is a call that the caller has to answer."""
    return type(block) is CallBlock and not block.hosted


class Turn(Value, frozen=True):
    """Well-formed content between a step start and the two finish events."""

    blocks: tuple[Block, ...]
    usage: Usage | None = None
    finish: FinishReason | None = None
    metadata: ProviderMetadata | None = None
    interleaved: bool = False
    """Whether the fragments of its tool calls take turns."""

    def unroll(self, serial: int) -> list[ev.Event]:
        events: list[ev.Event] = [_STEP_START]
        reason = _STOP
        for index, block in enumerate(self.blocks):
            events += block.unroll(f"{serial}_{index}")
            if is_own_call(block):
                reason = _TOOL_CALLS
        if self.interleaved:
            events = self._interleave(serial)
        reason = self.finish or reason
        if reason is _STOP and self.usage is None and self.metadata is None:
            events += _PLAIN_STOP
        else:
            metadata = snapshot(self.metadata)
            events += ev.StepFinish(reason, self.usage, metadata), ev.Finish(reason, self.usage, metadata)
        return events

    def _interleave(self, serial: int) -> list[ev.Event]:
        """The calls all open where the first of them stands."""
        before: list[ev.Event] = [_STEP_START]
        calls: list[list[ev.Event]] = []
        after: list[ev.Event] = []
        for index, block in enumerate(self.blocks):
            events = block.unroll(f"{serial}_{index}")
            if is_own_call(block):
                calls.append(events)
            else:
                (after if calls else before).extend(events)
        mixed = [event for row in zip_longest(*[call[:-2] for call in calls]) for event in row if event]
        return [*before, *mixed, *[event for call in calls for event in call[-2:]], *after]


class Listed(Value, frozen=True):
    """Exactly these events, in whatever order."""

    events: tuple[ev.Event, ...]

    def unroll(self, serial: int) -> list[ev.Event]:
        # A consumer may change a call's input, so each play gets its own.
        return [
            msgspec.structs.replace(event, input=snapshot(event.input))
            if type(event) is ev.ToolCall
            else event
            for event in self.events
        ]


class Http(Listed, frozen=True):
    """Exactly this response. Its events are `RawChunk`s."""

    status: int
    headers: tuple[tuple[str, str], ...]


class Recorded(Listed, frozen=True):
    """What a provider once sent: the events, and for its own wire the bytes."""

    tape: Tape
    unnamed: frozenset[str] = frozenset()
    """Stand-ins for the ids of calls that came with none. Each play gets its own."""

    @property
    def finished(self) -> bool:
        return type(self.events[-1]) is ev.Finish

    def unroll(self, serial: int) -> list[ev.Event]:
        events = super().unroll(serial)
        for index, event in enumerate(events if self.unnamed else ()):
            if (id := getattr(event, "id", "")) in self.unnamed:
                events[index] = msgspec.structs.replace(event, id=f"call_{serial}_{id.rpartition('_')[2]}")
        return events


class Silent(Value, frozen=True):
    """No response begins, not even its headers."""

    tape: Tape | None = None
    """The bytes of the error, if it is a recorded one."""

    def unroll(self, serial: int) -> list[ev.Event]:
        return []


class Streamed(Value, frozen=True):
    """Events that a function makes while the caller reads."""

    function: Callable[[Request], AsyncIterable[ev.Event]]


class Manual(Value, frozen=True):
    """Events that the test sends while the caller reads."""


Known: TypeAlias = Turn | Listed | Silent
Source: TypeAlias = Known | Streamed | Manual
