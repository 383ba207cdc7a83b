"""Finding the work that goes on outside Trio, at a moment when every task is blocked."""

from __future__ import annotations

import math
import threading
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from enum import Enum
from types import FrameType
from typing import Any

import trio

from . import threads
from . import trio_internals as names
from .dormancy import Dormant
from .ports import Port, is_alive, is_running
from .queues import Queues
from .sites import descendants
from .sockets import Ends, Pairs, ends_of
from .stacks import Stack, other_stacks, variables
from .threads import module


class Kind(Enum):
    """What is awaited, and how many real seconds it may hold a timer. A report names the first."""

    # These get their seconds on top of the time to the timer.
    THREAD = "a worker thread", 3.0
    RUNNING = "a subprocess that is running", math.inf
    PROCESS = "a subprocess", 3.0
    OTHER_THREAD = "a thread", 1.0
    STREAM = "a socket or pipe", 1.0
    # These rarely end by themselves, so they get no more. All but the last do hold back a stall.
    CLIENT = "a client that waits for the fake model", 1.0
    LOCKED_THREAD = "a worker thread that waits on a lock", 0.05
    SERVER = "a listening socket", 0.05
    DORMANT = "a subprocess that waits for input", 0.0
    PORT = "the clients of sdk.listen", 0.0
    IN_RUN = "a socket whose other end is in this run", 0.002


