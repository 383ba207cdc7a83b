"""The one way in which the test waits for something."""

import math
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

import outcome
import trio
from trio.lowlevel import Abort

__tracebackhide__ = True

T = TypeVar("T")


class Waiter(Generic[T]):
    """A parked task. The watch moves the clock for it, and names it in a stall.

    `check` gives the result, or `None` while there is none. It runs in whichever task brought the
    result about, so a cancelled wait never takes a result with it.
    """

    __slots__ = ("_rooms", "blames_jobs", "check", "deadline", "describe", "passes_time", "task", "within")

    def __init__(
        self,
        check: Callable[[], T | None],
        describe: Callable[[], str],
        *,
        passes_time: bool = True,
        blames_jobs: bool = True,
    ) -> None:
        self.check = check
        self.describe = describe
        self.passes_time = passes_time
        self.blames_jobs = blames_jobs
        self.deadline = math.inf
        self.within: float | None = None
        """If set, reaching the deadline is a failure; if not, it is the point of the wait."""
        self.task = trio.lowlevel.current_task()
        self._rooms: tuple[Room, ...] = ()

    async def park(self, *rooms: "Room") -> T:
        self._rooms = rooms
        for room in rooms:
            room[self] = None
        result: T = await trio.lowlevel.wait_task_rescheduled(self._abort)
        return result

    def poll(self) -> bool:
        """Wake the task if its result is there."""
        if not self._rooms:
            return False
        result = outcome.capture(self.check)
        if isinstance(result, outcome.Value) and result.value is None:
            return False
        self.wake(result)
        return True

    def wake(self, result: outcome.Outcome[Any]) -> None:
        self._leave()
        trio.lowlevel.reschedule(self.task, result)

    def _abort(self, raise_cancel: object) -> Abort:
        self._leave()
        return Abort.SUCCEEDED

    def _leave(self) -> None:
        for room in self._rooms:
            del room[self]
        self._rooms = ()


Room: TypeAlias = dict[Waiter[Any], None]
"""Waiters that wait for the same kind of news, in the order they came."""


def notify(room: Room) -> bool:
    woken = [waiter for waiter in list(room) if waiter.poll()]
    return bool(woken)


class EveryStep(trio.abc.Instrument):
    """Polls a waiter after each task step, so that a passing state is not missed."""

    def __init__(self, waiter: Waiter[Any]) -> None:
        self._waiter = waiter

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        self._waiter.poll()
