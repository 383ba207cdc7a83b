"""What hosts put in a response, read as events and played again."""

import json
import random

import pytest

from trio_llm_harness import RequestRefused, Usage, cassette, errors, explore, reply, sdk

from ..wire.drivers import DRIVERS, http_client
from .support import HI, body_of, chunk, folded, interaction, raw, recorded, save, sse, url_of

CHAT, RESPONSES, ANTHROPIC, GEMINI = DRIVERS
CALLS = reply.tool_call("weather", {"city": "Oslo"}, chunks=3) + reply.tool_call("weather", {"city": "Rome"})
TURN = (
    reply.reasoning("Hm", "m.")
    + reply.text("Hel", "lo", usage={"input_tokens": 9, "output_tokens": 4})
    + CALLS
)
OSLO_AND_ROME = [{"city": "Oslo"}, {"city": "Rome"}]
ARRAY = url_of(GEMINI, True).removesuffix("?alt=sse")


def gist(turn):
    return turn.reasoning, turn.text, [call.input for call in turn.tool_calls], turn.finish_reason


def part(*parts, **more):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **more}]}


def call(arguments, name=None, **fields):
    return chunk({"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]})


@pytest.fixture(params=DRIVERS)
def wire(request):
    return request.param


@pytest.mark.parametrize("stream", [True, False])
async def test_what_is_written_is_read_back(llm, tmp_path, wire, stream):
    again = recorded(tmp_path, wire, await raw(llm, TURN, wire, stream=stream), stream=stream)
    assert gist(await folded(llm, again)) == ("Hmm.", "Hello", OSLO_AND_ROME, "tool_calls")


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda body: body.replace(b"\n", b"\r\n"),
        lambda body: body.replace(b"\n", b"\r"),
        lambda body: b"\xef\xbb\xbf" + body,
        lambda body: body.replace(b"data: ", b"data:"),
        lambda body: body.replace(b"data: {", b"id: 1\ndata: {\ndata: "),
        lambda body: body.replace(
            b"\n\n", b'\n\n: hi\n\n\nevent: new\ndata: {"type":"new","index":"x"}\n\ndata: ok\n\n'
        ),
        lambda body: body.rstrip(),
    ],
)
async def test_any_spelling_of_events_reads_alike_and_is_kept(llm, tmp_path, wire, rewrite):
    body = rewrite((await raw(llm, TURN, wire)).replace(b"\r", b""))
    again = recorded(tmp_path, wire, body)
    assert gist(await folded(llm, again)) == ("Hmm.", "Hello", OSLO_AND_ROME, "tool_calls")
    assert await raw(llm, again, wire) == body


async def test_a_stream_cut_at_any_byte_is_kept_and_has_no_false_finish(llm, tmp_path, wire):
    body = await raw(llm, TURN, wire)
    last = body.rindex(
        {
            CHAT: b'"tool_calls"}',
            RESPONSES: b"response.completed",
            ANTHROPIC: b"message_stop",
            GEMINI: b"STOP",
        }[wire]
    )
    for end in [0, last, *random.Random(0).sample(range(last), 20)]:
        again = recorded(tmp_path, wire, body[:end])
        turn = await folded(llm, again)
        assert (turn.finish_reason, "Hello".startswith(turn.text)) == (None, True)
        assert await raw(llm, again, wire) == body[:end]


async def test_a_corrupt_event_is_kept_on_its_wire_and_fails_elsewhere(llm, tmp_path, wire):
    body = await raw(llm, TURN.corrupt_event(after=3), wire)
    again = recorded(tmp_path, wire, body)
    assert await raw(llm, again, wire) == body
    with pytest.raises(errors.InvalidOutputError, match=r"tape\.yaml: interaction 1: the event '\{"):
        await folded(llm, again)


@pytest.mark.parametrize("gap", [b"\n", b" "])
async def test_events_that_ran_together_are_not_taken_for_a_cut_stream(llm, tmp_path, wire, gap):
    body = (await raw(llm, TURN, wire)).replace(b"\r", b"").replace(b"\n\n", gap)
    with pytest.raises(cassette.CassetteError, match=r"interaction 1: .* no blank lines"):
        recorded(tmp_path, wire, body)


