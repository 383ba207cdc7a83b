import contextlib
import gc

import msgspec
import pytest
import trio

from trio_llm_harness import (
    Message,
    Misuse,
    Request,
    RequestRefused,
    ScriptError,
    StreamLeak,
    ToolCallPart,
    ToolResultPart,
    UnexpectedRequest,
    UnusedReply,
    errors,
    reply,
    run,
    sdk,
)

HI = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


async def say(llm, prompt="hi"):
    return (await llm.client.generate(prompt)).text


def user(text):
    return {"role": "user", "content": text}


def asks(text):
    return lambda request: request.user_texts[-1] == text


async def test_the_queue_then_matched_fallbacks_then_the_plain_one(llm):
    llm.always("old")
    llm.always("older match", when=asks("b"))
    llm.always("match", when=asks("b"))
    llm.always("plain")
    llm.push("for c", when=asks("c"))
    llm.push("1", "2")
    assert [await say(llm, prompt) for prompt in "abbacc"] == ["1", "2", "match", "plain", "for c", "plain"]


async def test_functions_stand_for_replies(harness, llm):
    async def slow(request):
        await trio.sleep(2)
        return reply.text("slow")

    def limited(request):
        raise errors.RateLimitError()

    llm.push(lambda request: request.user_texts[0].upper(), slow, limited)
    assert [await say(llm), await say(llm), harness.now] == ["HI", "slow", 2]
    with pytest.raises(errors.RateLimitError):
        await say(llm)


async def test_requests_are_snapshots(llm):
    llm.always("ok")
    arguments, options = {"q": ["x"]}, {"stop": ["a"]}
    history = ["hi", Message("assistant", ToolCallPart("1", "f", arguments))]
    history.append(Message("tool", ToolResultPart("1", "f", "found")))
    await llm.client.generate(Request(history, options=options))
    history.clear(), arguments["q"].clear(), options["stop"].clear(), llm.requests.clear()
    [request] = llm.requests
    assert (request.user_texts, request.tool_calls[0].input) == (["hi"], {"q": ["x"]})
    assert (request.tool_results[0].text, request.options) == ("found", {"stop": ["a"]})


async def test_long_conversations_are_stored_once_and_read_back_whole(llm):
    llm.always("ok")
    create, histories, sent = sdk.openai(llm).chat.completions.create, {"a": [], "b": []}, []
    for turn in range(100):
        for name, history in histories.items():
            history.append(f"{name} {turn} " + "x" * 100)
            sent.append([*history, f"only in turn {turn}"])
            await create(model="m", messages=[], extra_body={"messages": [user(text) for text in sent[-1]]})
    assert [request.user_texts for request in llm.requests] == sent
    assert [call.http.json()["messages"] for call in llm.calls] == [[*map(user, texts)] for texts in sent]
    assert (llm.requests[-2:], llm.requests[:0]) == ([call.request for call in llm.calls[-2:]], [])
    assert llm.calls[-1]._body[0] is llm.calls[-3]._body[0]
    assert llm.calls[-1]._history[0] is llm.calls[-3]._history[0]


async def test_requests_is_a_snapshot(llm):
    llm.always("ok")
    before = llm.requests
    await say(llm)
    assert (before == [], len(before), llm.requests == [Request("hi")]) == (True, 0, True)
    with pytest.raises(IndexError, match="no request at index 1: 1 arrived"):
        llm.requests[1]


async def test_transform_request_changes_only_the_record(llm):
    llm.transform_request = lambda request: msgspec.structs.replace(request, system="")
    llm.push(lambda request: request.system)
    assert (await llm.client.generate(Request("hi", system="secret"))).text == "secret"
    assert llm.requests[0].system == ""


async def test_a_cancelled_caller_makes_no_request(llm):
    with trio.CancelScope() as scope:
        scope.cancel()
        await say(llm)
    assert llm.calls == []


