"""Reads a timeline as lanes, marks and bars. Where they go on the screen is up to `page.js`."""

from typing import get_args

from .._core.call import Call
from .._core.job import Job
from .._core.ledger import headline
from .._core.stub import StubCall
from .._core.timeline import Entry, Timeline
from .._data.response import Response
from .._data.secrets import Secrets
from .._data.values import check_choice
from ..events import RawChunk
from .data import Lane, Picture, Span, Status, Step
from .details import Details, printable

FIRST_ENTRIES = 100
LAST_ENTRIES = 300
MOST_LINE = 500
MOST_MESSAGE = 20_000

_MARKS = {
    "arrived": "start",
    "started": "start",
    "completed": "done",
    "finished": "done",
    "abandoned": "left",
    "cancelled": "left",
    "explored": "note",
}
_WAITS = ("held", "paused", "hung")
_ENDS = ("done", "failed", "cut", "left")


def picture(name: str, status: Status, timeline: Timeline | None, message: str = "") -> Picture:
    """What the page will show of one test. Its size is bounded, and it keeps nothing of the harness."""
    check_choice("a picture's status", status, get_args(Status))
    hide = timeline._hide_keys if timeline else Secrets().hide
    name, message = printable(hide(name), MOST_LINE), hide(printable(message, MOST_MESSAGE))
    drawn = Picture(name, status, message)
    try:
        if timeline:
            _Drawing(drawn).draw(timeline)
    except Exception as error:  # it runs the user's own __repr__ and __str__ methods
        why = printable(hide(headline(error)), MOST_LINE)
        return Picture(name, status, message, left_out=f"The timeline could not be drawn: {why}")
    return drawn


class _Drawing:
    def __init__(self, drawn: Picture) -> None:
        self._picture = drawn
        self._lanes: dict[object, int] = {}
        self._lives: dict[object, Span] = {}
        self._waits: dict[object, list[Span]] = {}
        self._unanswered: dict[str, list[tuple[Call, int]]] = {}
        """By prompt, the requests that came to nothing, with the step at which each ended."""

    def draw(self, timeline: Timeline) -> None:
        skipped = len(timeline) - FIRST_ENTRIES - LAST_ENTRIES
        for entry in timeline[: FIRST_ENTRIES if skipped > 1 else None]:
            self._add(entry)
        if skipped > 1:
            self._skip(skipped)
            for entry in timeline[-LAST_ENTRIES:]:
                self._add(entry)
        details = Details(timeline._hide_keys)
        for subject, lane in reversed(self._lanes.items()):  # the last requests tell most about a failure
            self._picture.lanes[lane].blocks = details.add(subject)
        self._picture.blocks = details.blocks

    def _skip(self, count: int) -> None:
        steps, lanes = self._picture.steps, self._picture.lanes
        for span in (*self._lives.values(), *(span for spans in self._waits.values() for span in spans)):
            span.end = len(steps)
        for known in (self._lives, self._waits, self._unanswered):
            known.clear()
        steps.append(Step(steps[-1].time, len(lanes), "skip", f"{count:,} entries are left out here"))
        lanes.append(Lane("left out", "skip"))
        self._picture.left_out = (
            f"The first {FIRST_ENTRIES} and the last {LAST_ENTRIES} entries are drawn. "
            f"The {count:,} between them are left out."
        )

    def _add(self, entry: Entry) -> None:
        subject, mark, steps = entry.subject, _mark(entry), self._picture.steps
        here = len(steps)
        # Each note and each error gets a lane to itself, so that there is room to read it.
        key = subject or (entry.kind if entry.kind == "advance" else here)
        if key not in self._lanes:
            self._lanes[key] = len(self._picture.lanes)
            self._picture.lanes.append(Lane(printable(entry.lane, MOST_LINE), _lane_kind(entry)))
        lane = self._picture.lanes[self._lanes[key]]
        steps.append(Step(entry.time, self._lanes[key], mark, printable(entry.text, MOST_LINE)))

        has_life = isinstance(subject, Call | StubCall | Job)
        if has_life and key not in self._lives:
            self._lives[key] = Span("life", here if mark == "start" else FIRST_ENTRIES)
            lane.spans.append(self._lives[key])
        waits = self._waits.setdefault(key, [])
        if waits and (has_life or mark in ("released", "left")):  # a free gate may hold many callers at once
            waits.pop(0).end = here
        if mark in _WAITS:
            waits.append(Span(mark, here))
            lane.spans.append(waits[-1])
        if has_life and mark in _ENDS:
            self._lives.pop(key).end = here

        if isinstance(subject, Call):
            self._follow_retries(subject, mark, lane, here)
        elif isinstance(subject, Job) and not any(isinstance(other, Job) for other in self._lives):
            self._unanswered.clear()  # nobody is left to retry them

    def _follow_retries(self, call: Call, mark: str, lane: Lane, here: int) -> None:
        """A back-off runs from a request that came to nothing to the next one with the same prompt."""
        messages = call.request.messages
        prompt = next((m.text for m in reversed(messages) if m.role == "user" and m.text), "")
        earlier = self._unanswered.setdefault(prompt, [])
        if mark in ("failed", "cut", "left"):
            earlier.append((call, here))
        elif mark == "start" and earlier:
            failed, ended = earlier.pop(0)
            # A caller may also leave a stream because it has what it needs, and go on from there.
            if failed.state != "abandoned" or len(messages) <= len(failed.request.messages):
                lane.spans.insert(0, Span("backoff", ended, here))


def _lane_kind(entry: Entry) -> str:
    for kind, name in ((Call, "request"), (StubCall, "stub"), (Job, "job")):
        if isinstance(entry.subject, kind):
            return name
    return "gate" if entry.subject else entry.kind


def _mark(entry: Entry) -> str:
    if isinstance(entry.subject, Call) and entry.kind in ("completed", "failed"):
        events = entry.subject.delivered
        if entry.kind == "failed":
            return "cut" if events and not isinstance(events[0], RawChunk) else "failed"
        reason = Response(events).finish_reason
        if reason == "error":
            return "failed"
        if reason is None and not (events and isinstance(events[0], RawChunk)):
            return "cut"
    return _MARKS.get(entry.kind, entry.kind)
