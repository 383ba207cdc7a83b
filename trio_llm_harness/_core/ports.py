"""The clients of `sdk.listen`, and whether they are working or only waiting for an answer."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from subprocess import Popen
from typing import Any

SEES_PROCESSES = os.path.isdir("/proc/self/task")


@dataclass(eq=False)
class Port:
    address: tuple[str, int]
    processes: list[Popen[Any]] = field(default_factory=list)
    """Those started while it was open. Each may be a client."""
    waiting: dict[object, tuple[object, Callable[[], bool]]] = field(default_factory=dict)
    """For each request that waits for the script: its client's address, and whether time ends the wait."""


def is_alive(process: Popen[Any]) -> bool:
    if process.returncode is not None or not SEES_PROCESSES:
        return process.poll() is None
    try:  # `poll` would take the exit status from asyncio, which collects it by itself
        return _state(f"/proc/{process.pid}") != b"Z"
    except (OSError, IndexError):
        return False


def is_running(pid: int) -> bool:
    """Whether Linux shows a thread of this process, or of one below it, as wanting a core or the disk."""
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            if _state(f"/proc/{pid}/task/{thread}") in (b"R", b"D"):
                return True
            if any(is_running(int(child)) for child in _children(pid, thread)):
                return True
    except (OSError, IndexError):
        return os.path.isdir(f"/proc/{pid}/task")  # one of its threads has just ended
    return False


def _state(folder: str) -> bytes:
    return _read(f"{folder}/stat").rpartition(b")")[2].split()[0]


def _children(pid: int, thread: str) -> list[bytes]:
    path = f"/proc/{pid}/task/{thread}/children"
    return _read(path).split() if os.path.exists(path) else []


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
