"""Finding the user's own line, among the frames of libraries."""

import functools
import linecache
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import TypeAlias

from trio.lowlevel import Task

from .trio_internals import RUN_LOOP, creation_order

Site: TypeAlias = tuple[str, int]

remote_site: ContextVar[Site | None] = ContextVar("remote_site", default=None)
"""Set while a task acts for a caller that is not on its stack: a thread, or another process."""

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
SDK_MODULES = ("openai.", "anthropic.", "google.genai.", "httpx.", "httpx2.", "httpcore.", "httpcore2.")
_PLUMBING = ("trio", "outcome", "contextlib", "asyncio", "trio_asyncio", "anyio", "httpx", "httpx2")


@functools.cache
def is_library(filename: str) -> bool:
    """Whether a file belongs to this package, the standard library or an installed package."""
    return "site-packages" in filename or filename.startswith((_PACKAGE, "<frozen", _stdlib()))


@functools.cache
def _stdlib() -> str:
    return sysconfig.get_path("stdlib") + os.sep


def is_plumbing(frame: FrameType) -> bool:
    """Whether a frame says nothing about the code under test, even if that code is installed."""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package in _PLUMBING or frame.f_code.co_filename.startswith(_PACKAGE)


def is_sdk(frame: FrameType) -> bool:
    """Whether a frame belongs to a vendor's client, or to the retry loop inside one."""
    name: str = frame.f_globals.get("__name__", "")
    return name.startswith((*SDK_MODULES, "tenacity"))


def direct_caller() -> Site:
    """The line that called the function that calls this."""
    frame = sys._getframe(2)
    return frame.f_code.co_filename, frame.f_lineno


def user_caller() -> Site | None:
    """The user's innermost line on the current task's stack."""
    return remote_site.get() or innermost_site(outwards(sys._getframe(1)))


def task_site(task: Task) -> Site | None:
    """The user's innermost line on the stack of a suspended task."""
    return innermost_site(reversed([frame for frame, _ in task.iter_await_frames()]))


def innermost_site(frames: Iterable[FrameType]) -> Site | None:
    """Of frames listed from the inside out, the first that is the user's, or else a library's."""
    libraries = []
    for frame in frames:
        if not is_library(frame.f_code.co_filename):
            return frame.f_code.co_filename, frame.f_lineno
        libraries.append(frame)
    return next(((f.f_code.co_filename, f.f_lineno) for f in libraries if not is_plumbing(f)), None)


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None and frame.f_code.co_name != RUN_LOOP:
        yield frame
        frame = frame.f_back


def where(site: Site | None) -> str:
    """`tests/test_chat.py:12`"""
    if site is None:
        return "an unknown line"
    return f"{site[0].removeprefix(os.getcwd() + os.sep)}:{site[1]}"


def quote(site: Site | None) -> str:
    """`tests/test_chat.py:12: await llm.wait(3)`"""
    source = linecache.getline(*site).strip()[:120] if site else ""
    return f"{where(site)}: {source}" if source else where(site)


def descendants(task: Task) -> list[Task]:
    """A task and all below it, parents first, in an order that is the same in every run."""
    found = [task]
    for parent in found:
        for nursery in parent.child_nurseries:
            found += sorted(nursery.child_tasks, key=creation_order)
    return found