class Survey:
    """A wait's key is its frame, so the next wait of the same task starts afresh."""

    def __init__(
        self, watched: Iterable[threading.Thread], parked: Collection[int], ports: list[Port], pairs: Pairs
    ) -> None:
        self.found: dict[Hashable, Kind] = {}
        self.scripted_pause = False
        """Whether a `CLIENT` waits for nothing but time."""
        self._parked = parked
        self._ports = ports
        self._thread_waits: list[FrameType] = []
        self._served: set[int] = set()  # the ids of threads' messages that a task is working on
        self._sockets: dict[Hashable, Ends] = {}
        self._fds: dict[Hashable, int] = {}
        self._busy: dict[Hashable, int] = {}  # the ids of threads
        self._stacks = other_stacks()
        self._watched = [thread for thread in watched if thread.ident != threading.get_ident()]
        self._pairs = pairs

    def take(self, *, tasks: bool) -> None:
        """Without `tasks`, they are looked at only if a thread is waiting for one."""
        if tasks or any(map(_message_frame, self._stacks.values())):
            self._look_at_tasks()
        self._look_at_threads()
        self._look_at_sockets()
        if self._ports:
            self._look_at_clients()

    def excuse_readers(self, queues: Queues) -> None:
        """A thread that waits on an empty queue is like one that waits on a lock."""
        by_ident = {thread.ident: thread for thread in threading.enumerate()} if self._busy else {}
        for key, ident in self._busy.items():
            waiting = ident in by_ident and queues.is_waiting(by_ident[ident], self._stacks[ident][0])
            if waiting and self.found.pop(key) is Kind.THREAD:
                self.found[key] = Kind.LOCKED_THREAD

    def excuse_dormant(self, dormant: Dormant) -> None:
        """No subprocess can act before this run does, so nor can whatever waits for one."""
        for key, kind in self.found.items():
            reads = kind is Kind.STREAM and key in self._fds and dormant.shares(self._fds[key])
            if kind is Kind.PROCESS or reads or self._busy.get(key, 0) in dormant.waiting:
                self.found[key] = Kind.DORMANT

    def _look_at_tasks(self) -> None:
        root = trio.lowlevel.current_root_task()
        for task in descendants(root) if root else ():
            frames = [f for f, _ in task.iter_await_frames() if module(f) != names.TRAPS_MODULE]
            modules = [module(frame) for frame in frames]
            if not frames or names.ENTRY_QUEUE_MODULE in modules:
                continue
            if names.THREADS_MODULE in modules:
                self._served.update(id(f.f_locals.get("self")) for f in frames if _serves_thread(f))
            if frames[-1].f_code.co_name == names.AWAITS_THREAD:
                self._thread_waits.append(frames[-1])
            elif modules[-1] == names.IO_MODULE:
                fd: Any = next((f.f_locals["fd"] for f in frames if "fd" in f.f_code.co_varnames[:2]), None)
                with suppress(OSError, AttributeError, ValueError):
                    self._fds[frames[-1]] = fd if isinstance(fd, int) else fd.fileno()
                if (ends := ends_of(fd)) is not None:
                    self._sockets[frames[-1]] = ends
                else:
                    self.found[frames[-1]] = Kind.PROCESS if names.PROCESS_MODULE in modules else Kind.STREAM

    def _look_at_threads(self) -> None:
        workers = {
            ident: id(variables(frame)[names.THREAD_LINK])
            for ident, stack in self._stacks.items()
            if (frame := threads.frame_of(stack, names.RUNS_WORKER, names.THREADS_MODULE))
        }
        # Twice, since a pool's worker may meanwhile do its work, and wake a thread that was judged before it.
        for thread in self._watched * 2:
            ident = thread.ident or 0
            if self._stacks.get(ident) and ident not in workers and not self._is_idle(ident):
                self.found[thread], self._busy[thread] = Kind.OTHER_THREAD, ident
        linked = {link: ident for ident, link in workers.items()}
        for wait in self._thread_waits:
            ident = linked.get(id(wait.f_locals[names.THREAD_LINK]), 0)
            if not ident:  # it is about to start, or to report back
                self.found[wait] = Kind.THREAD
            elif self._waits_for_trio(ident):
                continue
            elif self._is_locked(ident):
                self.found[wait] = Kind.LOCKED_THREAD
            else:
                self.found[wait], self._busy[wait] = Kind.THREAD, ident

    def _is_idle(self, ident: int) -> bool:
        return threads.is_spare(self._stacks[ident]) or self._waits_for_trio(ident) or self._is_locked(ident)

    def _waits_for_trio(self, ident: int) -> bool:
        """Whether a task has to act before it can go on. Any thread that it waits for is judged by itself."""
        if ident in self._parked:
            return True
        stack = self._stacks.get(ident)
        if not stack:
            return False
        if frame := _message_frame(stack):
            return not self._served.isdisjoint(id(value) for value in variables(frame).values() if value)
        if threads.awaits_future(stack):
            return bool(self._parked) and threads.is_locked(stack)
        return threads.joins(stack) in self._parked

    def _is_locked(self, ident: int) -> bool:
        stack = self._stacks[ident]
        stack = self._stacks.get(threads.joins(stack) or 0, stack)
        return threads.is_locked(stack) and not threads.awaits_future(stack)

    def _look_at_sockets(self) -> None:
        ours = [port.address for port in self._ports]
        for key, ends in self._sockets.items():
            if ends.local in ours:
                self.found[key] = Kind.PORT
            elif ends.peer is None:
                self.found[key] = Kind.SERVER
            elif ends.peer in ours or self._pairs.is_in_run(ends, self._sockets.values()):
                self.found[key] = Kind.IN_RUN
            else:
                self.found[key] = Kind.STREAM

    def _look_at_clients(self) -> None:
        """If every client of `sdk.listen` is asleep with a request in hand, so is whatever waits for one."""
        processes = {process for port in self._ports for process in port.processes if is_alive(process)}
        self.found.update(dict.fromkeys(processes, Kind.PROCESS))
        in_run = [ends.local for ends in self._sockets.values()]
        waiting = [timed for port in self._ports for at, timed in port.waiting.values() if at not in in_run]
        readers = sum(threads.reads_socket(self._stacks[ident]) for ident in self._busy.values())
        if len(waiting) < max(1, len(processes) + readers) or any(map(is_running, processes)):
            return
        self.scripted_pause = any(timed() for timed in waiting)
        for key, kind in self.found.items():
            stack = self._stacks.get(self._busy.get(key, 0))
            if kind in (Kind.PROCESS, Kind.STREAM) or (
                stack and (threads.reads_socket(stack) or threads.awaits_process(stack))
            ):
                self.found[key] = Kind.CLIENT


def _serves_thread(frame: FrameType) -> bool:
    return module(frame) == names.THREADS_MODULE and "self" in frame.f_code.co_varnames


def _message_frame(stack: Stack) -> FrameType | None:
    return threads.frame_of(stack[:1], names.THREAD_AWAITS_TRIO, names.THREADS_MODULE)