async def test_more_models_have_their_own_scripts_and_ids(harness, llm):
    other = harness.new_llm("other")
    for model in (llm, other):
        model.push(reply.tool_call("f", {}))
    ids = {(await model.client.generate("hi")).tool_calls[0].id for model in (llm, other)}
    assert (len(ids), len(llm.calls), other.calls[0].number) == (2, 1, 1)


async def test_a_call_goes_through_its_states(harness, llm):
    llm.push(reply.text("a", "b").paced(first=1, each=2), "whole")
    async with llm.client.stream("hi") as stream:
        call = llm.calls[0]
        assert (call.state, call.ended_at, call.request.stream) == ("pending", None, True)
        taken = [await anext(stream) for _ in range(3)]
        assert (call.state, call.delivered) == ("streaming", taken)
    assert (call.state, call.started_at, call.ended_at) == ("abandoned", 0, 1)
    async with llm.client.stream("hi") as stream:
        async for event in stream:
            if event.kind == "finish":
                break
    assert llm.calls[1].state == "completed"


async def test_closing_a_stream_wakes_its_reader(harness, llm):
    llm.push(reply.hang())
    async with llm.client.stream("hi") as stream:
        reader = harness.start(anext, stream)
        await harness.settle()
    with pytest.raises(trio.ClosedResourceError):
        await reader.result()


def swallowed(act, script=lambda llm: None):
    async def test(harness):
        script(harness.llm)
        with contextlib.suppress(Exception):
            await act(harness.llm)

    return test


def test_an_unexpected_request_fails_even_if_swallowed():
    with pytest.raises(UnexpectedRequest, match="request #1 has no scripted reply"):
        run(swallowed(say))


async def test_anthropics_client_does_not_retry_what_is_no_connection_error(harness, llm):
    create = sdk.anthropic(llm).messages.create
    with harness.expect(UnexpectedRequest):
        await create(**HI, max_tokens=1)
    llm.push(KeyError("as it is"))
    with pytest.raises(KeyError):
        await create(**HI, max_tokens=1)
    assert len(llm.requests) == 2


async def slip(request):
    yield request.no_such_field


async def async_slip(request):
    return request.no_such_field


@pytest.mark.parametrize(
    "script",
    [
        lambda llm: llm.push(lambda request: request.no_such_field),
        lambda llm: llm.push(lambda request: None),
        lambda llm: llm.push(async_slip),
        lambda llm: llm.push(lambda request: pytest.fail("no")),
        lambda llm: llm.push("x", when=lambda request: 1 / 0),
        lambda llm: llm.push("x", when=lambda request: async_slip(request)),
        lambda llm: llm.push(reply.stream(slip)),
        lambda llm: llm.push(reply.http(200, b"{}")),
        lambda llm: (llm.always("x"), llm.gate(when=lambda request: 1 / 0)),
        lambda llm: llm.transform_request(lambda request: None),
    ],
)
def test_a_faulty_script_fails_even_if_swallowed(script):
    with pytest.raises(ScriptError):
        run(swallowed(say, script))


async def test_an_unpaired_call_is_refused_unless_its_rule_is_off(harness, llm):
    request = Request(["hi", Message("assistant", ToolCallPart("1", "f", {})), "again"])
    llm.push("ok")
    with harness.expect(RequestRefused) as caught, pytest.raises(errors.InvalidRequestError):
        await llm.client.generate(request)
    llm.ignore_rules(caught.error.rule)
    assert (await llm.client.generate(request)).text == "ok"


def test_an_unused_reply_fails_unless_optional():
    async def test(harness, optional=False):
        harness.llm.push("spare", optional=optional)
        return "passed"

    with pytest.raises(UnusedReply, match="text 'spare'"):
        run(test)
    assert run(lambda harness: test(harness, optional=True)) == "passed"


async def never_closes(llm):
    await llm.client.stream("hi").__aenter__()


async def abandons_its_generator(llm):
    async def deltas():
        async with llm.client.stream("hi") as stream:
            async for event in stream:
                yield event

    async for _ in deltas():
        break


