import dataclasses
import pickle
import random

import msgspec
import pytest
import trio

from trio_llm_harness import Message, Request, Response, Usage, errors, events, reply, run

TURN = reply.reasoning("r1", "r2") + reply.text("t1") + reply.tool_call("f", {"a": 1}, chunks=2)
KINDS = (
    "step_start reasoning_start reasoning_delta reasoning_delta reasoning_end text_start text_delta text_end"
)
KINDS += " tool_input_start tool_input_delta tool_input_delta tool_input_end tool_call step_finish finish"
KINDS = KINDS.split()


async def play(harness, answer):
    """The events with their times, and how the stream ended."""
    harness.llm.push(answer)
    seen, start = [], harness.now
    with trio.move_on_after(1000):
        try:
            async with harness.llm.client.stream("hi") as stream:
                async for event in stream:
                    seen.append((event, harness.now - start))
        except errors.LLMError as error:
            return seen, error
        return seen, "end"
    return seen, "hang"


def kinds(seen):
    return [event.kind for event, _ in seen]


def delta_times(seen):
    return [time for event, time in seen if event.is_delta]


async def test_a_joined_turn_is_well_formed(harness):
    seen, ending = await play(harness, TURN)
    assert (kinds(seen), ending) == (KINDS, "end")
    response = Response([event for event, _ in seen])
    assert (response.reasoning, response.text, response.finish_reason) == ("r1r2", "t1", "tool_calls")
    assert response.tool_calls[0].input == {"a": 1}
    assert response.message.content[0].encrypted


@pytest.mark.parametrize(("after", "count"), [(0, 1), (1, 3), (2, 4), (3, 7), (5, 11), (None, 13)])
async def test_endings_come_right_after_their_delta(harness, after, count):
    error = errors.OverloadedError()
    endings = {
        error: TURN.then_fail(error, after),
        "end": TURN.then_eof(after),
        "hang": TURN.then_hang(after),
    }
    for expected, answer in endings.items():
        seen, ending = await play(harness, answer)
        assert (kinds(seen), ending) == (KINDS[:count], expected)


async def test_modifiers_keep_their_places_when_joined(harness):
    first, second = reply.text("a", "b").pause(1), reply.text("c", "d").pause(2, after=0).pause(4, after=1)
    seen, _ = await play(harness, "x" + (first + second.then_eof()))
    assert (delta_times(seen), kinds(seen)[-1]) == ([0, 0, 0, 3, 7], "text_end")


async def test_pacing_streamed_or_not(harness, llm):
    answer = reply.text("a", "b", "c").paced(first=1, each=0.5)
    assert delta_times((await play(harness, answer))[0]) == [1, 1.5, 2]
    llm.push(answer, reply.fail(errors.ServerError()).paced(first=3))
    await llm.client.generate("hi")
    with pytest.raises(errors.ServerError):
        await llm.client.generate("hi")
    assert harness.now == 7


async def test_each_play_has_its_own_ids_and_input(llm):
    llm.always(TURN)
    first = await llm.client.generate("hi")
    first.tool_calls[0].input.clear()
    second = await llm.client.generate("hi")
    assert second.tool_calls[0].input == {"a": 1}
    assert first.tool_calls[0].id != second.tool_calls[0].id


async def test_options_reach_the_response(llm):
    @dataclasses.dataclass
    class City:
        name: str

    metadata = {"acme": {"k": 1}}
    llm.push(reply.reasoning("r", signature="s", provider_metadata=metadata) + reply.json(City("Oslo")))
    llm.push(reply.stop(finish="length", usage={"input_tokens": 5, "output_tokens": 2}))
    llm.push(reply.hosted_call("web", {"q": 1}, result="found") + reply.tool_call("f", raw="{", id="c"))
    first, second, third = [await llm.client.generate("hi") for _ in range(3)]
    assert first.text == '{"name":"Oslo"}'
    assert (first.message.content[0].encrypted, first.message.content[0].provider_metadata) == ("s", metadata)
    assert (second.text, second.finish_reason, second.usage.total_tokens) == ("", "length", 7)
    assert [call.provider_executed for call in third.tool_calls] == [True]
    assert third.events[-3] == events.ToolInputError("c", "f", "{")
    assert third.message.content[1].text == "found"


async def test_events_are_played_as_given(harness):
    malformed = [events.TextEnd("t"), events.Finish("stop"), events.ToolInputDelta("c", "f", "{")]
    seen, ending = await play(harness, reply.events(*malformed).then_hang())
    assert ([event for event, _ in seen], ending) == (malformed, "hang")


async def test_generate_never_passes_off_a_cut_turn(llm):
    llm.push(reply.text("a", "b").then_eof(after=1), [events.ProviderError("no")])
    with pytest.raises(errors.InvalidOutputError) as caught:
        await llm.client.generate("hi")
    assert (caught.value.retryable, caught.value.partial.text, llm.calls[0].state) == (True, "a", "failed")
    assert (await llm.client.generate("hi")).finish_reason == "error"


async def test_a_stream_function_takes_modifiers_and_is_closed_with_its_stream(harness):
    made = []

    async def endless(request):
        try:
            while True:
                made.append("delta")
                yield events.TextDelta("t", "x")
        finally:
            made.append("closed")

    seen, ending = await play(harness, reply.stream(endless).paced(each=1).then_eof(after=3))
    assert (delta_times(seen), ending, made) == ([0, 1, 2], "end", ["delta"] * 3 + ["closed"])


async def test_a_manual_reply_takes_modifiers(harness, llm):
    job = harness.start(play, harness, reply.manual().paced(first=1).then_eof(after=1))
    (await llm.next_call()).respond(reply.text("a", "b"))
    seen, ending = await job.result()
    assert (delta_times(seen), ending) == ([1], "end")


