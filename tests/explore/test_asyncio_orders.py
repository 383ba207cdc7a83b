"""Sampled orders of asyncio tasks: which waits may lag, and which of asyncio's promises must hold."""

import asyncio
import contextlib
import itertools
from asyncio import sleep
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from trio_llm_harness import Counterexample, explore

from .runtimes import OnAsyncio, in_asyncio

WAITS = {
    "sleep(0)": lambda harness: sleep(0),
    "anyio": lambda harness: anyio.lowlevel.checkpoint(),
    "timer": lambda harness: sleep(1),
    "thread": lambda harness: asyncio.to_thread(int),
    "model": lambda harness: harness.llm.client.generate("hi"),
    "stub": lambda harness: harness.stub(sleep)(0),
}


@pytest.mark.parametrize("wait", WAITS)
def test_any_slow_wait_can_be_overtaken(wait):
    async def test(harness):
        harness.llm.always("ok")
        log = []

        async def work(name):
            await WAITS[wait](harness)
            log.append(name)

        for job in [harness.start_asyncio(work, name) for name in "ab"]:
            await job.result()
        assert log == ["a", "b"]

    assert explore(test).exhausted
    with pytest.raises(Counterexample, match=r"1\. ran work #2 while work #1 was at .*await WAITS") as caught:
        explore(test, schedules=7)
    with pytest.raises(Counterexample):
        explore(test, replay=caught.value.token)


def test_every_order_of_the_waits_of_a_small_program_is_reached():
    seen = set()

    async def program(on):
        log = []

        async def work(name):
            for _ in range(2):
                await sleep(0)
                log.append(name)

        await asyncio.gather(work("a"), work("b"))
        seen.add("".join(log))

    explore(in_asyncio(program), schedules=60)
    assert seen == {"".join(order) for order in itertools.permutations("aabb")}


def test_two_reads_can_end_in_one_turn_of_the_loop():
    sizes = set()

    async def test(harness):
        async def ask(lag):
            for _ in range(lag):
                await harness.stub(sleep)(0)

        async def race():
            tasks = [asyncio.create_task(ask(lag)) for lag in (1, 2)]
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            sizes.add(len(done))
            await asyncio.wait(tasks)

        await harness.start_asyncio(race).result()

    explore(test, schedules=200)
    assert sizes == {1, 2}


async def callbacks_and_new_tasks_are_first_in_first_out():
    log = []

    async def note(number):
        log.append(number)

    first = asyncio.create_task(note(0))
    asyncio.get_running_loop().call_soon(log.append, 1)
    second = asyncio.create_task(note(2))
    await sleep(0)
    assert (log, first.done(), second.done()) == ([0, 1, 2], True, True)


async def waiters_wake_in_order_and_at_once():
    log, event = [], asyncio.Event()

    async def wait(number):
        await event.wait()
        log.append(number)

    async with asyncio.TaskGroup() as group:
        for number in range(3):
            group.create_task(wait(number))
        await sleep(0)
        event.set()
        await sleep(0)
        assert log == [0, 1, 2]


async def a_lock_is_fair():
    log, lock = [], asyncio.Lock()

    async def take(number):
        async with lock:
            await sleep(0)
            log.append(number)

    await asyncio.gather(*map(take, range(4)))
    assert log == [0, 1, 2, 3]


async def a_cancel_does_not_wait_for_the_lag():
    async def spin():
        try:
            while True:
                await sleep(0)
        finally:
            ended.append(True)

    ended, task = [], asyncio.create_task(spin())
    await OnAsyncio().pause(2)
    task.cancel()
    await sleep(0)
    assert (task.cancelled(), ended) == (True, [True])


async def a_task_waits_again_after_a_cancel():
    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await sleep(0)
        await sleep(0)

    task = asyncio.create_task(stubborn())
    await sleep(0)
    task.cancel()
    await asyncio.wait([task])


async def timers_keep_their_order_and_their_time():
    loop = asyncio.get_running_loop()
    began, naps = loop.time(), [asyncio.create_task(sleep(seconds, seconds)) for seconds in (3, 1, 2)]
    async with asyncio.timeout(3.001):
        assert [await nap for nap in asyncio.as_completed(naps)] == [1, 2, 3]
    assert loop.time() == began + 3


async def a_single_worker_answers_in_order():
    log = []

    async def work(number):
        log.append(await asyncio.get_running_loop().run_in_executor(pool, int, number))

    with ThreadPoolExecutor(1) as pool:
        await asyncio.gather(*map(work, range(3)))
    assert log == [0, 1, 2]


async def a_thread_raises_and_can_be_left():
    with pytest.raises(ValueError, match="invalid literal"):
        await asyncio.to_thread(int, "x")
    task = asyncio.create_task(asyncio.to_thread(int, "1"))
    await sleep(0)
    task.cancel()
    await asyncio.wait([task])


LIBRARY = {"sleep": sleep}
SOURCE = """
async def count(log, name):
    for _ in range(3):
        await sleep(0)
        log.append(name)

async def poll(done):
    while not done:
        await sleep(0)
"""
exec(compile(SOURCE, "site-packages/library.py", "exec"), LIBRARY)


async def a_library_may_count_turns_of_the_loop():
    log = []
    await asyncio.gather(*(LIBRARY["count"](log, name) for name in "ab"))
    assert "".join(log) == "ababab"


async def a_library_may_poll_for_a_task_that_lags():
    done = []
    poller = asyncio.create_task(LIBRARY["poll"](done))
    await OnAsyncio().pause(3)
    done.append(True)
    await poller


@pytest.mark.parametrize(
    "promise",
    [
        callbacks_and_new_tasks_are_first_in_first_out,
        waiters_wake_in_order_and_at_once,
        a_lock_is_fair,
        a_cancel_does_not_wait_for_the_lag,
        a_task_waits_again_after_a_cancel,
        timers_keep_their_order_and_their_time,
        a_single_worker_answers_in_order,
        a_thread_raises_and_can_be_left,
        a_library_may_count_turns_of_the_loop,
        a_library_may_poll_for_a_task_that_lags,
    ],
)
def test_what_asyncio_promises_holds_in_every_order(promise):
    async def test(harness):
        other = harness.start_asyncio(OnAsyncio().pause, 5)
        await harness.start_asyncio(promise).result()
        await other.result()

    assert explore(test, schedules=22).schedules == 22


def test_a_wait_of_the_tests_returns_before_the_loop_goes_on():
    async def test(harness):
        harness.llm.always("hi")

        async def ask_twice():
            await harness.llm.client.generate("x")
            await harness.llm.client.generate("y")

        job = harness.start_asyncio(ask_twice)
        harness.start_asyncio(OnAsyncio().pause, 9)
        await harness.llm.wait(1)
        assert len(harness.llm.requests) == 1
        await job.result()

    assert explore(test, schedules=33).schedules == 33


def test_sleep_is_asyncios_own_again_afterwards():
    before = dict(vars(asyncio.tasks))
    explore(in_asyncio(OnAsyncio.pause), schedules=2)
    assert vars(asyncio.tasks) == before
