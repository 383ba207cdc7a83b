"""Opening and closing a harness.

It has two shells. `watching` holds the clock and gives the verdict; `hosting`, inside it, holds the
nursery. pytest sets up the fixtures that do not use the harness between the two, so that they are
watched too, and outlive the jobs that use them.
"""

import random
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TypeVar

import trio
from trio.testing import MockClock

from .._data.failures import HarnessError, Misuse, Stalled
from .._data.values import check_function, wrong_type
from .alarm import Alarm
from .asyncgens import keep_sdk_generators
from .executors import note_submissions
from .explorer import Explorer
from .forgotten import catch_missing_awaits, record_unentered
from .harness import Harness
from .job import call_async
from .ledger import FAILURES, Aborted, leaves, without_aborts
from .trio_internals import close_run_loop
from .verdict import verdict
from .world import World

__tracebackhide__ = True

T = TypeVar("T")

MOST_TIMELINE_LINES = 120
_TIMELINE_NOTE = "Timeline:\n"

_this_thread = threading.local()


@contextmanager
def watching(seed: int, explorer: Explorer | None = None) -> Iterator[Harness]:
    if not isinstance(seed, int):
        raise wrong_type("seed", "a whole number", seed)
    clock = trio.lowlevel.current_clock()
    if not isinstance(clock, MockClock):
        raise Misuse(
            "the harness needs virtual time, and this Trio run has no MockClock. Start it with "
            "trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0)), or use run(test)."
        )
    world = World(clock, seed, explorer)
    on_batch = explorer.attach(world) if explorer else world.watch.on_batch
    with world.cleanup as cleanup:
        cleanup.enter_context(world.watch.loop.hooked(on_batch, world.watch.on_idle))
        _this_thread.world = world
        cleanup.callback(delattr, _this_thread, "world")
        cleanup.enter_context(keep_sdk_generators())
        cleanup.enter_context(catch_missing_awaits(world))
        note_submissions(cleanup)
        cleanup.callback(random.setstate, random.getstate())
        random.seed(seed)  # the SDKs draw their jitter from it
        failure: BaseException | None = None
        try:
            yield Harness(world)
        except BaseException as error:
            failure = _own_failure(world, error)
            # A skip or Ctrl-C passes as it is. A cancellation must not hide what was recorded.
            if failure is not None and not isinstance(failure, FAILURES):
                if not (isinstance(failure, trio.Cancelled) and world.ledger.errors):
                    raise
                failure = None
        finally:
            world.closed = True
        failure = verdict(world, failure)
    if failure is not None:
        raise_as_is(failure)


def _own_failure(world: World, error: BaseException) -> BaseException | None:
    for leaf in leaves(error):
        if isinstance(leaf, Aborted) and world.ledger.stall is None:
            world.ledger.record(leaf.stall)  # forgiven, but it still cut the test short
    return without_aborts(error)


@asynccontextmanager
async def hosting(harness: Harness) -> AsyncIterator[None]:
    world = harness._world
    if world.explorer is not None:  # the batch that is running began before the explorer could see it
        await trio.lowlevel.cancel_shielded_checkpoint()
    async with lone_failure_nursery(lambda error: _own_failure(world, error)) as world.hosted_by:
        try:
            yield
        except FAILURES:
            record_unentered(world)
            await _wind_down(world, settle=False)
            raise
        record_unentered(world)
        await _wind_down(world, settle=True)


async def _wind_down(world: World, *, settle: bool) -> None:
    world.watch.outside.ending = True
    # A stall in here has been recorded, and the nursery's exit deals with whatever is left.
    with trio.CancelScope(shield=True), suppress(Stalled, Aborted):
        if settle:
            await world.watch.advance(0)
        holders = {entered.job for entered in world.entered}
        while jobs := [job for job in world.running if job not in holders]:
            for job in jobs:
                job.cancel()
            for job in jobs:
                await job.interrupt()
        for entered in reversed(world.entered):
            await entered.exit()