async def breaks_out_of_an_sdk_stream(llm):
    async for _ in await sdk.openai(llm).chat.completions.create(**HI, stream=True):
        break


@pytest.mark.filterwarnings("ignore:Async generator.*deltas:ResourceWarning")
@pytest.mark.parametrize("collects", [True, False])
@pytest.mark.parametrize("leak", [never_closes, abandons_its_generator, breaks_out_of_an_sdk_stream])
def test_a_leaked_stream_fails_whenever_the_collector_runs(leak, collects):
    async def test(harness):
        harness.llm.push(reply.text("a", "b"))
        await leak(harness.llm)
        if collects:
            gc.collect()

    with pytest.raises(StreamLeak, match=r"opened at .*test_fake_llm.py:\d+: .*stream"):
        run(test)


async def test_leaving_an_sdk_stream_properly_warns_of_nothing(harness, llm):
    llm.always(reply.text("a", "b"))
    completions = sdk.openai(llm).chat.completions
    for opening in (await completions.create(**HI, stream=True), completions.stream(**HI)):
        async with opening as stream:
            async for _ in stream:
                break
    del opening, stream
    gc.collect()
    await harness.settle()
    assert [call.state for call in llm.calls] == ["abandoned"] * 2


def test_the_users_own_abandoned_generator_is_still_reported():
    async def numbers():
        yield 1
        yield 2

    async def test(harness):
        await anext(numbers())

    with pytest.warns(ResourceWarning, match="numbers"):
        run(test)


async def test_expect_forgives_raised_swallowed_and_end_of_test_failures(harness, llm):
    with harness.expect(UnexpectedRequest):
        await say(llm)
    with harness.expect(UnexpectedRequest):
        harness.start(say, llm)
        await harness.settle()
    with harness.expect(StreamLeak):
        llm.push("x")
        await never_closes(llm)
    with harness.expect(UnusedReply):
        llm.push("x")
    with pytest.raises(AssertionError, match="expected StreamLeak"), harness.expect(StreamLeak):
        pass


def test_expect_forgives_nothing_else():
    async def test(harness):
        with contextlib.suppress(UnexpectedRequest):
            await say(harness.llm, "first")
        with harness.expect(UnexpectedRequest):
            await say(harness.llm, "second")

    with pytest.raises(UnexpectedRequest, match="request #1 has"):
        run(test)


def test_expect_does_not_forgive_a_stream_from_before_its_block():
    async def test(harness):
        harness.llm.always("x")
        await never_closes(harness.llm)
        with harness.expect(StreamLeak):
            await never_closes(harness.llm)

    with pytest.raises(StreamLeak, match="request #1 was never closed"):
        run(test)


def test_an_unmet_raises_shows_its_hidden_cause():
    async def test(harness):
        with pytest.raises(KeyError), contextlib.suppress(UnexpectedRequest):
            await say(harness.llm)

    with pytest.raises(pytest.fail.Exception, match="Also: UnexpectedRequest"):
        run(test)


def test_failures_are_reported_in_order():
    async def crash():
        raise KeyError("job")

    async def test(harness, skip):
        harness.llm.push("unused", when=asks("never"))
        if skip < 4:
            harness.llm.push("leaked")
            await never_closes(harness.llm)
        if skip < 3:
            harness.start(crash)
        if skip < 2:
            with contextlib.suppress(UnexpectedRequest):
                await say(harness.llm)
        if skip < 1:
            raise ValueError("body")

    for skip, expected in enumerate([ValueError, UnexpectedRequest, KeyError, StreamLeak, UnusedReply]):
        with pytest.raises(expected):
            run(lambda harness, skip=skip: test(harness, skip))


async def test_a_scripted_call_takes_no_answer(llm):
    llm.push("ok")
    await say(llm)
    with pytest.raises(Misuse, match="the script answers it"):
        llm.calls[0].respond("x")
