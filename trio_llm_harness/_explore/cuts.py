"""The places where `break_anywhere` cuts a reply."""

from msgspec.structs import replace

from .. import events as ev
from .._core.ledger import headline
from .._data.marks import Ending, Eof, Fail, Mark, delta_positions
from .._data.reply import Reply, steps_of
from .._data.sources import Listed, Turn
from .._data.values import brief

_BLOCK_ENDS = (ev.TextEnd, ev.ReasoningEnd, ev.ToolCall, ev.ToolInputError, ev.ToolResult, ev.Compaction)
_TURN_ENDS = (ev.Finish, ev.ProviderError)


class Cuts:
    """Option 0 is the whole reply; the others go through each place with each ending."""

    def __init__(self, reply: Reply) -> None:
        assert isinstance(reply.source, Turn | Listed)
        self._reply = reply
        self._events = events = [
            e for run in steps_of(reply, reply.source, 0) if type(run) is list for e in run
        ]
        # A consumer may stop reading at the end of the turn, and never see what comes after it.
        end = next(
            (index for index, event in enumerate(events) if isinstance(event, _TURN_ENDS)), len(events)
        )
        places = [
            n for n, event in enumerate(events[:end], 1) if event.is_delta or type(event) in _BLOCK_ENDS
        ]
        self._cuts = [
            (place, ending)
            for place in places or delta_positions(events)
            for ending in reply.breaks
            if place < len(events) or ending != (reply.ending or Eof())  # that is how it ends anyway
        ]
        self.count = 1 + len(self._cuts)

    def play(self, option: int) -> Reply:
        if not option:
            return replace(self._reply, breaks=())
        place, ending = self._cuts[option - 1]
        pauses = [mark for mark in self._reply.marks if not isinstance(mark.action, Ending)]
        return replace(self._reply, breaks=(), marks=(*pauses, Mark(ending, index=place)))

    def describe(self, option: int) -> str:
        place, ending = self._cuts[option - 1]
        how = headline(ending.error) if isinstance(ending, Fail) else "a clean end with no finish"
        return f"cut {self._describe_place(place)}, by {how}"

    def _describe_place(self, place: int) -> str:
        event = self._events[place - 1] if place else None
        if event is None or type(event) is ev.StepStart:
            return "before any content"
        if event.is_delta:
            positions = delta_positions(self._events)
            content = event.data if isinstance(event, ev.RawChunk) else getattr(event, "text", "")
            return f"after delta {positions.index(place, 1)} of {len(positions) - 1} ({brief(content)})"
        name = getattr(event, "name", None)
        if name is not None:
            return f"after the whole {event.kind.replace('_', ' ')} {name!r}"
        return f"after a whole {event.kind.removesuffix('_end')} block"
