"""Quirks of the wire: each shows in the bytes, or else fails the test."""

import json

import pytest

from trio_llm_harness import ScriptError, errors, events, explore, reply

from ..cassette.support import folded, raw, reads
from .drivers import DRIVERS

TEXT = reply.text("Grüße, ", "世界 🌍")
OSLO, ROME = (reply.tool_call("weather", {"city": city}) for city in ("Oslo", "Rome"))
BOTH = OSLO + ROME
CHAT, RESPONSES, ANTHROPIC, GEMINI = DRIVERS

SHOWN_ON = {
    "interleave_tools": (CHAT, RESPONSES, ANTHROPIC),
    "reuse_tool_index": (CHAT,),
    "omit_call_ids": (CHAT, GEMINI),
    "omit_usage": (CHAT, RESPONSES, GEMINI),
    "early_usage": (CHAT, GEMINI),
    "empty_choices": (CHAT, GEMINI),
    "comment": (CHAT, RESPONSES, ANTHROPIC),
    "ping": DRIVERS,
    "corrupt_event": DRIVERS,
    "split_bytes": DRIVERS,
}
ASKS_FOR_USAGE = {
    "model": "m",
    "messages": [{"role": "user", "content": "hi"}],
    "stream": True,
    "stream_options": {"include_usage": True},
}


def payloads(body):
    return [json.loads(line[6:]) for line in body.splitlines() if line.startswith(b"data: {")]


@pytest.mark.parametrize("quirk", SHOWN_ON)
async def test_a_quirk_is_never_ignored(harness, wire, quirk):
    options = {"body": ASKS_FOR_USAGE} if wire == CHAT else {}
    plain = await reads(harness.llm, BOTH, wire, **options)
    quirky = getattr(BOTH, quirk)()
    if wire in SHOWN_ON[quirk]:
        sent = await reads(harness.llm, quirky, wire, **options)
        assert sorted(map(len, sent)) != sorted(map(len, plain)) or quirk == "reuse_tool_index"
    else:
        with harness.expect(ScriptError):
            await reads(harness.llm, quirky, wire)


@pytest.mark.parametrize("quirk", sorted(SHOWN_ON.keys() - {"interleave_tools"}))
async def test_the_fake_client_refuses_a_quirk(harness, llm, quirk):
    llm.always(getattr(BOTH, quirk)())
    with harness.expect(ScriptError), pytest.raises(ScriptError, match=quirk):
        await llm.client.generate("hi")


@pytest.mark.parametrize(
    "quirk", ["interleave_tools", "reuse_tool_index", "early_usage", "ping", "corrupt_event"]
)
async def test_a_quirk_of_streams_needs_a_stream(harness, llm, quirk):
    with harness.expect(ScriptError), pytest.raises(ScriptError, match=quirk):
        await raw(llm, getattr(BOTH, quirk)(), CHAT, stream=False)


@pytest.mark.parametrize("size", [1, 2, 7, 500, 10_000])
@pytest.mark.parametrize("stream", [True, False])
async def test_split_bytes_gives_reads_of_that_size(llm, wire, size, stream):
    whole = await raw(llm, TEXT, wire, stream=stream)
    *pieces, last = await reads(llm, TEXT.split_bytes(size), wire, stream=stream)
    assert {len(piece) for piece in pieces} <= {size}
    assert sum(map(len, pieces)) + len(last) == len(whole)
    assert llm.calls[1].state == "completed"


async def test_the_sdks_read_split_bytes(llm, wire, mode):
    llm.push(TEXT.split_bytes(3), reply.fail(errors.ServerError("broken")).split_bytes())
    driver = DRIVERS[wire](llm)
    assert (await driver.ask(mode=mode)).text == "Grüße, 世界 🌍"
    with pytest.raises(driver.api_error, match="broken"):
        await driver.ask(mode=mode)


