"""Nothing hangs: every way of getting stuck ends in a report."""

import contextlib
import gc
import threading
import time

import httpx2
import pytest
import trio
from trio.testing import MockClock

from trio_llm_harness import HarnessError, Stalled, WaitTimeout, errors, events, open_harness, reply, run, sdk


async def shielded_forever():
    with trio.CancelScope(shield=True):
        await trio.sleep_forever()


async def spin():
    while True:
        await trio.lowlevel.checkpoint()


async def shielded_spin():
    with trio.CancelScope(shield=True):
        await spin()


async def poll():
    while True:
        await trio.sleep(0.01)


async def swallowing():
    while True:
        with contextlib.suppress(Exception):
            await shielded_forever()


async def nested():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(shielded_forever)
        nursery.start_soon(shielded_spin)


async def shielded_clean_up():
    try:
        await trio.sleep_forever()
    finally:
        await shielded_forever()


async def sleep_for_years():
    await trio.sleep(1e9)


STUCK = [trio.sleep_forever, shielded_forever, spin, shielded_spin, poll, swallowing, nested]
STUCK += [shielded_clean_up, sleep_for_years]


async def in_the_body(harness, stuck):
    await stuck()


async def in_a_job(harness, stuck):
    await harness.start(stuck).result()


async def in_the_nursery(harness, stuck):
    harness.nursery.start_soon(stuck)
    await harness.llm.wait(1)


@pytest.mark.parametrize("place", [in_the_body, in_a_job, in_the_nursery])
@pytest.mark.parametrize("stuck", STUCK)
def test_every_hang_is_a_stall(place, stuck):
    async def test(harness):
        harness.limits.idle_steps = 500
        await place(harness, stuck)

    with pytest.raises((Stalled, ExceptionGroup)) as caught:
        run(test)
    assert isinstance(caught.value, Stalled) or (stuck is nested and place is in_the_body)


@pytest.mark.parametrize("stuck", [shielded_forever, shielded_clean_up, swallowing, spin])
@pytest.mark.parametrize("as_job", [True, False])
def test_a_task_that_will_not_end_fails_a_test_that_passed(stuck, as_job):
    async def test(harness):
        harness.limits.idle_steps = 500
        (harness.start if as_job else harness.nursery.start_soon)(stuck)

    with pytest.raises(Stalled, match=stuck.__name__):
        run(test)


def test_the_bodys_failure_wins_over_a_stall_in_the_clean_up():
    async def test(harness):
        harness.start(shielded_forever)
        await harness.settle()
        raise KeyError("mine")

    with pytest.raises(KeyError, match="Also: Stalled"):
        run(test)


@pytest.mark.parametrize("place", [in_the_body, in_a_job])
def test_a_task_that_swallows_everything_still_ends_the_run(place):
    async def retry():
        while True:
            with contextlib.suppress(BaseException):
                await trio.sleep(1)

    async def test(harness):
        harness.limits.idle_steps = 500
        with harness.patch_time(), sdk.intercept(harness.llm):
            await place(harness, retry)

    real = time.time, httpx2.AsyncHTTPTransport.handle_async_request
    with pytest.raises(Stalled, match="bare `except:`"):
        run(test)
    gc.collect()
    assert (time.time, httpx2.AsyncHTTPTransport.handle_async_request) == real


async def test_an_endless_stream_function_is_a_stall(harness, llm):
    async def endless(request):
        while True:
            yield events.TextDelta("t", "x")

    harness.limits.stream_events = 100
    llm.push(reply.stream(endless))
    with harness.expect(Stalled) as caught:
        async with llm.client.stream("hi") as stream:
            async for _ in stream:
                pass
    assert len(llm.calls[0].delivered) == 100
    assert "limits.stream_events" in str(caught.error)


async def test_spinning_while_a_thread_works_is_no_stall(harness):
    harness.limits.idle_steps, release = 50, threading.Event()
    job = harness.start(trio.to_thread.run_sync, release.wait)
    for _ in range(500):
        await trio.lowlevel.checkpoint()
    release.set()
    assert await job.result()


def test_spinning_beside_a_thread_that_never_ends_is_a_stall():
    release = threading.Event()

    async def test(harness):
        harness.limits.idle_steps, harness.limits.real_seconds = 50, 0.01
        harness.start(trio.to_thread.run_sync, release.wait, abandon_on_cancel=True)
        await spin()

    with pytest.raises(Stalled, match="polls or spins"):
        run(test)
    release.set()


async def test_short_sleeps_add_up_to_the_limit_on_virtual_time(harness):
    harness.limits.virtual_seconds = 10
    with harness.expect(Stalled) as caught:
        while True:
            await trio.sleep(1)
    assert "limits.virtual_seconds" in str(caught.error)
    assert harness.now == 10


async def test_a_plain_deadlock_gets_no_advice_on_timers(harness):
    with harness.expect(Stalled) as caught:
        await trio.sleep_forever()
    assert "A timer is due" not in str(caught.error)


async def test_a_request_is_progress(harness, llm):
    harness.limits.idle_steps = 50
    llm.always(errors.ServerError())
    for _ in range(200):
        with pytest.raises(errors.ServerError):
            await llm.client.generate("hi")
    assert len(llm.calls) == 200


async def advancing_for_ever(harness):
    while True:
        await harness.advance(1)


async def restarting_for_ever(harness):
    while True:
        await harness.start(trio.sleep, 0).result()


