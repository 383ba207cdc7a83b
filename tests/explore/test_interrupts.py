import asyncio
import itertools

import pytest
import trio

from trio_llm_harness import Counterexample, Misuse, NotRepeatable, Stalled, errors, explore, reply

from ..wire.drivers import DRIVERS
from .bugs import lock_order
from .runtimes import OnTrio

STEPS = 5


async def count(state, pause, steps=STEPS):
    for state["at"] in range(1, steps + 1):
        await pause(0)
    state["at"] = "end"


async def in_child(state):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(count, state, trio.sleep)


async def in_started_grandchild(state):
    async def child(task_status):
        task_status.started()
        await in_child(state)

    async with trio.open_nursery() as nursery:
        await nursery.start(child)


async def in_asyncio_child(state):
    await asyncio.create_task(count(state, asyncio.sleep))


STARTS = {
    "job": lambda harness, state: harness.start(count, state, trio.sleep),
    "sleeps": lambda harness, state: harness.start(count, state, lambda _: trio.sleep(1)),
    "child": lambda harness, state: harness.start(in_child, state),
    "grandchild": lambda harness, state: harness.start(in_started_grandchild, state),
    "stub": lambda harness, state: harness.start(harness.stub(count), state, trio.sleep),
    "asyncio": lambda harness, state: harness.start_asyncio(count, state, asyncio.sleep),
    "asyncio child": lambda harness, state: harness.start_asyncio(in_asyncio_child, state),
}


@pytest.mark.parametrize("start", ["job", "sleeps", "asyncio"])
def test_one_run_for_each_checkpoint_one_before_them_and_one_with_none(start):
    seen = []

    async def test(harness):
        state, found = {"at": 0}, []
        fired = await STARTS[start](harness, state).interrupt_anywhere(lambda: found.append(state["at"]))
        assert (fired, state["at"]) == (bool(found), "end")
        seen.append(found)

    assert explore(test).runs == STEPS + 2
    assert seen == [[], *([at] for at in range(STEPS + 1))]