async def test_split_bytes_holds_nothing_back_at_a_pause(harness, llm, wire):
    gate, driver = harness.gate(), DRIVERS[wire](llm)
    llm.push(TEXT.split_bytes(10_000).pause(gate, after=1))
    job = harness.start(driver.ask, mode="stream")
    await gate.started()
    await harness.settle()
    assert driver.answer.text == "Grüße, "
    gate.release()
    await job.result()


async def test_interleaved_calls_take_turns(llm):
    turn = await folded(llm, (reply.text("So") + BOTH).interleave_tools())
    ids = [event.id for event in turn.events if type(event) is events.ToolInputDelta]
    assert ids == [call.id for call in turn.tool_calls] * 2


@pytest.mark.parametrize("wire", SHOWN_ON["interleave_tools"])
@pytest.mark.parametrize("mode", ["stream", "helper"])
async def test_the_sdks_assemble_interleaved_calls(llm, wire, mode):
    llm.push(BOTH.interleave_tools())
    answer = await DRIVERS[wire](llm).ask(mode=mode, tools=True)
    assert [call.input for call in answer.calls] == [{"city": "Oslo"}, {"city": "Rome"}]


async def test_a_reused_index(llm):
    chunks = payloads(await raw(llm, BOTH.reuse_tool_index(), CHAT))
    calls = [call for chunk in chunks for call in chunk["choices"][0]["delta"].get("tool_calls", ())]
    assert [(call["index"], call.get("id")) for call in calls] == [
        (0, "call_1_0"),
        (0, None),
        (0, "call_1_1"),
        (0, None),
    ]


@pytest.mark.parametrize(("wire", "id"), [(CHAT, ""), (GEMINI, None)])
async def test_calls_with_no_ids(llm, wire, id, mode):
    llm.push(BOTH.omit_call_ids())
    assert [call.id or id for call in (await DRIVERS[wire](llm).ask(mode=mode)).calls] == [id, id]


@pytest.mark.parametrize(("wire", "key"), [(CHAT, "usage"), (GEMINI, "usageMetadata")])
async def test_where_usage_goes(llm, wire, key):
    options = {"body": ASKS_FOR_USAGE} if wire == CHAT else {}
    early = payloads(await raw(llm, TEXT.early_usage(), wire, **options))
    assert [key in chunk for chunk in early[-3:]] == [False, True, False]
    assert key.encode() not in await raw(llm, TEXT.omit_usage(), wire, **options)
    assert key.encode() not in await raw(llm, TEXT.omit_usage(), wire, stream=False)


async def test_empty_choices_come_first_or_where_asked(llm):
    chunks = payloads(await raw(llm, TEXT.empty_choices().empty_choices(after=1), CHAT))
    assert [len(chunk["choices"]) for chunk in chunks] == [0, 1, 1, 0, 1, 1]


async def test_a_comment_cannot_become_an_event(llm):
    assert b"\n\n: a\n: \n: data: b\n\n" in await raw(llm, TEXT.comment("a\n\ndata: b"), CHAT)


async def test_pings_keep_a_pause_alive(harness, llm, wire):
    llm.push(TEXT.pause(90, after=1, keepalive=30), TEXT.pause(90, after=1))
    driver = DRIVERS[wire](llm, timeout=31)
    assert (await driver.ask(mode="stream")).text == "Grüße, 世界 🌍"
    assert harness.now == 90
    with pytest.raises(driver.timeout_error):
        await driver.ask(mode="stream")


async def test_a_corrupt_event_is_the_only_damage(llm, wire):
    lines = (await raw(llm, TEXT.corrupt_event(after=1), wire)).decode().splitlines()
    good = (await raw(llm, TEXT, wire)).decode().splitlines()
    (damaged,) = [n for n, pair in enumerate(zip(lines, good, strict=True)) if len(pair[0]) != len(pair[1])]
    assert "世界" in good[damaged]
    llm.push(TEXT.corrupt_event(after=1))
    driver = DRIVERS[wire](llm)
    with pytest.raises(ValueError):
        await driver.ask(mode="stream")
    assert driver.answer.text == "Grüße, "


