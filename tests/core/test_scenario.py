import contextlib

import pytest
import trio

from trio_llm_harness import (
    JobCancelled,
    Misuse,
    UnexpectedRequest,
    UnhandledRequest,
    errors,
    events,
    reply,
    run,
    sdk,
)


async def ask(client, *prompts):
    return [(await client.generate(prompt)).text for prompt in prompts]


async def read(client, seen):
    async with client.stream("hi") as stream:
        async for event in stream:
            seen.append(event)


async def test_answers_requests_in_order(harness, llm):
    async with harness.scenario(ask, llm.client, "one", "two") as job:
        for expected in ("one", "two"):
            call = await llm.next_call()
            assert call.request.user_texts == [expected]
            call.respond(expected.upper())
    assert await job.result() == ["ONE", "TWO"]


async def test_keeps_the_runner_paused_until_answered(harness, llm):
    async with harness.scenario(ask, llm.client, "one") as job:
        call = await llm.next_call()
        await harness.advance(3600)
        assert (job.done, call.state) == (False, "pending")
        call.respond("ok")
    assert (job.done, call.state) == (True, "completed")


async def test_scripted_replies_come_first(harness, llm):
    llm.push("scripted")
    async with harness.scenario(ask, llm.client, "one", "two") as job:
        (await llm.next_call()).respond("by hand")
    assert await job.result() == ["scripted", "by hand"]


async def test_takes_a_raw_failing_stream(harness, llm):
    boom, seen = RuntimeError("boom"), []

    async def broken(request):
        yield events.TextDelta("t", "Hel")
        raise boom

    with pytest.raises(RuntimeError) as caught:
        async with harness.scenario(read, llm.client, seen):
            (await llm.next_call()).respond(reply.stream(broken))
    assert caught.value is boom
    assert seen == [events.TextDelta("t", "Hel")]


async def test_sends_events_one_at_a_time(harness, llm):
    seen = []
    with pytest.raises(errors.TransportError):
        async with harness.scenario(read, llm.client, seen):
            call = await llm.next_call()
            call.send(events.TextDelta("t", "a"))
            await harness.settle()
            assert (len(seen), call.state) == (1, "streaming")
            call.fail(errors.TransportError())
    assert call.state == "failed"


async def test_fails_on_an_unanswered_request(harness, llm):
    with harness.expect(UnhandledRequest) as caught:
        async with harness.scenario(ask, llm.client, "one") as job:
            await llm.next_call()
    assert "request #1 was not handled" in str(caught.error)
    assert job.cancelled


@pytest.mark.parametrize("delay", [0, 60])
def test_fails_on_an_extra_request_even_if_the_runner_swallows_it(delay):
    async def runner(client):
        await client.generate("one")
        await trio.sleep(delay)
        with pytest.raises(UnhandledRequest):
            await client.generate("two")

    async def test(harness):
        async with harness.scenario(runner, harness.llm.client):
            (await harness.llm.next_call()).respond("ok")

    with pytest.raises(UnhandledRequest, match="request #2 was not handled"):
        run(test)


async def test_refuses_a_second_answer_without_waiting_for_a_hung_runner(harness, llm):
    async def runner():
        await llm.client.generate("one")
        await trio.sleep_forever()

    with pytest.raises(Misuse, match="request #1 is no longer awaiting a response: it has been answered"):
        async with harness.scenario(runner) as job:
            call = await llm.next_call()
            call.respond("first")
            call.respond("second")
    assert (job.cancelled, harness.now) == (True, 0)


async def test_refuses_a_stale_answer_without_waiting_for_a_hung_runner(harness, llm):
    async def runner():
        with trio.move_on_after(1):
            await llm.client.generate("one")
        await trio.sleep_forever()

    with pytest.raises(Misuse, match="request #1 is no longer awaiting a response: its caller has left"):
        async with harness.scenario(runner) as job:
            call = await llm.next_call()
            await harness.advance(1)
            call.respond("late")
    assert (job.cancelled, harness.now) == (True, 1)


