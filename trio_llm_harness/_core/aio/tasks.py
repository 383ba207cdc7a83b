"""The asyncio tasks of a test: where each came from, where it waits, and which were left behind."""

from __future__ import annotations

import asyncio
import gc
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import trio

from ..._data.failures import HarnessError, TaskLeak
from ..._data.values import plural
from ..sites import Site, innermost_site, is_library, outwards, quote

if TYPE_CHECKING:
    from ..job import Job

Task = asyncio.Task[Any]

_MOST_SHOWN = 5
_SPAWNERS = ("asyncio", "anyio", "trio_asyncio", "trio_llm_harness")


class Origin(NamedTuple):
    job: Job[Any] | None
    site: Site | None
    """The user's line that led to its creation."""
    by_user: bool
    """Whether the user's code created it, and not a library on their behalf."""


COLLECTOR = Origin(None, None, False)
"""A self-built SDK client closes itself in a task, in whichever later run the garbage collector finds it."""

inherited: ContextVar[Origin | None] = ContextVar("inherited", default=None)
"""The origin for tasks that no task creates: those of a plain callback, or of a thread."""

follows_job: ContextVar[bool] = ContextVar("follows_job")
"""Set in the Trio task of an asyncio job."""


def origin_here(parent: Origin | None) -> Origin:
    """The origin of a task that the caller is creating."""
    if parent is COLLECTOR:
        return COLLECTOR
    job, site, _ = parent or (None, None, False)
    by_user = True
    for frame in outwards(sys._getframe(1)):
        if frame.f_code.co_name == "__del__" and is_library(frame.f_code.co_filename):
            return COLLECTOR
        if not is_library(frame.f_code.co_filename):
            return Origin(job, (frame.f_code.co_filename, frame.f_lineno), by_user)
        by_user = by_user and package_of(frame) in _SPAWNERS
    return Origin(job, site, False)


def waiting_site(task: Task) -> Site | None:
    """The user's innermost line in a suspended task, or else a library's."""
    return innermost_site(frame for frame in reversed([*frames_of(task)]) if package_of(frame) != "asyncio")


def name_of(task: Task) -> str:
    """asyncio's default names count through the whole process, so they differ from run to run."""
    name = task.get_name()
    return str(getattr(task.get_coro(), "__name__", "task")) if name.startswith("Task-") else name


def is_users(task: Task, origin: Origin) -> bool:
    """Whether a task is more than a framework's own worker: it is the user's, or does the user's work."""
    return origin.by_user or any(
        not is_library(frame.f_code.co_filename) or package_of(frame) == "trio_llm_harness"
        for frame in frames_of(task)
    )


def task_leak(tasks: dict[Task, Origin]) -> TaskLeak:
    whose = "its" if len(tasks) == 1 else "their"
    lines = [f"{plural(len(tasks), 'asyncio task')} still ran after {whose} job had ended."]
    for task, origin in list(tasks.items())[:_MOST_SHOWN]:
        lines.append(f"  {name_of(task)}" + (f", left by {origin.job.label}" if origin.job else ""))
        lines.append(f"    created at {quote(origin.site)}")
        if (site := waiting_site(task)) is not None:
            lines.append(f"    waiting at {quote(site)}")
    if len(tasks) > _MOST_SHOWN:
        lines.append(f"  ... and {len(tasks) - _MOST_SHOWN:,} more")
    lines.append("Start tasks in an asyncio.TaskGroup, or cancel and await them in a `finally`.")
    return TaskLeak("\n".join(lines))


def undo_trio_wait(task: Task) -> HarnessError | None:
    """If a task has just awaited Trio code, take the wait back, since it would wake the loop's Trio task.

    asyncio raises a `RuntimeError` there next, which names no line and which a framework may swallow.
    """
    frames = [*frames_of(task)][-3:]
    if not frames or package_of(frames[-1]) != "trio":
        return None
    error = HarnessError(
        f"an asyncio task awaited Trio code, at {quote(waiting_site(task))}\n"
        "It may await llm.client, the SDK clients, stubs and gate.hold(). For other Trio code use "
        "trio_asyncio.trio_as_aio (import it inside the job), or run the job with harness.start."
    )

    def raise_error() -> NoReturn:
        raise error

    for frame in frames:
        if frame.f_code is trio.lowlevel.wait_task_rescheduled.__code__:
            frame.f_locals["abort_func"](raise_error)
    return error


def frames_of(task: Task) -> Iterator[FrameType]:
    """From the outside in. `Task.get_stack` gives only the outermost."""
    link: Any = task.get_coro()
    while link is not None:
        for frame, inner in (
            ("cr_frame", "cr_await"),
            ("ag_frame", "ag_await"),
            ("gi_frame", "gi_yieldfrom"),
        ):
            if getattr(link, frame, None) is not None:
                yield getattr(link, frame)
                link = getattr(link, inner)
                break
        else:  # these wrappers have no attribute for what they wrap
            wraps = type(link).__name__.startswith(("async_generator_a", "coroutine_wrapper", "anext_"))
            link = next(iter(gc.get_referents(link)), None) if wraps else None


def package_of(frame: FrameType) -> str:
    module: str = frame.f_globals.get("__name__", "")
    return module.partition(".")[0]
