"""What happened in a test, with virtual times."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, overload

from .._data.common import Value
from .._data.secrets import Secrets
from .clock import Clock

_WIDTH = 4


class Subject(Protocol):
    """A request, stub call, job or gate. It words its entries only when someone reads them."""

    @property
    def label(self) -> str: ...

    def _narrate(self, kind: str) -> str: ...


class Entry(Value, frozen=True):
    """One line of the timeline."""

    time: float
    """Virtual seconds since the harness opened."""
    lane: str
    """Whom it is about, such as `"request #2"`, `"job ask"` or `"test"`."""
    kind: str
    """One word, such as `"arrived"`, `"held"`, `"released"`, `"completed"` or `"cancelled"`."""
    text: str
    subject: object = None
    """The `Call`, `StubCall`, `Job` or `Gate`, if there is one."""


class Timeline(Sequence[Entry]):
    """A sequence of entries, oldest first. `str()` renders it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._cells: list[Any] = []  # rows laid end to end: a tuple for each would burden the collector
        self._secrets = Secrets()
        self._searched = 0  # rows whose keys are among the secrets

    def note(self, text: str) -> None:
        """Add a line of the test's own."""
        self._add(None, "note", str(text))

    def _add(self, subject: Subject | None, kind: str, text: str | None = None) -> float:
        now = self._clock.read()
        self._cells += now, subject, kind, text
        return now

    def _row(self, index: int) -> tuple[float, Subject | None, str, str | None]:
        reading, subject, kind, text = self._cells[index * _WIDTH : (index + 1) * _WIDTH]
        return reading, subject, kind, text

    def _hide_keys(self, text: str) -> str:
        """The text, less any key that a request has carried. Only readers pay for the search."""
        for _, subject, kind, _ in map(self._row, range(self._searched, len(self))):
            if kind == "arrived" and (http := getattr(subject, "_http", None)):
                self._secrets.learn(http)
        self._searched = len(self)
        return self._secrets.hide(text)

    def __len__(self) -> int:
        return len(self._cells) // _WIDTH

    @overload
    def __getitem__(self, index: int) -> Entry: ...
    @overload
    def __getitem__(self, index: slice) -> list[Entry]: ...
    def __getitem__(self, index: int | slice) -> Entry | list[Entry]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no entry at index {index}: the timeline has {len(self)}")
        reading, subject, kind, text = self._row(index % len(self))
        if text is None:
            text = subject._narrate(kind) if subject else kind
        lane = subject.label if subject else "test"
        return Entry(self._clock.since_open(reading), lane, kind, self._hide_keys(text), subject)

    def __iter__(self) -> Iterator[Entry]:
        return map(self.__getitem__, range(len(self)))

    def render(self, most: int | None = None) -> str:
        """The entries as text. With `most`, a long timeline keeps its start and its end."""
        if most is None or len(self) <= most:
            return "\n".join(_lines(self[:]))
        start = most // 4
        lines = _lines(self[:start] + self[start - most :])
        lines.insert(start, f"{'':>12}  ... {len(self) - most:,} more ...")
        return "\n".join(lines)

    __str__ = render

    def __repr__(self) -> str:
        return f"<Timeline of {len(self)} entries>"


def _lines(entries: list[Entry]) -> list[str]:
    width = max((len(entry.lane) for entry in entries), default=0)
    return [f"{entry.time:>10.3f} s  {entry.lane:<{width}}  {entry.text}" for entry in entries]