async def test_a_cut_inside_an_event(llm, wire):
    clean = await raw(llm, TEXT.then_eof(after=1), wire)
    torn = (await raw(llm, TEXT.then_eof(after=1, inside_event=True), wire))[len(clean) :]
    assert b"data: {" in torn
    assert b"\n" not in torn.partition(b"{")[2]
    llm.push(TEXT.then_fail(errors.TransportError(), after=1, inside_event=True))
    driver = DRIVERS[wire](llm)
    with pytest.raises(driver.connection_error):
        await driver.ask(mode="stream")


@pytest.mark.parametrize("quirk", [lambda r: r.corrupt_event(None), lambda r: r.then_eof(inside_event=True)])
async def test_damage_needs_an_event_after_it(harness, llm, quirk):
    with harness.expect(ScriptError), pytest.raises(ScriptError, match="none follows"):
        await raw(llm, quirk(reply.events(events.TextDelta("t", "Hi"))), CHAT)


async def test_quirks_apply_to_a_stream_function(llm):
    async def words(request):
        yield events.TextDelta("t", "Hi")
        yield events.Finish()

    assert b'"Hi"},"finish_reason":null}]}\n\n: ping\n\n' in await raw(
        llm, reply.stream(words).ping(1).split_bytes(), CHAT
    )


def test_quirks_survive_a_sweep():
    async def test(harness):
        sent = await raw(
            harness.llm, TEXT.empty_choices().split_bytes(5).break_anywhere(errors.ServerError()), CHAT
        )
        assert payloads(sent)[0]["choices"] == []

    assert explore(test).runs == 4


async def test_out_of_tokens(llm, wire):
    llm.push(*[(TEXT + OSLO).out_of_tokens()] * 2, TEXT.out_of_tokens(after=1))
    turn = await llm.client.generate("hi")
    assert (turn.finish_reason, turn.tool_calls, turn.events[-3].raw) == ("length", [], '{"city":')
    answer = await DRIVERS[wire](llm).ask(mode="stream")
    assert answer.finish in ("length", "max_output_tokens", "max_tokens", "MAX_TOKENS")
    assert [call.input for call in answer.calls] == ([] if wire == GEMINI else ['{"city":'])
    assert (await llm.client.generate("hi")).text == "Grüße, "


async def test_a_proxy_error_page(llm, wire, mode):
    llm.push(reply.proxy_error(504))
    driver = DRIVERS[wire](llm)
    with pytest.raises(driver.api_error) as raised:
        await driver.ask(mode=mode)
    assert (driver.status(raised.value), llm.calls[0].state) == (504, "failed")
    assert b"<h1>504 Gateway Timeout</h1>" in await raw(llm, reply.proxy_error(504), wire)


async def test_an_error_event_without_streaming_fails_the_call(llm, wire):
    llm.push([events.ProviderError("broken")])
    driver = DRIVERS[wire](llm)
    with pytest.raises(driver.api_error):
        await driver.ask()
    assert (llm.calls[0].state, str(llm.calls[0].error)) == ("failed", "broken")


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: OSLO.interleave_tools(), "two tool calls"),
        (lambda: BOTH.pause(1, after=1).interleave_tools(), "before any modifier"),
        (lambda: TEXT.out_of_tokens(after=3), "past the end"),
        (lambda: TEXT.split_bytes(0), "at least 1"),
        (lambda: TEXT.omit_usage().early_usage(), "both"),
        (lambda: TEXT.then_fail(errors.ServerError(), inside_event=True), "only a TransportError"),
        (lambda: TEXT.pause(1e9, keepalive=1), "pings at most"),
        (lambda: reply.manual().split_bytes(), "respond"),
        (lambda: reply.hang().ping(), "made of events"),
    ],
)
def test_misuse_is_refused_where_it_is_written(build, words):
    with pytest.raises(ValueError, match=words):
        build()
