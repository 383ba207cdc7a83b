import queue
import random
import threading
import time

import pytest
import tenacity
import trio
from trio.testing import MockClock, assert_checkpoints, wait_all_tasks_blocked

from trio_llm_harness import Misuse, Stalled, errors, open_harness, reply, run, sdk

STARTS = [
    0,
    0.1,
    1 / 3,
    12345.678,
    1e6 + 0.1,
    1.7e9 + 0.3,
    *(random.Random(n).uniform(0, 1e5) for n in range(20)),
]


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("before_opening", [True, False])
def test_boundaries_are_exact_from_any_start(start, before_opening):
    clock = MockClock(autojump_threshold=0)
    clock.jump(start if before_opening else 0)

    async def main():
        async with open_harness() as harness:
            await harness.advance(0 if before_opening else start)
            job = harness.start(trio.sleep, 2)
            await harness.advance(1.999)
            assert not job.done
            await harness.advance(0.001)
            assert job.done
            assert harness.now == (2 if before_opening else pytest.approx(start + 2, abs=1e-6))

    trio.run(main, clock=clock)


async def test_many_short_moves_do_not_drift(harness):
    await harness.advance(1e6)
    job = harness.start(trio.sleep, 2)
    for _ in range(1999):
        await harness.advance(0.001)
    assert not job.done
    await harness.advance(0.001)
    assert (job.done, harness.now) == (True, 1e6 + 2)


async def test_advance_fires_chained_timers_at_their_own_times(harness):
    seen = []

    async def tick():
        while True:
            await trio.sleep(0.1)
            seen.append(harness.now)

    harness.start(tick)
    await harness.advance(0.3)
    assert seen == [0.1, 0.2, 0.3]


async def test_settle_lets_no_time_pass(harness):
    job = harness.start(trio.sleep, 0.001)
    await harness.settle()
    assert (job.done, harness.now) == (False, 0)


async def test_trios_own_settling_still_works(harness, autojump_clock):
    job = harness.start(trio.sleep, 1)
    await wait_all_tasks_blocked()
    assert not job.done
    await job.result()
    assert autojump_clock.current_time() == 1


async def test_until_sees_a_passing_state_and_lets_time_pass(harness):
    seen = []

    async def count():
        await trio.sleep(3)
        for number in range(10):
            seen.append(number)
            await trio.lowlevel.checkpoint()

    harness.start(count)
    assert await harness.until(lambda: len(seen) == 2) is True
    assert harness.now == 3


async def test_until_raises_what_its_predicate_raises(harness):
    job = harness.start(trio.sleep, 1)
    with pytest.raises(ZeroDivisionError):
        await harness.until(lambda: job.done and 1 / 0)


async def test_waits_checkpoint_even_when_late(harness, llm):
    llm.push("ok")
    job = harness.start(llm.client.generate, "hi")
    await job.result()
    for wait in (llm.wait, job.result, job.interrupt, harness.settle, lambda: harness.until(lambda: True)):
        with assert_checkpoints():
            await wait()


async def test_a_worker_thread_causes_no_false_timeout(harness):
    for _ in range(20):
        with trio.fail_after(0.001):
            assert await trio.to_thread.run_sync(sum, range(100_000)) > 0
    assert harness.now == 0


async def test_patch_time_drives_tenacitys_deadline(harness, llm):
    llm.always(errors.OverloadedError())
    retrying = tenacity.AsyncRetrying(
        stop=tenacity.stop_after_delay(10), wait=tenacity.wait_fixed(2), reraise=True
    )
    await harness.advance(0.3)
    with harness.patch_time(), pytest.raises(errors.OverloadedError):
        await retrying(llm.client.generate, "hi")
    assert [call.started_at for call in llm.calls] == [0.3, 2.3, 4.3, 6.3, 8.3, 10.3]


async def test_patch_time_moves_every_clock_and_restores_it(harness):
    clocks = ["time", "monotonic", "perf_counter", "time_ns", "monotonic_ns", "perf_counter_ns"]
    real = [getattr(time, name) for name in clocks]
    with harness.patch_time():
        before = [getattr(time, name)() for name in clocks]
        await harness.advance(90)
        moved = [getattr(time, name)() - then for name, then in zip(clocks, before, strict=True)]
    assert moved == [90] * 3 + [90 * 10**9] * 3
    assert [getattr(time, name) for name in clocks] == real


