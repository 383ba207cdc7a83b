"""The harness's own parts under every interrupt and many orders. The end-of-test checks do much work."""

import asyncio

import openai
import pytest
import trio

from trio_llm_harness import errors, events, reply, sdk

from ..wire.drivers import DRIVERS


async def generated(request):
    yield events.TextStart("t")
    for chunk in "ab":
        await trio.sleep(0)
        yield events.TextDelta("t", chunk)
    yield events.TextEnd("t")
    yield events.Finish()


async def thought_over(request):
    await trio.sleep(1)
    return reply.text("a", "b")


SCRIPTS = {
    "plain": reply.text("a", "b"),
    "paced": reply.text("a", "b").paced(1, 1),
    "generated": reply.stream(generated),
    "async function": thought_over,
}


async def read(llm, streams=True):
    if not streams:
        return (await llm.client.generate("hi")).text
    async with llm.client.stream("hi") as stream:
        return "".join([event.text async for event in stream if event.is_delta])


def assert_all_ended(endpoint):
    assert {call.state for call in endpoint.calls} <= {"completed", "failed", "abandoned"}


@pytest.mark.explore(schedules=40)
@pytest.mark.parametrize("start", ["start", "start_asyncio"])
@pytest.mark.parametrize("script", SCRIPTS)
async def test_an_interrupted_reader_leaves_the_model_usable(harness, llm, script, start):
    llm.always(SCRIPTS[script])
    other = harness.start(read, llm)
    job = getattr(harness, start)(read, llm, harness.choose(True, False))
    await job.interrupt_anywhere()
    assert job.cancelled or await job.result() == "ab"
    assert await other.result() == await read(llm) == "ab"
    assert_all_ended(llm)


@pytest.mark.explore(schedules=10)
@pytest.mark.parametrize("start", ["start", "start_asyncio"])
@pytest.mark.parametrize("name", DRIVERS)
async def test_an_interrupted_sdk_call_leaves_the_model_usable(harness, llm, name, start):
    llm.always(SCRIPTS["generated"])
    job = getattr(harness, start)(DRIVERS[name](llm).ask, mode=harness.choose("whole", "stream"))
    await job.interrupt_anywhere()
    assert job.cancelled or (await job.result()).text == "ab"


@pytest.mark.explore(schedules=10)
async def test_clients_that_the_code_builds_repeat_exactly(harness, llm):
    async def ask():
        async with openai.AsyncOpenAI(base_url="http://127.0.0.1:9/v1") as client:
            await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])

    llm.push(errors.RateLimitError())
    llm.always("ok")
    with sdk.intercept(llm):
        jobs = [harness.start(ask), harness.start(ask)]
        await harness.interrupt_anywhere(jobs[0].cancel)
        await jobs[1].result()


@pytest.mark.explore(schedules=150)
async def test_a_gate_reports_each_caller_once(harness, llm):
    llm.always("ab")
    with llm.gate() as gate:
        jobs = [harness.start(read, llm) for _ in range(3)]
        first = await gate.started()
        first.release()
        numbers = [first.number, (await gate.started()).number, (await gate.started()).number]
        await harness.interrupt_anywhere(harness.choose(*(job.cancel for job in jobs), gate.release))
    assert numbers == [1, 2, 3]
    for job in jobs:
        await job.outcome()
    assert_all_ended(llm)


@pytest.mark.explore(schedules=100)
@pytest.mark.parametrize("shield", [False, True])
async def test_a_stub_counts_its_callers_through_any_interrupt(harness, shield):
    ended = []

    async def work():
        await trio.sleep(0)
        await trio.sleep(1)
        ended.append(True)

    stub = harness.stub(work, shield=shield)
    other = harness.start(stub)
    await harness.start(stub).interrupt_anywhere()
    await other.result()
    await harness.advance(2)
    assert stub.active == 0
    assert len(ended) == len(stub.calls) or not shield
    assert_all_ended(stub)


@pytest.mark.explore(schedules=100)
async def test_a_cancelled_wait_takes_no_call_with_it(harness, llm):
    llm.always(reply.manual())
    taken = []

    async def answer():
        taken.append(await llm.next_call())

    asker, waiter = harness.start(read, llm), harness.start(answer)
    await harness.interrupt_anywhere(waiter.cancel)
    (taken[0] if taken else await llm.next_call()).respond("ab")
    assert await asker.result() == "ab"


@pytest.mark.explore(schedules=100)
async def test_a_scenario_answers_by_hand_in_any_order(harness, llm):
    async def both():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(read, llm)
            nursery.start_soon(read, llm, False)

    async with harness.scenario(both):
        for _ in range(2):
            (await llm.next_call()).respond("ab")
    assert [call.state for call in llm.calls] == ["completed"] * 2


@pytest.mark.explore(schedules=100)
async def test_the_end_of_a_test_copes_with_work_at_any_stage(harness, llm):
    async def in_group():
        async with asyncio.TaskGroup() as group:
            group.create_task(read(llm))

    llm.always(reply.stream(generated).then_hang(after=harness.choose(0, 1, 2)))
    nursery = await harness.enter(trio.open_nursery())
    nursery.start_soon(read, llm)
    harness.start(read, llm)
    harness.start_asyncio(in_group)
    await llm.wait(harness.choose(1, 2, 3))
    assert llm.calls[0].state in ("pending", "streaming")
