"""Moves the clock when nothing else can move, and turns a hang into a report.

The run loop calls in here at two points: with each batch of runnable tasks, and whenever it is idle.
So there is no watchdog task and no deadline that the code under test could see.
"""

import math
import random
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

import outcome
import trio
from trio.lowlevel import Task

from .._data.failures import Stalled, WaitTimeout
from .._data.values import check_seconds
from .clock import Clock, real_time, tolerance
from .ledger import Aborted, Ledger
from .limits import Limits
from .outside import POLL, Outside
from .sites import descendants
from .threads import debugging
from .trio_internals import Loop, throw
from .waits import EveryStep, Room, Waiter, notify

__tracebackhide__ = True

T = TypeVar("T")

_MOST_ABORTS = 20
_CHATTER = 5


class Witness(Protocol):
    """Knows the requests, gates and jobs behind a stall."""

    def abandon(self) -> None: ...

    def blame_job(self) -> BaseException | None: ...

    def report(self, reason: str, advice: str = "") -> str: ...


class Watch:
    def __init__(self, clock: Clock, limits: Limits, ledger: Ledger, witness: Witness, seed: int) -> None:
        self._clock = clock
        self._limits = limits
        self._ledger = ledger
        self._witness = witness
        self._seed = seed
        self.loop = Loop(clock.mock)
        self.outside = Outside(self.loop, limits)
        self.body = trio.lowlevel.current_task()
        self.order: Callable[[list[Task]], None] = self._first_order
        self.idle_steps = 0
        self._steps_before_advance = 0
        self._spent = 0.0
        self._aborts = 0
        self._held = 0.0
        self._thread_excuse: float | None = None
        self.waiters: Room = {}
        self._timed: Room = {}
        self._polled: Room = {}
        self.rescuers: list[Callable[[], bool]] = []
        """Asked before a wait is called a stall. One that has set something in motion returns true."""

    async def wait(self, waiter: Waiter[T], room: Room | None, within: float | None = None) -> T:
        """Wait for news in `room`; with no room, for any task step. It is one checkpoint, early or late."""
        if within is not None:
            waiter.within = check_seconds("within", within)
            waiter.deadline = self._clock.read() + within
        await trio.lowlevel.checkpoint_if_cancelled()
        if (result := waiter.check()) is not None:
            await trio.lowlevel.cancel_shielded_checkpoint()
            return result
        if room is not None:
            return await self._park(waiter, room)
        trio.lowlevel.add_instrument(instrument := EveryStep(waiter))
        try:
            return await self._park(waiter, self._polled)
        finally:
            trio.lowlevel.remove_instrument(instrument)

    async def advance(self, seconds: float) -> None:
        waiter: Waiter[Any] = Waiter(lambda: None, lambda: "for the other tasks to settle", blames_jobs=False)
        waiter.deadline = self._clock.target(seconds) if seconds else self._clock.read()
        self._steps_before_advance = self.idle_steps
        await self._park(waiter)

    def _park(self, waiter: Waiter[T], *rooms: Room) -> Awaitable[T]:
        if self.loop.patience > POLL:  # left from a wait for the clock's own threshold
            self.loop.patience = 0
        timed = (self._timed,) if waiter.deadline < math.inf else ()
        return waiter.park(*rooms, self.waiters, *timed)

    def progress(self) -> None:
        """A request came, content was delivered or a job ended, so the test is not stuck."""
        self.idle_steps, self._held, self._thread_excuse = 0, 0.0, None

    def on_batch(self, batch: list[Task]) -> None:
        if len(batch) > 1:
            self.order(batch)
        self.idle_steps = steps = self.idle_steps + len(batch)
        if steps > self._limits.idle_steps:
            self._on_spin()

    def _first_order(self, batch: list[Task]) -> None:
        # Seeding takes as long as three checkpoints, and many tests never have two tasks runnable.
        self.order = random.Random(self._seed).shuffle
        self.order(batch)

    def on_idle(self) -> None:
        if self._polled and notify(self._polled):
            return
        now, timer = self._clock.read(), self.loop.next_timer()
        first = min(self._timed, key=lambda waiter: waiter.deadline, default=None)
        expiring = first if first and timer > first.deadline + tolerance(first.deadline) else None
        target = max(now, expiring.deadline if expiring else timer)
        threshold = self._threshold() if target < math.inf else 0
        if threshold == math.inf and not self._clock.mock.rate:  # that timer will never fire
            target, threshold = math.inf, 0

        advancing = first is not None and first.within is None
        if self.outside.holds(now, target, settling=advancing and target == now, advancing=advancing):
            self._hold()
        elif self._polled and notify(self._polled):  # a thread may have done its work and ended meanwhile
            self.loop.patience = 0
        elif self.loop.patience < threshold:  # be called again once the loop has been idle that long
            self.loop.patience = POLL if threshold == math.inf else threshold
        else:
            self.loop.patience = 0
            if target == math.inf:
                self._on_deadlock(timer - now)
            elif target > now:
                self._move(now, target)
            elif expiring:
                self._expire(expiring)

    def _threshold(self) -> float:
        """How long to be idle before a jump. The harness's own waits pass time whatever the clock says."""
        return (
            0 if any(waiter.passes_time for waiter in self.waiters) else self._clock.mock.autojump_threshold
        )

    def _hold(self) -> None:
        """Wait for outside work. A helper that only chatters, such as a server's log, gets a limit too."""
        self.loop.patience = POLL
        self._held += POLL
        if self._held > (most := _CHATTER * self._limits.real_seconds) and not debugging():
            self.stall(
                f"threads, subprocesses or sockets held the clock for over {most:g} real seconds, with no "
                "request, no delivered content and no job ending",
                "If that work is real, raise harness.limits.real_seconds.",
            )

    def _move(self, now: float, target: float) -> None:
        if any(waiter.within is None for waiter in self._timed):
            # An advance ends by itself, however many timers it fires. A loop of advances may not.
            self.idle_steps = self._steps_before_advance = min(self.idle_steps, self._steps_before_advance)
        elif self._spent + (target - now) > self._limits.virtual_seconds:
            if self._rescued():
                return
            self.stall(
                f"the next timer lies past limits.virtual_seconds ({self._limits.virtual_seconds:,} s)",
                "If the code should wait so long, use harness.advance() or raise that limit.",
            )
            return
        else:
            self._spent += target - now
        self.loop.set_time(target)

    def _expire(self, waiter: Waiter[Any]) -> None:
        if waiter.within is None:
            waiter.wake(outcome.Value(None))
            return
        error = self._witness.blame_job() if waiter.blames_jobs else None
        reason = f"waited {waiter.within:g} s of virtual time {waiter.describe()}"
        waiter.wake(outcome.Error(error or WaitTimeout(self._witness.report(reason))))

    def _rescued(self) -> bool:
        if rescued := any(rescue() for rescue in self.rescuers):
            self._spent = 0.0
        return rescued

    def _on_deadlock(self, to_timer: float) -> None:
        if self._rescued():
            return
        advice = ""
        if self.outside.kinds:
            advice = (
                f"The harness gave {self.outside.kinds[0].value[0]} {self._limits.real_seconds:g} real "
                "seconds. If that is too little, raise harness.limits.real_seconds."
            )
        elif to_timer < math.inf:
            advice = (
                f"A timer is due in {to_timer:g} s, but this test's clock does not jump by itself. "
                "Move it with harness.advance(), or drop the mock_clock fixture."
            )
        self.stall("nothing can run any more", advice)

    def _on_spin(self) -> None:
        if trio.testing.active_thread_count():  # the spinning may be a poll for that thread's work
            self._thread_excuse = self._thread_excuse or real_time()
            if real_time() - self._thread_excuse < self._limits.real_seconds:
                self.idle_steps = 0
                return
        self.stall(
            f"tasks took {self._limits.idle_steps:,} steps with no request, no delivered content and no job "
            "ending",
            "Look for a loop that polls or spins. If the work is real, raise harness.limits.idle_steps.",
        )

    def stall(self, reason: str, advice: str = "") -> None:
        """Fail the test where it waits. If that has been tried, unwind every task."""
        self.progress()
        self._spent = 0.0
        if (reported := self._ledger.stall) is not None:
            self._abort(reported)
            return
        self._aborts = 0
        waiter = next((waiter for waiter in self.waiters if waiter.task is self.body), None)
        error = self._witness.blame_job() if waiter is None or waiter.blames_jobs else None
        if error is None:
            reason += f"; the test waits {waiter.describe()}" if waiter else ""
            error = self._ledger.record(Stalled(self._witness.report(reason, advice)))
        throw(self.body, error)

    def _abort(self, stall: Stalled) -> None:
        self._aborts += 1
        if self._aborts > _MOST_ABORTS:
            # Something catches BaseException, or a thread never returns: end the whole run.
            self._witness.abandon()
            stall.add_note("A task would not end. Look for a bare `except:` in a loop, or a stuck thread.")
            raise stall
        self.idle_steps = max(0, int(min(self._limits.idle_steps, 1e15)) - 1_000)
        for task in descendants(self.body):
            throw(task, Aborted(stall))
