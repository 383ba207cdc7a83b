"""The tasks of one run as the explorer knows them: Trio's, and the asyncio ones that stand-ins speak for."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeAlias

from trio.lowlevel import Task

from .._core.sites import Site, task_site

if TYPE_CHECKING:
    from .._core.aio import Host

Key: TypeAlias = tuple[str, int]
"""A task's name, and how many of that name came before it. It holds from one order to another."""


class Strand:
    """What is known of a task in one run."""

    __slots__ = ("expected", "holds", "key", "number", "priority", "steps", "task")

    def __init__(self, task: Task, number: int, key: Key) -> None:
        self.task = task
        self.number = number
        self.key = key
        self.steps = self.expected = 0
        self.priority = 0.0
        self.holds: dict[int, float] | None = None

    def frames(self) -> Iterable[FrameType]:
        """Where it waits, from the outside in."""
        return frames_of(self.task)

    def site(self) -> Site | None:
        return task_site(self.task)


class AsyncioStrand(Strand):
    """Each of its steps is a wait that lags, and its `task` is the stand-in for the latest."""

    __slots__ = ("_behind", "_host")

    def __init__(self, task: Task, number: int, key: Key, host: Host, behind: Any) -> None:
        super().__init__(task, number, key)
        self.steps = 1  # asyncio has started it
        self._host, self._behind = host, behind

    def frames(self) -> Iterable[FrameType]:
        return self._host.frames_of(self._behind)

    def site(self) -> Site | None:
        return self._host.site_of(self._behind)


class Strands(dict[Task, Strand | None]):
    """The test's tasks, numbered as they first become runnable. Trio's own tasks give `None`."""

    def __init__(self, body: Task, meet: Callable[[Strand], None] = lambda strand: None) -> None:
        self._body = body
        self._meet = meet
        self._names: dict[str, int] = {}
        self._of_asyncio: dict[object, Strand] = {}
        self.numbered: list[Strand] = []
        self.host: Host | None = None
        """If set, the tasks of this loop are strands, and the Trio tasks that attend to it are not."""

    def __missing__(self, task: Task) -> Strand | None:
        host, strand = self.host, None
        if host is not None and (behind := host.stands_for(task)) is not None:
            if (strand := self._of_asyncio.get(behind)) is None:
                strand = AsyncioStrand(
                    task, len(self.numbered), self._key(host.name_of(behind)), host, behind
                )
                self._of_asyncio[behind] = self._add(strand)
            strand.task = task
        elif is_below(task, self._body) and not (host is not None and host.is_attendant(task)):
            strand = self._add(Strand(task, len(self.numbered), self._key(task.name)))
        self[task] = strand
        return strand

    def _key(self, name: str) -> Key:
        self._names[name] = ordinal = self._names.get(name, -1) + 1
        return name, ordinal

    def _add(self, strand: Strand) -> Strand:
        self.numbered.append(strand)
        self._meet(strand)
        return strand

    def name_of(self, strand: Strand) -> str:
        if strand.task is self._body:
            return "the test"
        name, ordinal = strand.key
        return short_name(name) + (f" #{ordinal + 1}" if self._names[name] else "")


def short_name(name: str) -> str:
    """Trio names a task by its function's whole path."""
    return name if " " in name else name.rpartition(".")[2]


def frames_of(task: Task) -> Iterable[FrameType]:
    return [frame for frame, _ in task.iter_await_frames()]


def lines_of(frames: Iterable[FrameType]) -> list[Site]:
    return [(frame.f_code.co_filename, frame.f_lineno) for frame in frames]


def is_below(task: Task, ancestor: Task) -> bool:
    """Whether a task is `ancestor`, or runs in a nursery below it."""
    while task is not ancestor:
        if (nursery := task.parent_nursery) is None:
            return False
        task = nursery.parent_task
    return True