async def test_a_clock_imported_inside_patch_time_is_not_frozen_after_it(harness):
    with harness.patch_time():
        from time import monotonic

        await harness.advance(1e6)
        inside = monotonic()
    assert monotonic() < inside
    with harness.patch_time():
        assert monotonic() == time.monotonic()


async def test_patch_time_blocks_may_overlap(harness):
    async def patched(seconds):
        with harness.patch_time():
            start = time.time()
            await trio.sleep(seconds)
            return time.time() - start

    real, job = time.time, harness.start(patched, 2)
    await harness.advance(0.5)
    assert [await patched(5), await job.result()] == [5, 2]
    assert time.time is real


def test_a_worker_that_is_older_than_the_test_is_waited_for():
    work = queue.Queue()
    worker = threading.Thread(target=lambda: work.get()())
    worker.start()
    while not work.not_empty._waiters:
        worker.join(0.001)

    async def test(harness):
        done, token = trio.Event(), trio.lowlevel.current_trio_token()
        work.put(lambda: (sum(range(500_000)), token.run_sync_soon(done.set)))
        with trio.fail_after(30):
            await done.wait()
        return harness.now

    assert run(test) == 0
    worker.join()


@pytest.mark.parametrize("options", [{"rate": 1e6}, {"autojump_threshold": 0.001}])
def test_a_clock_that_runs_or_jumps_late_still_fires_timers(options):
    async def main():
        async with open_harness() as harness:
            await trio.sleep(1000)
            assert harness.now >= 1000
            with harness.expect(Stalled):
                await trio.sleep_forever()

    trio.run(main, clock=MockClock(**options))


def test_a_clocks_threshold_is_waited_out_except_by_the_harnesss_own_waits():
    class Polls(trio.abc.Instrument):
        def before_io_wait(self, timeout):
            timeouts.append(timeout)
            if timeout > 100:
                clock.jump(1)
                trio.lowlevel.current_trio_token().run_sync_soon(int)

    async def main():
        async with open_harness() as harness:
            job = harness.start(trio.sleep, 1)
            await harness.until(lambda: job.done)
            assert max(timeouts) < 100
            await trio.sleep(1)
            assert max(timeouts) == 500

    clock, timeouts = MockClock(autojump_threshold=500), []
    trio.run(main, clock=clock, instruments=[Polls()])


async def test_a_wait_of_the_harness_moves_a_clock_that_does_not_jump(harness, llm, mock_clock):
    llm.push(reply.text("ok").paced(first=5))
    job = harness.start(llm.client.generate, "hi")
    await harness.until(lambda: job.done)
    assert harness.now == 5


async def test_until_stops_trying_its_predicate_when_it_is_cancelled(harness):
    tries = []
    with trio.move_on_after(1):
        await harness.until(lambda: tries.append(1))
    tries.clear()
    await harness.advance(1)
    assert not tries


def test_open_harness_asks_for_a_mock_clock():
    async def main():
        async with open_harness():
            pass

    with pytest.raises(Misuse, match="no MockClock"):
        trio.run(main)


def test_open_harness_hands_the_run_back_as_it_was():
    async def main():
        for _ in range(2):
            async with open_harness() as harness:
                await harness.advance(1)
        await trio.sleep(5)
        return trio.current_time()

    state, order = random.getstate(), trio._core._run._r
    assert trio.run(main, clock=MockClock(autojump_threshold=0)) == 7
    assert (random.getstate(), trio._core._run._r) == (state, order)


async def test_harnesses_do_not_nest(harness):
    with pytest.raises(Misuse, match="already open"):
        async with open_harness():
            pass


def test_a_seed_fixes_task_order_ids_and_jitter():
    async def test(harness):
        harness.llm.push(*[errors.ServerError()] * 4)
        harness.llm.always("ok")
        create = sdk.openai(harness.llm).chat.completions.create
        jobs = [harness.start(create, model="m", messages=[{"role": "user", "content": c}]) for c in "abcd"]
        return [(await job.result()).id for job in jobs], str(harness.timeline)

    first = run(test, seed=1)
    assert all(run(test, seed=1) == first for _ in range(10))
    assert run(test, seed=2) != first