KINDS = [
    errors.RateLimitError,
    errors.QuotaError,
    errors.OverloadedError,
    errors.ServerError,
    errors.AuthenticationError,
    errors.ContextOverflowError,
    errors.ContentPolicyError,
    errors.InvalidRequestError,
    errors.NoRouteError,
]


@pytest.mark.parametrize("kind", KINDS)
async def test_each_error_is_read_back(llm, tmp_path, wire, kind):
    llm.push(kind(retry_after=1.5))
    sent = await http_client(llm).post(url_of(wire, True), json=body_of(wire, True))
    before = recorded(tmp_path, wire, sent.content, status=sent.status_code, headers=dict(sent.headers))
    body = await raw(llm, reply.text("Hel").then_fail(kind()), wire)
    inside = recorded(tmp_path, wire, body)
    assert (type(before.ending.error), type(inside.ending.error)) == (kind, kind)
    assert before.ending.error.retry_after == 1.5
    assert (await raw(llm, before, wire), await raw(llm, inside, wire)) == (sent.content, body)
    assert (await folded(llm, inside.then_eof(after=1))).text == "Hel"


async def test_a_recorded_error_page(llm, tmp_path):
    page = recorded(
        tmp_path, CHAT, "<html>Bad Gateway</html>", status=502, headers={"content-type": "text/html"}
    )
    assert await raw(llm, page, CHAT) == b"<html>Bad Gateway</html>"
    assert json.loads(await raw(llm, page, ANTHROPIC))["error"]["type"] == "api_error"


A, B = '{"city":"Oslo"}', '{"city":"Rome"}'
HOSTS_CALLS = {
    "one index": [call(A, "f", index=0, id="a"), call(B, "f", index=0, id="b")],
    "no index": [call(A[:5], "f", id="a"), call(A[5:]), call(B, "f", id="b")],
    "no ids": [call(A, "f", index=0, id=""), call(B, "f", index=0, id="")],
    "one id": [call(A, "f", index=0, id="a"), call(B, "f", index=1, id="a")],
    "repeated names": [
        call(A[:5], "f", index=1, id="a"),
        call(A[5:], "f", index=1, id="a"),
        call(B, "f", index=2),
    ],
    "objects": [call(json.loads(A), "f", index=0, id="a"), call(json.loads(B), "f", index=1, id="b")],
    "interleaved": [
        call("", "f", index=0),
        call(B[:5], "f", index=1),
        call(A, index=0),
        call(B[5:], index=1),
    ],
}


@pytest.mark.parametrize("style", HOSTS_CALLS)
async def test_calls_as_other_hosts_stream_them(llm, tmp_path, style):
    again = recorded(tmp_path, CHAT, sse(*HOSTS_CALLS[style], chunk(finish="stop")))
    first, second = await folded(llm, again), await folded(llm, again)
    assert gist(first) == ("", "", OSLO_AND_ROME, "tool_calls")
    assert len({call.id for call in first.tool_calls}) == 2
    assert style != "no ids" or first.tool_calls[0].id != second.tool_calls[0].id


@pytest.mark.parametrize(
    "fields",
    [
        {"usage": {"prompt_tokens": 9, "completion_tokens": 4.0, "prompt_cache_hit_tokens": 2, "cost": 0.1}},
        {"usage": {"input_tokens": 9, "output_tokens": 4, "cached_tokens": 2, "prompt_tokens_details": None}},
        {
            "x_groq": {
                "usage": {
                    "prompt_tokens": 9,
                    "completion_tokens": 4,
                    "num_cached_tokens": 2,
                    "total_tokens": -1,
                }
            }
        },
    ],
)
async def test_usage_as_other_hosts_report_it(llm, tmp_path, fields):
    again = recorded(tmp_path, CHAT, sse(chunk({"content": "Hi"}, **fields), chunk(finish="eos", usage=None)))
    turn = await folded(llm, again)
    assert (turn.usage, turn.finish_reason) == (Usage(9, 4, cache_read_input_tokens=2), "stop")


