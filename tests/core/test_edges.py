"""Edges of the core that a small slip in it would change, and no other test would notice."""

import gc

import pytest
import trio
from trio.testing import assert_checkpoints

from trio_llm_harness import (
    Misuse,
    Stalled,
    StreamLeak,
    UnexpectedRequest,
    UnhandledRequest,
    errors,
    events,
    reply,
    run,
)


async def read(llm):
    async with llm.client.stream("hi") as stream:
        return [event async for event in stream]


def texts(harness, lane):
    return [entry.text for entry in harness.timeline if entry.lane == lane]


@pytest.mark.parametrize("ending", ["end", "fail"])
async def test_an_answer_that_was_ended_by_hand_takes_no_more(harness, llm, ending):
    llm.push(reply.manual())
    job = harness.start(read, llm)
    call = await llm.next_call()
    call.end() if ending == "end" else call.fail(errors.ServerError())
    with pytest.raises(Misuse, match="it has been answered"):
        call.send(events.TextDelta("t", "late"))
    await job.outcome()


async def test_a_reply_with_only_a_pace_is_paced(harness, llm):
    llm.push(reply.text("a", "b", "c").paced(each=2))
    await read(llm)
    assert harness.now == 4


async def test_an_answer_given_by_hand_keeps_its_own_pace(harness, llm):
    llm.push(reply.manual())
    job = harness.start(read, llm)
    (await llm.next_call()).respond(reply.text("a", "b").paced(each=2))
    await job.result()
    assert harness.now == 2


async def test_only_deltas_of_a_stream_function_are_paced(harness, llm):
    async def script(request):
        for event in (events.TextDelta("t", "a"), events.TextDelta("t", "b"), events.TextEnd("t")):
            yield event

    llm.push(reply.stream(script).paced(each=2))
    await read(llm)
    assert harness.now == 2


async def test_a_stream_that_was_read_to_its_last_event_is_complete(llm):
    llm.push([events.TextDelta("t", "a")])
    async with llm.client.stream("hi") as stream:
        await anext(stream)
    assert llm.calls[0].state == "completed"


async def test_generate_waits_for_its_stream_functions_clean_up(harness, llm):
    async def script(request):
        try:
            yield events.TextDelta("t", "a")
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(3)

    llm.push(reply.stream(script))
    with trio.move_on_after(1):
        await llm.client.generate("hi")
    assert harness.now == 4


async def test_generate_refuses_a_reply_with_no_events(llm):
    llm.push([])
    with pytest.raises(errors.InvalidOutputError):
        await llm.client.generate("hi")


@pytest.mark.parametrize("scripted", ["ok", reply.text("a").then_fail(errors.ServerError())])
async def test_a_stream_that_has_ended_is_no_leak_and_stays_ended(llm, scripted):
    llm.push(scripted)
    with assert_checkpoints():
        stream = await llm.client.stream("hi").__aenter__()
    with pytest.raises((StopAsyncIteration, errors.ServerError)):
        while True:
            await anext(stream)
    assert [event async for event in stream] == []


async def test_a_stream_must_be_entered(llm):
    with pytest.raises(Misuse, match="enter the stream before reading it"):
        await anext(llm.client.stream("hi"))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_a_stream_that_only_the_collector_closed_is_a_leak(harness, llm):
    async def wrapped():
        async with llm.client.stream("hi") as stream:
            async for event in stream:
                yield event

    llm.push("ok")
    with harness.expect(StreamLeak) as caught:
        await anext(wrapped())
        gc.collect(0)
        await harness.settle()
        assert texts(harness, "request #1")[-1].startswith("left open by its caller")
    assert "closed only by the garbage collector" in str(caught.error)


async def test_a_stall_says_what_each_call_waits_for(harness, llm):
    tool = harness.stub(name="tool")
    llm.push(reply.manual())
    harness.start(read, llm)
    with tool.gate():
        harness.start(tool)
        assert (await tool.wait(1)).state == "pending"
    with harness.expect(Stalled) as caught:
        await trio.sleep_forever()
    for label in ("request #1", "tool call #1"):
        assert f"{label} waits for the test, which has not taken it" in str(caught.error)


async def test_cancelling_twice_or_late_leaves_one_line_in_the_timeline(harness):
    ended, running = harness.start(trio.sleep, 0), harness.start(trio.sleep_forever)
    await harness.settle()
    for job in (ended, running, running):
        job.cancel()
    assert [entry.lane for entry in harness.timeline if entry.kind == "interrupted"] == [running.label]
    assert texts(harness, ended.label)[0].startswith("started at ")


