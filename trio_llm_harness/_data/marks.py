"""What happens between a reply's events, and where: pauses, noise and endings."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from .. import events as ev
from .common import Value


@runtime_checkable
class Holds(Protocol):
    """A gate, as far as this layer knows."""

    async def hold(self) -> None: ...


class Sleep(Value, frozen=True):
    seconds: float


class Hold(Value, frozen=True):
    gate: Holds


class Fail(Value, frozen=True):
    error: BaseException


class Eof(Value, frozen=True):
    pass


class Hang(Value, frozen=True):
    keepalive: float | None = None


class Noise(Value, frozen=True):
    """Something that happens to a stream's bytes, and is no event."""

    kind: Literal["ping", "comment", "empty_choices", "corrupt_event", "inside_event"]
    text: str = ""


Ending: TypeAlias = Fail | Eof | Hang
Action: TypeAlias = Sleep | Hold | Noise | Ending


class Mark(Value, frozen=True):
    """An action and its place: after `index` events, else after `after` deltas, else after all content."""

    action: Action
    after: int | None = None
    index: int | None = None


def delta_positions(events: Sequence[ev.Event]) -> list[int]:
    """For each `after=N`, from 0, how many events come before that place."""
    opening = 0
    while opening < len(events) and type(events[opening]) is ev.StepStart:
        opening += 1
    return [opening, *(index for index, event in enumerate(events, 1) if event.is_delta)]


def arrange(
    events: list[ev.Event], content_end: int, marks: Sequence[Mark], each: float
) -> list[list[ev.Event] | Action]:
    """Split events into runs, with the actions between them. Nothing follows an ending."""
    positions = delta_positions(events)
    placed: list[tuple[int, Action]] = []
    for mark in marks:
        index = content_end if mark.after is None else positions[mark.after]
        placed.append((index if mark.index is None else mark.index, mark.action))
    # At one place: pauses, then an ending, then the gap that leads to the next delta.
    placed.sort(key=lambda item: isinstance(item[1], Ending))
    if each:
        gap = Sleep(each)
        placed += [(position - 1, gap) for position in positions[2:]]
    placed.sort(key=lambda item: item[0])

    steps: list[list[ev.Event] | Action] = []
    done = 0
    for index, action in placed:
        if index > done:
            steps.append(events[done:index])
            done = index
        steps.append(action)
        if isinstance(action, Ending):
            return steps
    return [*steps, events[done:]] if done < len(events) else steps
