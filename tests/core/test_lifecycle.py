"""What `run` does before and after the test's body."""

import contextlib
import gc
import random
import sys
import time

import pytest
import trio

from trio_llm_harness import Stalled, run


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