async def test_an_async_generator_is_no_job(harness):
    async def generator():
        yield

    with pytest.raises(TypeError, match="generator is an async generator"):
        harness.start(generator)


async def test_a_scenarios_own_failure_is_not_replaced_by_its_jobs(harness):
    async def crash():
        raise KeyError("job")

    with pytest.raises(ValueError, match="mine"):
        async with harness.scenario(crash) as job:
            await harness.settle()
            raise ValueError("mine")
    assert isinstance(job.error, KeyError)


async def test_a_scenario_does_not_raise_a_failure_that_the_test_has_read(harness):
    async def crash():
        raise KeyError("job")

    async with harness.scenario(crash) as job:
        assert isinstance((await job.outcome()).error, KeyError)


async def test_a_half_answered_request_is_told_to_end(harness, llm):
    with harness.expect(UnhandledRequest) as caught:
        async with harness.scenario(read, llm):
            (await llm.next_call()).send(events.TextDelta("t", "a"))
    assert "End it with call.end()" in str(caught.error)


async def test_a_stub_tells_the_timeline_of_each_call(harness):
    async def search(query): ...

    stub = harness.stub(search)
    stub.push("found", KeyError, reply.hang(), dict)
    with assert_checkpoints():
        await stub("a")
    with pytest.raises(KeyError):
        await stub("b")
    with trio.move_on_after(1):
        await stub("c")
    assert await stub(query="d") == {"query": "d"}
    with pytest.raises(TypeError):
        await stub()
    said = [entry.text for entry in harness.timeline]
    assert said[:2] == ["called with ('a')", "returned 'found'"]
    assert (said[3], said[5]) == ("failed: KeyError", "cancelled")
    assert said[-1].startswith("search refused a call with ()")


async def test_an_exception_type_stands_for_a_reply(llm):
    llm.push(errors.ServerError)
    with pytest.raises(errors.ServerError):
        await llm.client.generate("hi")


async def test_expect_lets_another_exception_through(harness):
    with pytest.raises(KeyError), harness.expect(UnexpectedRequest):
        raise KeyError


def test_a_recorded_error_that_is_also_the_failure_is_not_repeated():
    async def test(harness):
        try:
            await harness.llm.client.generate("hi")
        except UnexpectedRequest as error:
            raise RuntimeError("wrapped") from error

    with pytest.raises(RuntimeError) as caught:
        run(test)
    assert not any("Also" in note or "asyncio" in note for note in caught.value.__notes__)


def test_every_verb_refuses_a_harness_whose_test_has_ended():
    async def test(harness):
        harness.llm.push(reply.manual())
        harness.start(read, harness.llm)
        return harness, harness.gate(), await harness.llm.next_call(), harness.llm.client.stream("hi")

    harness, gate, call, stream = run(test)
    llm = harness.llm
    for verb in (call.end, llm.rate_limit, harness.patch_time, lambda: llm.client.stream("hi")):
        with pytest.raises(Misuse, match="test has ended"):
            verb()
    for verb in (
        gate.started,
        gate.hold,
        llm.next_call,
        stream.__aenter__,
        lambda: harness.advance(1),
        lambda: harness.until(int),
    ):
        with pytest.raises(Misuse, match="test has ended"):
            trio.run(verb)


async def test_the_timeline_and_the_requests_index_like_lists(harness, llm):
    llm.push("ok")
    await llm.client.generate("hi")
    await harness.advance(1)
    assert [harness.timeline[index].kind for index in (-3, 2)] == ["arrived", "advance"]
    assert llm.requests[-1] == llm.requests[0] == (llm.requests + llm.requests)[1]
    for sequence in (harness.timeline, llm.requests):
        with pytest.raises(IndexError, match="there is no"):
            sequence[len(sequence)]


async def test_expect_forgives_what_it_expects_and_no_other_failure_of_the_block(harness, llm):
    with pytest.raises(KeyError), harness.expect(UnexpectedRequest):
        with pytest.raises(UnexpectedRequest):
            await llm.client.generate("hi")
        raise KeyError


async def test_a_job_that_wraps_a_forgiven_error_is_forgiven_too(harness, llm):
    async def wraps():
        try:
            await llm.client.generate("hi")
        except UnexpectedRequest as error:
            raise RuntimeError("as an SDK does") from error

    with harness.expect(UnexpectedRequest):
        job = harness.start(wraps)
        await harness.settle()
    assert job.done
