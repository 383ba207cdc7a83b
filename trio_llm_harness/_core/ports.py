"""The clients of `sdk.listen`, and whether they are working or only waiting for an answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from subprocess import Popen
from typing import Any

from . import procfs


@dataclass(eq=False)
class Port:
    address: tuple[str, int]
    processes: list[Popen[Any]] = field(default_factory=list)
    """Those started while it was open. Each may be a client."""
    waiting: dict[object, tuple[object, Callable[[], bool]]] = field(default_factory=dict)
    """For each request that waits for the script: its client's address, and whether time ends the wait."""


def is_alive(process: Popen[Any]) -> bool:
    if process.returncode is not None or not procfs.AVAILABLE:
        return process.poll() is None
    try:  # `poll` would take the exit status from asyncio, which collects it by itself
        return procfs.state(f"/proc/{process.pid}") not in ("Z", "")
    except OSError:
        return False


def is_running(process: Popen[Any]) -> bool:
    """Whether Linux shows a thread of this process, or of one below it, as wanting a core or the disk."""
    try:
        family = [process.pid, *procfs.below(process.pid)]
        return any(procfs.state(thread) in ("R", "D", "") for pid in family for thread in procfs.threads(pid))
    except OSError:  # one of them has just ended
        return procfs.AVAILABLE and is_alive(process)