@pytest.mark.parametrize("seed", range(30))
def test_cancelled_reads_lose_nothing(seed):
    rng = random.Random(seed)
    chunks = [str(n) for n in range(rng.randint(1, 8))]

    async def slow(request):
        for chunk in chunks:
            await trio.sleep(0.7)
            yield events.TextDelta("t", chunk)

    answer = rng.choice([reply.text(*chunks), reply.stream(slow)]).paced(rng.random(), rng.random())
    answer = answer.pause(2, after=rng.randint(0, len(chunks)))

    async def test(harness):
        harness.llm.push(answer)
        seen = []
        async with harness.llm.client.stream("hi") as stream:
            while True:
                with trio.move_on_after(rng.choice([0, 0.1, 0.7, 5])):
                    if (event := await anext(stream, None)) is None:
                        return seen
                    seen.append(event)

    assert [event.text for event in run(test, seed=seed) if event.is_delta] == chunks


def test_folding_follows_the_vocabulary():
    response = Response(
        [
            events.TextDelta("a", "no start"),
            events.TextDelta("b", "loses"),
            events.TextEnd("b", "wins"),
            events.StepFinish("stop", Usage(3, 4, reasoning_tokens=9, cache_read_input_tokens=1)),
            events.Finish(events.FinishReason("stop", "end_turn")),
        ]
    )
    assert [part.text for part in response.message.content] == ["no start", "wins"]
    usage = response.usage
    assert (usage.total_tokens, usage.visible_output_tokens, usage.non_cached_input_tokens) == (7, 0, 2)
    assert (response.finish_reason == "stop", response.finish_reason != "stop") == (True, False)
    assert response.finish_reason.raw == "end_turn"


def test_data_is_frozen():
    for value in (events.TextDelta("t", "x"), Request("hi"), Message("user", "hi"), reply.stop()):
        assert isinstance(value, msgspec.Struct)
        with pytest.raises(AttributeError):
            setattr(value, value.__struct_fields__[0], None)


RETRYABLE = {"TransportError", "RateLimitError", "OverloadedError", "ServerError", "UnknownProviderError"}


@pytest.mark.parametrize("name", [name for name in errors.__all__ if name.endswith("Error")])
def test_every_error_is_easy_to_make(name):
    kind = getattr(errors, name)
    assert kind().retryable == (name in RETRYABLE)
    assert kind(code="c", headers={"X-Should-Retry": "true"}).retryable
    assert not kind(headers={"x-should-retry": "false"}).retryable
    assert pickle.loads(pickle.dumps(kind("why", code="c"))).code == "c"


async def generator(request):
    yield


BAD_INPUT = {
    "a reply must be a Reply": lambda h: h.llm.push(42),
    "reply.json": lambda h: h.llm.always({"a": 1}),
    "each event must be": lambda h: h.llm.push([1]),
    "For several replies": lambda h: h.llm.push(["a", "b"]),
    "so wrap it": lambda h: h.llm.push(generator),
    "when must be a function": lambda h: h.llm.always("x", when=True),
    "must be a plain function": lambda h: h.llm.gate(when=trio.sleep),
    "transform_request must be": lambda h: h.llm.transform_request("x"),
    "so call it": lambda h: h.llm.push(reply.hang),
    "name must be a str": lambda h: h.new_llm(3),
    "spread a list": lambda h: reply.text(["a"]),
    "after=3 is past the end: the reply has 2 deltas": lambda h: reply.text("a", "b").then_eof(after=3),
    "after must be at least 0": lambda h: reply.text("a").pause(1, after=-1),
    "non-negative number of seconds, not -1": lambda h: reply.text("a").paced(each=-1),
    "seconds, not nan": lambda h: errors.RateLimitError(retry_after=float("nan")),
    "would never be reached": lambda h: reply.text("a", "b").then_eof(after=1).pause(1),
    "only one ending": lambda h: reply.text("a").then_eof().then_hang(),
    "nothing can follow": lambda h: reply.text("a").then_eof() + "b",
    "can be joined with": lambda h: reply.text("a") + reply.hang(),
    "finish reason must be one of": lambda h: reply.text("a", finish="max_tokens"),
    "use raw=": lambda h: reply.tool_call("f", '{"a": 1}'),
    "chunks join to": lambda h: reply.tool_call("f", {"a": 1}, chunks=["{", "}"]),
    "cannot be written as JSON": lambda h: reply.json(object()),
    "must be an exception": lambda h: reply.fail("boom"),
    "a pause must be seconds or a gate": lambda h: reply.text("a").pause(trio.Event()),
    "Pass sleep itself": lambda h: h.start(trio.sleep(1)),
    "must be an async function": lambda h: h.start(len, "x"),
    "missing 1 required": lambda h: h.start(trio.sleep),
    "not an async one": lambda h: h.llm.push("x", when=trio.sleep),
    "role must be one of": lambda h: Message("robot", "hi"),
    "must be a Request or a str": lambda h: h.llm.client.stream(["hi"]),
    "limits.requests must be": lambda h: setattr(h.limits, "requests", -1),
    "use pytest.raises": lambda h: h.expect(KeyError),
}


@pytest.mark.parametrize("message", BAD_INPUT)
async def test_bad_input_is_refused_at_once(harness, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BAD_INPUT[message](harness)


async def test_bad_waits_are_refused(harness, llm):
    for wait in (harness.advance(-1), llm.wait(0), llm.next_call(within=-1), harness.until(True)):
        with pytest.raises((TypeError, ValueError), match="must be"):
            await wait