async def restarting_in_the_clean_up(harness):
    async def phoenix():
        try:
            await trio.sleep_forever()
        finally:
            harness.start(phoenix)

    harness.start(phoenix)


async def retrying_a_type_error(harness):
    while True:
        try:
            await harness.llm.client.generate(["not", "a", "request"])
        except TypeError:
            continue


async def waiting_on_chatter(harness):
    harness.limits.real_seconds = 0.01
    while True:
        await trio.to_thread.run_sync(time.sleep, 0.006)


@pytest.mark.parametrize(
    "loop",
    [
        advancing_for_ever,
        restarting_for_ever,
        restarting_in_the_clean_up,
        retrying_a_type_error,
        waiting_on_chatter,
    ],
)
def test_an_endless_loop_of_finite_things_is_a_stall(loop):
    async def test(harness):
        harness.limits.idle_steps, harness.limits.jobs = 500, 50
        await loop(harness)

    with pytest.raises(Stalled):
        run(test)


def test_a_swallowed_stall_still_fails():
    async def test(harness):
        with pytest.raises(Stalled):
            await harness.llm.wait(1)

    with pytest.raises(Stalled, match="for request #1, but none arrived"):
        run(test)


async def test_an_expected_stall_is_forgiven_and_the_test_goes_on(harness, llm):
    with llm.gate():
        llm.push("ok")
        job = harness.start(llm.client.generate, "hi")
        with harness.expect(Stalled) as caught:
            await job.result()
    assert "request #1 is held at gate 1" in str(caught.error)
    assert (await job.result()).text == "ok"


async def test_a_stall_names_a_scripted_hang(harness, llm):
    llm.push(reply.text("a").then_hang())
    with harness.expect(Stalled) as caught:
        await llm.client.generate("hi")
    assert "request #1 hangs, as scripted" in str(caught.error)


async def test_endless_pings_are_a_stall(harness, llm):
    harness.limits.idle_steps = 500
    llm.push(reply.text("a").then_hang(keepalive=1))
    messages = [{"role": "user", "content": "hi"}]
    stream = await sdk.openai(llm).chat.completions.create(model="m", messages=messages, stream=True)
    with harness.expect(Stalled):
        async with stream:
            async for _ in stream:
                pass
    assert 100 < harness.now < 500


@pytest.mark.parametrize("as_job", [True, False])
def test_a_runaway_loop_is_a_stall_even_if_it_swallows_errors(as_job):
    async def loop(llm):
        while True:
            with contextlib.suppress(Exception):
                await llm.client.generate("again")

    async def test(harness):
        harness.limits.requests = 10
        harness.llm.always(errors.ServerError())
        await (harness.start(loop, harness.llm).result() if as_job else loop(harness.llm))

    with pytest.raises(Stalled, match=r"request #11 passes limits\.requests"):
        run(test)


async def test_advance_spends_no_limit(harness):
    harness.limits.idle_steps, harness.limits.virtual_seconds = 100, 1
    harness.start(poll)
    await harness.advance(10)
    assert harness.now == 10


async def test_delivered_content_is_progress(harness, llm):
    harness.limits.idle_steps = 50
    llm.push(reply.text(*"x" * 500))
    async with llm.client.stream("hi") as stream:
        assert len([event async for event in stream]) == 505


@pytest.mark.parametrize("within", [None, 5])
async def test_a_wait_raises_the_job_failure_that_stalls_it(harness, llm, within):
    async def crash():
        raise KeyError("boom")

    harness.start(crash)
    await harness.settle()
    await harness.advance(1)
    with pytest.raises(KeyError):
        await llm.wait(1, within=within)


@pytest.mark.parametrize("within", [0, 4.999])
async def test_within_bounds_a_wait(harness, llm, within):
    async def later():
        await trio.sleep(5)
        await llm.client.generate("hi")

    llm.push("ok")
    harness.start(later)
    with pytest.raises(WaitTimeout, match="for request #1, but none arrived"):
        await llm.wait(1, within=within)
    assert harness.now == within
    assert (await llm.wait(1, within=5 - within)).started_at == 5


async def test_a_clock_that_does_not_jump_is_named(harness, mock_clock):
    job = harness.start(trio.sleep, 5)
    with harness.expect(Stalled) as caught:
        await job.result()
    assert "does not jump by itself" in str(caught.error)
    mock_clock.jump(2)
    await harness.advance(3)
    assert job.done


def test_open_harness_finds_a_deadlock_under_a_still_clock():
    async def main():
        async with open_harness():
            await trio.Event().wait()

    with pytest.raises(Stalled, match=r"await trio.Event\(\).wait\(\)"):
        trio.run(main, clock=MockClock())


def test_open_harness_ends_a_run_whose_task_swallows_everything():
    async def main():
        async with open_harness() as harness:
            with harness.patch_time():
                while True:
                    with contextlib.suppress(BaseException):
                        await trio.sleep_forever()

    real = time.time
    with pytest.raises(trio.TrioInternalError) as caught:
        trio.run(main, clock=MockClock(autojump_threshold=0))
    assert isinstance(caught.value.__cause__, Stalled)
    assert time.time is real


def test_cancelling_the_harness_nursery_is_no_pass():
    async def test(harness):
        harness.nursery.cancel_scope.cancel()
        await harness.settle()
        raise AssertionError("never reached")

    with pytest.raises(HarnessError, match="cut short"):
        run(test)
