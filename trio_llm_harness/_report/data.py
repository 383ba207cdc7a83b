"""What the page shows of one test: plain data, which outlives the harness and crosses processes."""

from typing import Literal

from msgspec import Struct

Status = Literal["failed", "note", "passed", "skipped"]
"""In the order of the page."""


class Step(Struct, array_like=True):
    """One entry of the timeline."""

    time: float
    lane: int
    mark: str
    """Its symbol in the legend."""
    text: str


class Span(Struct, array_like=True):
    """A bar between two steps. With no `end` it was still open when the test ended."""

    kind: str
    start: int
    end: int | None = None


class Block(Struct, frozen=True, array_like=True):
    """A message, or anything else that a lane shows when it is opened."""

    heading: str
    text: str


class Lane(Struct, omit_defaults=True):
    label: str
    kind: str
    spans: list[Span] = []
    blocks: list[int] = []
    """Places in the picture's `blocks`."""


class Picture(Struct, omit_defaults=True):
    """One test or check, ready for `write_page`."""

    name: str
    status: Status
    message: str = ""
    steps: list[Step] = []
    lanes: list[Lane] = []
    blocks: list[Block] = []
    """Each distinct one once, since every request repeats the history of the one before."""
    left_out: str = ""