@pytest.mark.parametrize("start", STARTS)
def test_a_cancel_lands_in_every_window(start):
    seen = set()

    async def test(harness):
        state = {"at": 0}
        job = STARTS[start](harness, state)
        await job.interrupt_anywhere()
        assert job.done
        seen.add(state["at"])

    assert explore(test).exhausted
    assert seen >= {*range(1, STEPS + 1), "end"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("start", STARTS)
def test_an_async_action_begins_in_every_window(start, seed):
    seen = set()

    async def test(harness):
        state = {"at": 0}

        async def look():
            seen.add(state["at"])

        await STARTS[start](harness, state).interrupt_anywhere(look)

    explore(test, seed=seed)
    assert seen >= {*range(1, STEPS + 1)}


@pytest.mark.parametrize("start", ["job", "child", "asyncio"])
def test_the_harness_sweeps_every_other_task(start):
    seen = set()

    async def test(harness):
        state, other = {"at": 0}, {"at": 0}
        STARTS[start](harness, state)
        harness.nursery.start_soon(count, other, trio.sleep)
        await harness.interrupt_anywhere(lambda: seen.update([("job", state["at"]), ("task", other["at"])]))
        assert state == other == {"at": "end"}

    explore(test)
    assert seen == {*itertools.product(("job", "task"), (*range(STEPS + 1), "end"))}


def test_another_jobs_checkpoints_do_not_count():
    async def test(harness):
        harness.start(count, {}, trio.sleep, 50)
        await harness.start(count, {}, trio.sleep).interrupt_anywhere()

    assert explore(test).runs == STEPS + 2


def test_two_sweeps_at_once_cover_every_pair():
    seen = set()

    async def test(harness):
        states, found = [{"at": 0}, {"at": 0}], [None, None]

        async def sweep(index):
            job = harness.start(count, states[index], trio.sleep, 2)
            await job.interrupt_anywhere(lambda: found.__setitem__(index, states[index]["at"]))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(sweep, 0)
            nursery.start_soon(sweep, 1)
        seen.add(tuple(found))

    assert explore(test).runs == 16
    assert seen == {*itertools.product((None, 0, 1, 2), repeat=2)}


def test_checkpoints_that_exist_only_after_another_choice_are_covered():
    seen = []

    async def test(harness):
        state, found = {"at": 0}, []

        async def work():
            await trio.sleep(0)
            state["steps"] = harness.choose(1, 3)
            await count(state, trio.sleep, state["steps"])

        await harness.start(work).interrupt_anywhere(lambda: found.append(state["at"]))
        if found and found[0]:
            seen.append((state["steps"], *found))

    explore(test)
    assert sorted(seen) == [(1, 1), (3, 1), (3, 2), (3, 3)]


@pytest.mark.parametrize("name", DRIVERS)
def test_an_interrupt_lands_between_all_chunks_of_each_sdk(name):
    seen = set()

    async def test(harness):
        harness.llm.push(reply.text("a", "b", "c"))
        driver = DRIVERS[name](harness.llm)
        await harness.start(driver.ask, mode="stream").interrupt_anywhere()
        seen.add(driver.answer.text)

    explore(test)
    assert seen == {"", "a", "ab", "abc"}


@pytest.mark.parametrize("wait", [trio.sleep_forever, lambda: trio.sleep(1e9)])
def test_a_job_that_would_stall_is_interrupted_there(wait):
    async def test(harness):
        job = harness.start(wait)
        assert await job.interrupt_anywhere()
        assert job.cancelled

    assert explore(test).runs == 3


def test_an_async_action_can_end_a_job_that_would_stall():
    async def test(harness):
        stop = trio.Event()

        async def action():
            await trio.sleep(1)
            stop.set()

        assert await harness.start(stop.wait).interrupt_anywhere(action)

    assert explore(test, schedules=10).runs == 13


def test_an_endless_job_is_interrupted_in_sampled_orders_too():
    async def test(harness):
        assert await harness.start(trio.sleep_forever).interrupt_anywhere()

    assert explore(test, schedules=30).runs == 33


def test_an_interrupt_does_not_hide_a_deadlock_that_only_some_orders_have():
    async def test(harness):
        await harness.start(lock_order, OnTrio(harness), False).interrupt_anywhere(lambda: None)

    async def cancelling(harness):
        await harness.start(lock_order, OnTrio(harness), False).interrupt_anywhere()

    for each in (test, cancelling):
        with pytest.raises(Counterexample) as caught:
            explore(each, schedules=500)
        assert isinstance(caught.value.__cause__, Stalled)


def test_a_job_that_stalls_after_its_interrupt_fails():
    async def deaf():
        with trio.CancelScope(shield=True):
            await trio.sleep_forever()

    async def test(harness):
        await harness.start(deaf).interrupt_anywhere()

    with pytest.raises(Counterexample, match="could go no further") as caught:
        explore(test)
    assert isinstance(caught.value.__cause__, Stalled)


async def ended_job(harness):
    job = harness.start(trio.sleep, 1)
    await job.result()
    await job.interrupt_anywhere()


async def job_with_no_checkpoint(harness):
    await harness.start(count, {}, None, 0).interrupt_anywhere()


async def settled_harness(harness):
    harness.start(trio.sleep, 1)
    await harness.settle()
    await harness.interrupt_anywhere(lambda: None)


@pytest.mark.parametrize("test", [ended_job, job_with_no_checkpoint, settled_harness])
def test_a_sweep_with_nothing_to_interrupt_is_an_error(test):
    with pytest.raises(Misuse, match=r"nothing to interrupt.*\n.*test_interrupts.py"):
        explore(test)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("start", ["job", "child", "asyncio"])
@pytest.mark.parametrize("at", [1, STEPS])
def test_an_error_in_the_action_fails_the_run(start, is_async, at):
    async def test(harness):
        state = {"at": 0}

        def action():
            if state["at"] == at:
                raise KeyError("from the action")

        async def async_action():
            action()

        await STARTS[start](harness, state).interrupt_anywhere(async_action if is_async else action)

    with pytest.raises(Counterexample) as caught:
        explore(test)
    assert isinstance(caught.value.__cause__, KeyError)


def test_the_report_quotes_the_line_where_the_interrupt_landed():
    async def transfer(books):
        await trio.sleep(1)
        books["from"] -= 1
        await trio.sleep(2)  # the window
        books["to"] += 1

    async def test(harness):
        books = {"from": 1, "to": 0}
        await harness.start(transfer, books).interrupt_anywhere()
        assert sum(books.values()) == 1

    with pytest.raises(Counterexample, match=r"cancelled job transfer while .*:\d+: .*# the window"):
        explore(test)


def test_a_job_that_gets_shorter_is_not_repeatable():
    lengths = itertools.chain([5], itertools.repeat(2))

    async def test(harness):
        await harness.start(count, {}, trio.sleep, next(lengths)).interrupt_anywhere(lambda: None)

    with pytest.raises(NotRepeatable, match="with checkpoint 4"):
        explore(test)


def test_sampled_runs_interrupt_too():
    seen = []

    async def test(harness):
        state, found = {"at": 0}, [None]
        await STARTS["job"](harness, state).interrupt_anywhere(lambda: found.append(state["at"]))
        seen.append(found[-1])

    explore(test, schedules=60)
    assert set(seen[STEPS + 2 :]) == {None, *range(STEPS + 1)}


def test_checkpoints_that_exist_only_after_a_cut_are_covered():
    seen = set()

    async def test(harness):
        harness.llm.push(reply.text("a").break_anywhere())
        state = {"at": 0}

        async def work():
            try:
                await harness.llm.client.generate("hi")
            except errors.LLMError:
                await count(state, trio.sleep)

        await harness.start(work).interrupt_anywhere()
        seen.add(state["at"])

    assert explore(test).exhausted
    assert seen == {*range(STEPS + 1), "end"}


@pytest.mark.parametrize("library", [trio, asyncio])
def test_a_line_that_only_a_sampled_order_reaches_is_interrupted_too(library):
    def sweep(seed):
        reached, interrupted = set(), set()

        async def test(harness):
            state = {"at": None, "late": False}

            async def pause(checkpoints):
                for _ in range(checkpoints):
                    await library.sleep(0)

            async def other():
                await pause(40)
                state["late"] = True

            async def work():
                await pause(20)
                if state["late"]:
                    state["at"] = "first"
                    await pause(1)
                    state["at"] = "second"
                    await pause(1)
                    state["at"] = None
                    reached.update(["first", "second"])

            start = harness.start if library is trio else harness.start_asyncio
            start(other)
            await start(work).interrupt_anywhere()
            interrupted.add(state["at"])

        assert explore(test, schedules=8, seed=seed).exhausted
        assert interrupted >= reached
        return bool(reached)

    assert any([sweep(seed) for seed in range(4)])  # noqa: C419
