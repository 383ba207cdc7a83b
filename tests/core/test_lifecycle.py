"""What `run` does before and after the test's body."""

import contextlib
import gc
import random
import sys
import time

import pytest
import trio
from trio.testing import MockClock

from trio_llm_harness import HarnessError, Stalled, UnexpectedRequest, open_harness, run


def test_the_nurserys_tasks_are_cancelled_at_the_end():
    async def test(harness):
        harness.nursery.start_soon(trio.sleep_forever)
        return harness.nursery

    assert not run(test).child_tasks


def test_jobs_are_cancelled_together():
    async def work():
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(5)

    async def test(harness):
        harness.start(work), harness.start(work)
        return harness

    assert run(test).timeline[-1].time == 5


def test_the_global_random_is_handed_back():
    async def test(harness):
        return random.random()

    random.random()
    state = random.getstate()
    assert run(test, seed=7) == random.Random(7).random()
    assert random.getstate() == state


def test_a_failure_carries_its_own_runs_timeline():
    error = KeyError()

    async def test(harness, text):
        harness.timeline.note(text)
        raise error

    for text in ("first", "second"):
        with pytest.raises(KeyError):
            run(lambda harness, text=text: test(harness, text))
    [note] = error.__notes__
    assert note.startswith("Timeline:")
    assert note.endswith("second")


def test_a_forgiven_stall_that_killed_the_nursery_is_no_pass():
    async def test(harness):
        harness.nursery.start_soon(trio.sleep_forever)
        with harness.expect(Stalled):
            with contextlib.suppress(Stalled):
                await trio.sleep_forever()
            await trio.sleep_forever()
        await harness.advance(1)
        raise AssertionError("never reached")

    with pytest.raises(Stalled):
        run(test)


@pytest.mark.parametrize(("test", "seed"), [(None, 0), (trio.sleep, "seed")])
def test_bad_arguments_are_named(test, seed):
    with pytest.raises(TypeError, match="must be a"):
        run(test, seed=seed)


def test_a_run_loop_that_dies_leaves_nothing_behind():
    class Signal(trio.abc.Instrument):
        """As a signal handler that raises inside Trio's own code."""

        def after_io_wait(self, timeout):
            clock.deadline_to_sleep_time = lambda deadline: sys.exit("terminated")

    async def test(harness):
        nonlocal clock
        clock = trio.lowlevel.current_clock()
        with harness.patch_time():
            trio.lowlevel.add_instrument(Signal())
            await trio.sleep(1)

    clock, real = None, time.time
    with pytest.raises(SystemExit, match="terminated"):
        run(test)
    assert time.time is real
    gc.collect()
    assert run(lambda harness: harness.settle()) is None


def test_a_cancellation_from_outside_passes_unless_it_would_hide_a_recorded_error():
    async def main(swallows):
        with trio.move_on_after(1) as scope:
            async with open_harness() as harness:
                if swallows:
                    with contextlib.suppress(UnexpectedRequest):
                        await harness.llm.client.generate("hi")
                await trio.sleep(2)
        return scope.cancelled_caught

    assert trio.run(main, False, clock=MockClock(autojump_threshold=0))
    with pytest.raises(UnexpectedRequest):
        trio.run(main, True, clock=MockClock(autojump_threshold=0))


@pytest.mark.parametrize("kind", [KeyboardInterrupt, pytest.skip.Exception])
def test_ctrl_c_and_a_skip_win_over_a_recorded_error(kind):
    async def test(harness):
        with contextlib.suppress(UnexpectedRequest):
            await harness.llm.client.generate("hi")
        raise kind

    with pytest.raises(kind):
        run(test)


def test_the_bodys_failure_and_a_tasks_are_both_reported():
    async def crashes_when_cancelled():
        try:
            await trio.sleep_forever()
        finally:
            raise KeyError("task")

    async def test(harness):
        harness.nursery.start_soon(crashes_when_cancelled)
        await harness.settle()
        raise ValueError("body")

    with pytest.RaisesGroup(ValueError, KeyError):
        run(test)


def test_a_failure_keeps_its_own_cause_and_context():
    async def test(harness):
        try:
            raise KeyError("context")
        except KeyError:
            raise ValueError("mine") from HarnessError("cause")

    with pytest.raises(ValueError, match="mine") as caught:
        run(test)
    assert (type(caught.value.__context__), type(caught.value.__cause__)) == (KeyError, HarnessError)


async def test_enter_raises_what_entering_raises(harness):
    @contextlib.asynccontextmanager
    async def broken():
        raise KeyError("entering")
        yield

    with pytest.raises(KeyError, match="entering"):
        await harness.enter(broken())


def test_an_exit_that_never_ends_is_cancelled_before_older_ones_are_left():
    left = []

    @contextlib.asynccontextmanager
    async def block(seconds):
        yield
        try:
            await trio.sleep(seconds)
        finally:
            left.append(seconds)

    async def test(harness):
        await harness.enter(block(1))
        await harness.enter(block(1e6))

    run(test)
    assert left == [1e6, 1]
