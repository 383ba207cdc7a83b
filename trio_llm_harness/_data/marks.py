"""What happens between a reply's events, and where: pauses, noise and endings."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from .. import events as ev
from .common import Value
from .sources import Known, Manual, Recorded, Source, Streamed, Turn
from .values import check_count, plural

__tracebackhide__ = True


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


def check_after(source: Source, after: int | None) -> None:
    if after is not None:
        check_count("after", after)
        if not isinstance(source, Streamed | Manual) and after > (most := _deltas(source)):
            raise ValueError(f"after={after} is past the end: the reply has {plural(most, 'delta')}")


def content_end(source: Known, events: list[ev.Event]) -> int:
    """How many of the source's events come before the place `after=None`."""
    finished = isinstance(source, Turn) or (isinstance(source, Recorded) and source.finished)
    return len(events) - 2 if finished else len(events)


def joined_marks(turn: Turn, own: tuple[Mark, ...], later: tuple[Mark, ...]) -> tuple[Mark, ...]:
    """The marks of a turn and of the one joined to it, each still at its place in its own content."""
    if not own and not later:
        return ()
    seam, deltas = content_end(turn, turn.unroll(0)), _deltas(turn)
    marks = [Mark(m.action, index=seam) if m.after is m.index is None else m for m in own]
    for mark in later:
        if mark.index is not None:
            mark = Mark(mark.action, index=mark.index + seam - 1)
        elif mark.after is not None:
            mark = Mark(mark.action, mark.after + deltas) if mark.after else Mark(mark.action, index=seam)
        marks.append(mark)
    return tuple(marks)


def _deltas(source: Known) -> int:
    if isinstance(source, Turn):
        return sum(len(block.chunks) for block in source.blocks)
    return sum(event.is_delta for event in source.unroll(0))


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