SHARED_FRAMES = {
    CHAT: sse(chunk({"reasoning": "Hm", "content": "Hi"}, "stop", extra=1), "[DONE]"),
    GEMINI: sse(part({"text": "Hm", "thought": True}, {"text": "Hi"}, finishReason="STOP") | {"extra": 1}),
}


@pytest.mark.parametrize("wire", SHARED_FRAMES)
async def test_a_frame_is_rewritten_only_where_the_script_stops_inside_it(llm, tmp_path, wire):
    again = recorded(tmp_path, wire, SHARED_FRAMES[wire])
    assert await raw(llm, again.paced(each=1).pause(1, after=0), wire) == SHARED_FRAMES[wire].encode()
    for cut, wanted in [
        (again.then_eof(after=1), ("Hm", "", [], None)),
        (again.then_eof(), ("Hm", "Hi", [], None)),
        (again.pause(1, after=1), ("Hm", "Hi", [], "stop")),
    ]:
        sent = await raw(llm, cut, wire)
        assert gist(await folded(llm, recorded(tmp_path, wire, sent))) == wanted
        assert b'"extra":1' in sent


async def test_gemini_streams_in_either_framing(llm, tmp_path):
    chunks = [part({"text": 'a}"'}) | {"extra": 1}, part({"text": "b"}, finishReason="STOP")]
    for body in (json.dumps(chunks, indent=2), sse(*chunks)):
        again = recorded(tmp_path, GEMINI, body)
        assert json.loads(await raw(llm, again, GEMINI, url=ARRAY)) == chunks
        llm.push(again)
        assert (await DRIVERS[GEMINI](llm).ask(mode="stream")).text == 'a}"b'
        for after in (0, 1, None):
            failed = json.loads(
                await raw(llm, again.then_fail(errors.ServerError(), after), GEMINI, url=ARRAY)
            )
            assert (len(failed), failed[-1]["error"]["code"]) == (3 if after is None else after + 1, 500)


async def test_a_gate_holds_a_recording(harness, llm, tmp_path, wire):
    gate, driver = harness.gate(), DRIVERS[wire](llm)
    llm.push(recorded(tmp_path, wire, await raw(llm, TURN, wire)).pause(gate, after=3))
    job = harness.start(driver.ask, mode="stream")
    await gate.started()
    await harness.settle()
    assert driver.answer.text == "Hel"
    gate.release()
    assert [call.input for call in (await job.result()).calls] == OSLO_AND_ROME


def test_a_sweep_cuts_a_recording_before_its_finish(tmp_path):
    again = recorded(tmp_path, GEMINI, sse(part({"text": "a"}), part({"text": "b"}, finishReason="STOP")))
    seen = []

    async def test(harness):
        driver = DRIVERS[GEMINI](harness.llm)
        harness.llm.push(again.break_anywhere(errors.ServerError()))
        try:
            await driver.ask(mode="stream")
        except driver.api_error:
            assert driver.answer.finish is None
        seen.append((driver.answer.text, driver.answer.finish or ""))

    explore(test)
    assert sorted(seen) == [("a", ""), ("ab", ""), ("ab", ""), ("ab", "STOP")]


async def test_quirks_apply_to_a_recording(llm, tmp_path):
    body = await raw(llm, TURN, CHAT)
    again = recorded(tmp_path, CHAT, body)
    assert await raw(llm, again.split_bytes(3).comment("x", 2), CHAT) != body
    assert (await raw(llm, again.comment("x", 2), CHAT)).replace(b": x\n\n", b"") == body
    assert b'"index":1' not in await raw(llm, again.reuse_tool_index(), CHAT)
    assert gist(await folded(llm, again.interleave_tools()))[2] == OSLO_AND_ROME
    assert gist(await folded(llm, again.out_of_tokens()))[2:] == (OSLO_AND_ROME[:1], "length")


