"""Replies that are made while the caller reads: by a function, or by the test."""

import pytest
import trio
import trio.testing

from trio_llm_harness import Misuse, Request, ScriptError, UnexpectedRequest, events, reply

START, A, B = events.StepStart(), events.TextDelta("t", "a"), events.TextDelta("t", "b")


async def read(llm):
    async with llm.client.stream("hi") as stream:
        return [event async for event in stream]


async def three(request):
    for event in (START, A, B):
        yield event


@pytest.mark.parametrize(("after", "expected"), [(0, [START]), (1, [START, A]), (None, [START, A, B])])
async def test_after_counts_a_stream_functions_deltas(llm, after, expected):
    llm.push(reply.stream(three).then_eof(after=after))
    assert await read(llm) == expected
    assert llm.calls[0].state == "completed"


async def no_yield(request):
    return [A]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (reply.stream(three).then_eof(after=3), "past the end"),
        (reply.stream(no_yield), "an async def with yield"),
    ],
)
async def test_a_faulty_stream_function_is_explained(harness, llm, answer, message):
    llm.push(answer)
    with harness.expect(ScriptError) as caught:
        await read(llm)
    assert message in str(caught.error)


async def test_a_stream_function_does_not_begin_until_it_is_read(harness, llm):
    begun = []
    llm.push(reply.stream(lambda request: begun.append(request) or three(request)))
    async with llm.client.stream("hi") as stream:
        await harness.settle()
        assert begun == []
        assert await anext(stream) == START


async def test_an_async_function_may_hand_its_request_to_the_test(harness, llm):
    async def later(request):
        await trio.sleep(1)
        return reply.manual().paced(each=2)

    llm.push(later)
    job = harness.start(llm.client.generate, "hi")
    (await llm.next_call()).respond(reply.text("a", "b"))
    assert ((await job.result()).text, harness.now) == ("ab", 3)


async def test_respond_cannot_follow_send(harness, llm):
    async with harness.scenario(read, llm) as job:
        call = await llm.next_call()
        call.send(A)
        with pytest.raises(Misuse, match="being answered with send"):
            call.respond("b")
        call.end()
    assert await job.result() == [A]


async def test_leaving_at_the_finish_completes_a_call_that_was_never_ended(harness, llm):
    llm.push(reply.manual())
    async with llm.client.stream("hi") as stream:
        (await llm.next_call()).send(A, events.Finish())
        assert [await anext(stream), await anext(stream)] == [A, events.Finish()]
    assert llm.calls[0].state == "completed"


async def test_a_closed_stream_gives_no_more_events(llm):
    llm.push("a")
    async with llm.client.stream("hi") as stream:
        pass
    with pytest.raises(trio.ClosedResourceError):
        await anext(stream)


async def test_two_tasks_cannot_wait_on_one_stream(harness, llm):
    llm.push(reply.hang())
    async with llm.client.stream("hi") as stream:
        reader = harness.start(anext, stream)
        await harness.settle()
        with pytest.raises(trio.BusyResourceError):
            await anext(stream)
        await reader.interrupt()


async def test_an_unexpected_request_is_a_failed_call(harness, llm):
    with harness.expect(UnexpectedRequest) as caught:
        await read(llm)
    assert (llm.calls[0].state, llm.calls[0].error) == ("failed", caught.error)
    assert "Nothing was scripted" in str(caught.error)


async def test_the_timeline_tells_the_whole_story(harness, llm):
    llm.push(reply.text("a", "b").paced(each=1).pause(5, after=1).then_eof(after=2))
    with llm.gate() as gate:
        job = harness.start(read, llm)
        await gate.started()
    await job.result()
    assert [(entry.time, entry.text) for entry in harness.timeline if entry.lane == "request #1"] == [
        (0, "user: 'hi'"),
        (0, "held at gate 1"),
        (0, "let through"),
        (0, "pauses for 5 s"),
        (5, "goes on"),
        (6, "answered with text 'ab' (no finish)"),
    ]


async def test_each_read_is_a_checkpoint_and_a_stream_is_entered_once(llm):
    llm.push("a")
    async with llm.client.stream("hi") as stream:
        with trio.testing.assert_checkpoints():
            await anext(stream)
        with pytest.raises(Misuse, match="only once"):
            await stream.__aenter__()


async def test_generate_delivers_its_events_and_marks_its_request(llm):
    llm.push("a")
    response = await llm.client.generate(Request("hi", stream=True))
    assert (llm.calls[0].delivered, llm.requests[0].stream) == (list(response.events), False)


@pytest.mark.parametrize("seconds", [0, 1])
async def test_raw_http_is_refused_on_a_stream_of_the_fake_client(harness, llm, seconds):
    llm.push(reply.http(200, b"{}").paced(first=seconds))
    with harness.expect(ScriptError):
        await read(llm)
    assert llm.calls[0].state == "failed"