@asynccontextmanager
async def lone_failure_nursery(
    sift: Callable[[BaseException], BaseException | None] = lambda error: error,
) -> AsyncIterator[trio.Nursery]:
    """A nursery that is cancelled when its block ends, and adds no group round a single failure."""
    errors: list[BaseException] = []
    finished = False
    try:
        async with trio.open_nursery(strict_exception_groups=True) as nursery:
            try:
                yield nursery
            except FAILURES as error:
                errors.append(error)  # kept out of the nursery, which would copy a group
            finished = True
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        others = [error for error in map(sift, group.exceptions) if error is not None]
        # A stall in the clean-up after a failure has been recorded, and will be shown as a note.
        errors += [error for error in others if not isinstance(error, Stalled | trio.Cancelled)]
        errors = errors or others[:1]
    else:
        if not finished:
            raise HarnessError(
                "the test was cut short: something cancelled the nursery that it runs in. Give code that "
                "cancels its nursery one of its own, with `await harness.enter(trio.open_nursery())`."
            )
    if errors:
        raise_as_is(errors[0] if len(errors) == 1 else BaseExceptionGroup("several tasks failed", errors))


def raise_as_is(error: BaseException) -> None:
    """Raise without making the exception that is being handled its context."""
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context


@asynccontextmanager
async def open_harness(*, seed: int = 0) -> AsyncIterator[Harness]:
    """Open a harness inside a Trio run that has a `MockClock`. Leaving runs the end-of-test checks."""
    with _timeline_as_note() as opened, watching(seed) as harness:
        opened.append(harness)
        async with hosting(harness):
            yield harness


@contextmanager
def _timeline_as_note() -> Iterator[list[Harness]]:
    opened: list[Harness] = []
    try:
        yield opened
    except Exception as error:
        if opened and opened[0].timeline:
            notes = [note for note in getattr(error, "__notes__", ()) if not note.startswith(_TIMELINE_NOTE)]
            error.__notes__ = [*notes, _TIMELINE_NOTE + opened[0].timeline.render(MOST_TIMELINE_LINES)]
        raise


def refuse_inside_trio(what: str, instead: str) -> None:
    if trio.lowlevel.in_trio_run():
        raise Misuse(
            f"{what} starts a Trio run of its own, so it cannot be called from async code. Call it from a "
            f"plain `def`, or {instead}."
        )


def run_trio(
    main: Callable[[], Awaitable[T]],
    clock: trio.abc.Clock | None = None,
    instruments: Sequence[trio.abc.Instrument] = (),
) -> T:
    """`trio.run` under virtual time. If the run loop dies, its harness is abandoned."""
    refuse_inside_trio("this", "use the harness fixture or open_harness()")
    alarm = Alarm(_open_world)
    try:
        with alarm:
            result = trio.run(main, clock=clock or MockClock(autojump_threshold=0), instruments=instruments)
    except BaseException as error:
        close_run_loop(error)
        failure = _behind(error, alarm.failure)
        if failure is error:
            raise
    else:
        if alarm.failure is None:
            return result
        failure = alarm.failure
    finally:
        if (world := _open_world()) is not None:
            world.abandon()
    raise failure


def _open_world() -> World | None:
    return getattr(_this_thread, "world", None)


def _behind(error: BaseException, timeout: BaseException | None) -> BaseException:
    """What to report for a run that ended in `error`."""
    if timeout is not None and not isinstance(error, KeyboardInterrupt):
        return timeout
    cause = error.__cause__
    # An unbreakable stall ends the run from inside Trio's loop, as does any signal handler that raises.
    ours = isinstance(cause, HarnessError) or not isinstance(cause, Exception)
    return cause if isinstance(error, trio.TrioInternalError) and cause is not None and ours else error


def run(test: Callable[[Harness], Awaitable[T]], *, seed: int = 0) -> T:
    """Run `await test(harness)` under virtual time, without pytest, and return its value.

    The same seed gives the same task order, ids, jitter and timeline. A failure is raised as itself,
    with the timeline as a note.
    """
    check_function("the test", test)

    async def main() -> T:
        async with open_harness(seed=seed) as harness:
            return await call_async("the test", test, harness)

    return run_trio(main)
