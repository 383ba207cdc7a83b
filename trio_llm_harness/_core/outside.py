"""Holding the clock for work that Trio cannot see: threads, subprocesses and sockets.

While such work goes on, every task looks blocked. Jumping then would fire a timeout falsely, so the clock
waits. It cannot wait for ever, since the work may itself wait on virtual time. The rule: a timer fires
only once it would have fired for real, and a little more, up to `limits.real_seconds` for one wait.
"""

import math
import threading
from collections.abc import Hashable
from types import FrameType

import trio

from . import procfs, threads
from .clock import real_time
from .dormancy import Dormancy
from .limits import Limits
from .ports import Port
from .queues import Queues
from .sockets import Pairs
from .stacks import other_stacks, release_ended
from .survey import Kind, Survey
from .trio_internals import Loop

POLL = 0.002

_WORKING = (Kind.THREAD, Kind.PROCESS, Kind.OTHER_THREAD, Kind.STREAM)
_THREADS = (Kind.THREAD, Kind.OTHER_THREAD, Kind.LOCKED_THREAD)
_SETTLING = (*_WORKING, Kind.LOCKED_THREAD, Kind.RUNNING)
_POLLS_TO_REACT = 1 if procfs.AVAILABLE else 25
"""How long clients must be seen waiting. One may have hung up just before it was seen asleep."""


class Outside:
    def __init__(self, loop: Loop, limits: Limits) -> None:
        self._loop = loop
        self._limits = limits
        self._old_threads, self._old_work = _older_threads()
        self._waits: dict[Hashable, tuple[float, float]] = {}  # virtual start, real seconds waited
        self._found: dict[Hashable, Kind] = {}
        self._pairs = Pairs()
        self._dormancy = Dormancy()
        self._queues = Queues()
        self._stalling = False
        self._polled_at = 0.0
        self._quiet_polls = 0
        self.token = trio.lowlevel.current_trio_token()
        self.trio_thread = threading.get_ident()
        self.parked: set[int] = set()
        """Threads that are blocked until a task has done something for them."""
        self.ending = False
        """Whether the test's body is over, so that settling need not wait for its helper processes."""
        self.ports: list[Port] = []

    @property
    def kinds(self) -> list[Kind]:
        """What the clock last waited for."""
        return [kind for kind in Kind if kind in self._found.values() and kind is not Kind.IN_RUN]

    def watch(self, thread: threading.Thread) -> None:
        """Wait for this thread too, although it is older than the test. Any thread may call it."""
        self._old_threads.discard(thread)

    def note_progress(self) -> None:
        """Outside work has been heard from, so it gets its time afresh."""
        self._waits = {
            key: wait for key, wait in self._waits.items() if self._found[key] is Kind.LOCKED_THREAD
        }

    def note_new_wait(self) -> None:
        """A client of a port begins to wait, and has yet to react to what it was sent."""
        self._quiet_polls = 0

    def holds(self, now: float, target: float, *, settling: bool, advancing: bool = False) -> bool:
        """Whether to wait some more before moving to `target`, which is infinite before a stall."""
        release_ended()
        watched = self._watched_threads()
        tasks = bool(trio.testing.active_thread_count()) or self._loop.waits_for_io()
        if not (watched or tasks):
            self._waits, self._found = {}, {}
            return self._loop.has_news()
        passed = self._since_last_poll()
        survey = self._survey(watched, tasks)
        self._count(survey.found, now, passed, stalling=target == math.inf)
        clients_wait = Kind.CLIENT in survey.found.values()
        self._quiet_polls = self._quiet_polls + 1 if clients_wait else 0
        if (clients_wait and self._quiet_polls <= _POLLS_TO_REACT) or any(
            self._has_time_left(key, target, settling)
            for key, kind in survey.found.items()
            if not (kind is Kind.CLIENT and (advancing or survey.scripted_pause))
        ):
            return True
        self._quiet_polls = 0
        return self._loop.has_news() or (bool(survey.found) and threads.debugging())

    def _watched_threads(self) -> list[threading.Thread]:
        if self._old_work:
            current = set(threads.work_frames().values())
            self._old_threads.difference_update(
                t for t, work in self._old_work.items() if work not in current
            )
        return [thread for thread in threading.enumerate() if thread not in self._old_threads]

    def _since_last_poll(self) -> float:
        """Adding up short polls leaves out time spent in a debugger."""
        last, self._polled_at = self._polled_at, real_time()
        return min(self._polled_at - last, 10 * POLL)

    def _count(self, found: dict[Hashable, Kind], now: float, passed: float, *, stalling: bool) -> None:
        """Work that has used up its time on timers gets it afresh before a stall is reported."""
        before = {} if stalling and not self._stalling else self._waits
        self._waits, self._found, self._stalling = {}, found, stalling
        for key in found:
            began, waited = before.get(key, (now, -passed))
            self._waits[key] = (began, waited + passed)

    def _has_time_left(self, key: Hashable, target: float, settling: bool) -> bool:
        kind, (began, waited) = self._found[key], self._waits[key]
        if settling and kind not in (_THREADS if self.ending else _SETTLING):
            return False
        # Settling has no timer to be fair to, so a busy worker gets all the time there is.
        grace = math.inf if settling and kind is Kind.THREAD else _grace(kind, target - began)
        return waited < min(self._limits.real_seconds, grace)

    def _survey(self, watched: list[threading.Thread], tasks: bool) -> Survey:
        # This look comes first, so that the survey sees whatever a thread did before it blocked.
        early = any(kind in (*_WORKING, Kind.DORMANT) for kind in self._found.values())
        dormant = self._dormancy.look() if early else None
        survey = Survey(watched, self.parked, self.ports, self._pairs)
        newborn = {*self._watched_threads()}.difference(watched)  # too late to be judged in this survey
        survey.take(tasks=tasks)
        survey.found.update(dict.fromkeys(newborn, Kind.OTHER_THREAD))
        if dormant is not None:
            survey.excuse_dormant(dormant)
        elif Kind.PROCESS in survey.found.values() or Kind.STREAM in survey.found.values():
            if not early:
                self._dormancy.look()
            if self._dormancy.stirring:
                survey.found[self._dormancy] = Kind.RUNNING
        survey.excuse_readers(self._queues)
        return survey


def _grace(kind: Kind, virtual_seconds: float) -> float:
    seconds: float = kind.value[1]
    if kind in _WORKING or (virtual_seconds == math.inf and kind is not Kind.IN_RUN):
        return seconds + virtual_seconds
    return seconds


def _older_threads() -> tuple[set[threading.Thread], dict[threading.Thread, FrameType]]:
    """The threads that are there already, but for idle workers, which the test may give work.

    With them comes the work of an executor's busy threads, which count again once that is over.
    """
    found = set(threading.enumerate())
    if len(found) == 1:
        return found, {}
    stacks, busy = other_stacks(), {}
    for thread in found.copy():
        if (stack := stacks.get(thread.ident or 0)) is None:
            continue
        pooled = threads.belongs_to_executor(thread)
        if pooled and (work := threads.work_frame(stack)) is not None:
            busy[thread] = work
        elif pooled or (threads.is_locked(stack) and not threads.awaits_future(stack)):
            found.remove(thread)
    return found, busy