async def test_the_server_remembers_what_a_recording_issued(harness, llm, tmp_path):
    other = harness.new_llm("recorder")
    first = interaction(RESPONSES, await raw(other, reply.text("Oslo."), RESPONSES))
    second = interaction(RESPONSES, await raw(other, reply.text("Yes."), RESPONSES))
    second["request"]["body"] = json.dumps(body_of(RESPONSES, True) | {"previous_response_id": "resp_1"})
    exchanges = cassette.load(save(tmp_path, first, second))
    assert [message.text for message in exchanges[1].request.messages] == ["hi", "Oslo.", "hi"]
    await raw(llm, exchanges[0].reply, RESPONSES)
    llm.push("Yes.")
    await sdk.openai(llm).responses.create(model="m", input="hi", previous_response_id="resp_1")
    assert llm.requests[1].messages == exchanges[1].request.messages

    driver = DRIVERS[ANTHROPIC](llm)
    llm.push(recorded(tmp_path, ANTHROPIC, await raw(other, TURN, ANTHROPIC)))
    answer = await driver.ask(mode="helper")
    answer.echo[0]["content"][0]["thinking"] = "Altered."
    with harness.expect(RequestRefused), pytest.raises(driver.api_error, match="cannot be modified"):
        await driver.ask([driver.user("hi"), *answer.echo, *driver.results(answer.calls, "ok")])


async def test_thinking_that_the_recorder_tidied_is_taken_back(llm, tmp_path):
    first = interaction(ANTHROPIC, await raw(llm, reply.reasoning("a — b", signature="s") + "Hi", ANTHROPIC))
    thought = {"type": "thinking", "thinking": "a -- b", "signature": "s"}
    body = body_of(ANTHROPIC, True)
    body["messages"] = [*HI, {"role": "assistant", "content": [thought, {"type": "text", "text": "Hi"}]}, *HI]
    second = interaction(ANTHROPIC, "")
    second["request"]["body"] = json.dumps(body)
    await raw(llm, cassette.load(save(tmp_path, first, second))[0].reply, ANTHROPIC)
    assert b"Taken" in await raw(llm, "Taken", ANTHROPIC, body=body)


async def test_a_whole_body_in_answer_to_a_request_for_a_stream(llm, tmp_path):
    body = '{"error": {"code": 429, "message": "Slow down."}}'
    again = recorded(tmp_path, CHAT, body)
    assert await raw(llm, again, CHAT) == body.encode()
    with pytest.raises(errors.RateLimitError, match="Slow down"):
        await folded(llm, again)


async def test_a_gemini_call_in_pieces(llm, tmp_path):
    def piece(path, **value):
        return part({"functionCall": {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}})

    body = sse(
        part({"functionCall": {"name": "go", "willContinue": True}}),
        piece("$.stops[0].city", stringValue="Os"),
        piece("$.stops[0].city", stringValue="lo"),
        piece("$['days']", numberValue=2),
        part({"functionCall": {}}, finishReason="STOP"),
    )
    turn = await folded(llm, recorded(tmp_path, GEMINI, body))
    assert gist(turn)[2:] == ([{"stops": [{"city": "Oslo"}], "days": 2}], "tool_calls")


async def test_a_failed_turn_is_an_error_where_there_is_no_word_for_it(llm, tmp_path, wire):
    again = recorded(tmp_path, GEMINI, sse(part(finishReason="MALFORMED_FUNCTION_CALL")))
    sent = await raw(llm, again, wire, stream=False)
    assert (b'"failed"' if wire == RESPONSES else b"MALFORMED_FUNCTION_CALL") in sent
    assert llm.calls[0].state == ("failed" if wire in (CHAT, ANTHROPIC) else "completed")


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


async def test_any_value_anywhere_in_a_stream_is_played_as_it_is(llm, tmp_path, wire):
    lines, draw = (await raw(llm, TURN, wire)).decode().splitlines(), random.Random(0)
    for _ in range(40):
        payloads = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
        holder, key = draw.choice([place for payload in payloads for place in places(payload)])
        holder[key] = draw.choice([None, 7, "x", [], [7], {}, {"a": []}, True])
        body = sse(*payloads)
        assert await raw(llm, recorded(tmp_path, wire, body), wire) == body.encode()