async def test_surfaces_the_runners_failure_while_waiting_for_a_request(harness, llm):
    async def runner():
        raise KeyError("no config")

    with pytest.raises(KeyError, match="no config"):
        async with harness.scenario(runner):
            await llm.next_call()


@pytest.mark.parametrize("answers", [True, False])
async def test_surfaces_the_runners_failure_when_its_request_has_closed(harness, llm, answers):
    async def runner():
        with trio.fail_after(1):
            await llm.client.generate("one")

    with pytest.raises(trio.TooSlowError):
        async with harness.scenario(runner):
            call = await llm.next_call()
            await harness.advance(1)
            if answers:
                call.respond("late")


async def test_interrupts_a_hanging_runner_when_cancelled(harness):
    with trio.move_on_after(5) as scope:
        async with harness.scenario(trio.sleep_forever) as job:
            pass
    assert scope.cancelled_caught
    with pytest.raises(JobCancelled):
        await job.result()


async def test_fails_on_a_request_that_timed_out_unseen(harness, llm):
    async def runner():
        with trio.move_on_after(1):
            await llm.client.generate("one")

    with harness.expect(UnhandledRequest):
        async with harness.scenario(runner):
            await harness.advance(1)
    async with harness.scenario(runner):
        call = await llm.next_call()
        await harness.advance(1)
    async with harness.scenario(runner) as job:
        await llm.wait(3)
        await job.interrupt()
    assert call.state == llm.calls[2].state == "abandoned"


async def test_a_late_request_fails_the_block_and_ends_the_runner(harness, llm):
    async def runner():
        await trio.sleep(1)
        with contextlib.suppress(UnhandledRequest):
            await llm.client.generate("late")
        await trio.sleep_forever()

    with harness.expect(UnhandledRequest), pytest.raises(UnhandledRequest):
        async with harness.scenario(runner) as job:
            pass
    assert job.cancelled
    with harness.expect(UnexpectedRequest):
        await llm.client.generate("after the scenario")


async def test_a_request_that_its_runner_is_about_to_leave_is_not_unhandled(harness, llm):
    scope = trio.CancelScope()

    async def runner():
        with scope:
            await llm.client.generate("one")
        return "left"

    async with harness.scenario(runner) as job:
        await llm.next_call()
        scope.cancel()
    assert await job.result() == "left"


async def test_cannot_be_entered_twice(harness):
    scenario = harness.scenario(trio.sleep, 1)
    async with scenario:
        pass
    with pytest.raises(Misuse, match="cannot be entered twice"):
        async with scenario:
            pass


async def test_answers_a_real_sdk_by_hand(harness, llm):
    async def runner(client):
        messages = [{"role": "user", "content": "hi"}]
        async with await client.chat.completions.create(model="m", messages=messages, stream=True) as stream:
            return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])

    async with harness.scenario(runner, sdk.openai(llm)) as job:
        (await llm.next_call()).fail(errors.RateLimitError(retry_after=7))
        call = await llm.next_call()
        call.send(events.StepStart(), events.TextDelta("t", "Hi"), events.Finish("stop"))
        call.end()
    assert (await job.result(), harness.now) == ("Hi", 7)


@pytest.mark.parametrize("start", ["start", "start_asyncio"])
async def test_takes_a_job_in_place_of_a_function(harness, llm, start):
    job = getattr(harness, start)(llm.client.generate, "hi")
    with pytest.raises(TypeError, match="job generate has been started"):
        harness.scenario(job, "hi")
    async with harness.scenario(job) as entered:
        (await llm.next_call()).respond("Hello")
    assert (entered, (await job.result()).text) == (job, "Hello")
    with harness.expect(UnhandledRequest):
        async with harness.scenario(getattr(harness, start)(llm.client.generate, "hi")):
            pass
