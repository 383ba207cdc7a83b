"""Each real recording, against what the real SDK makes of the same bytes."""

import httpx2
import pytest

from trio_llm_harness import cassette, errors, reply, run, sdk

from ..wire.drivers import DRIVERS, http_client
from .support import HI, body_of, each_file, folded, raw, recorded, url_of


def successes(path):
    return [exchange for exchange in cassette.load(path) if exchange.reply.ending is None]


def content(response):
    calls = [(call.name, call.input) for call in response.tool_calls if not call.provider_executed]
    return response.text, calls


def heard(answer):
    return answer.text, [(call.name, call.input) for call in answer.calls]


async def by_sdk(llm, wire, stream):
    """Text, calls and the usage's input and output, as the SDK's own accumulator sees them."""
    if wire == "openai-chat" and stream:
        async with sdk.openai(llm).chat.completions.stream(model="m", messages=HI) as events:
            (driver := DRIVERS[wire](llm)).take(await events.get_final_completion())
        return heard(driver.answer), driver.answer.usage[:2]
    if wire == "gemini":
        models, ask = sdk.gemini(llm).aio.models, {"model": "m", "contents": "hi"}
        if stream:
            chunks = [chunk async for chunk in await models.generate_content_stream(**ask)]
        else:
            chunks = [await models.generate_content(**ask)]
        parts = [part for chunk in chunks for part in chunk.parts or ()]
        text = "".join(part.text or "" for part in parts if not part.thought)
        calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
        usage = chunks[-1].usage_metadata
        output = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        return (text, calls), (usage.prompt_token_count, output)
    driver = DRIVERS[wire](llm)
    driver.client = driver.vendor(llm)
    answer = await driver.ask(mode="helper" if stream else "whole")
    return heard(answer), answer.usage[:2]


@each_file
async def test_the_events_agree_with_the_sdk(llm, path):
    exchanges = cassette.load(path)
    assert {exchange.format for exchange in exchanges} == {path.parent.name}
    for exchange in successes(path):
        ours = await folded(llm, exchange.reply)
        llm.push(exchange.reply)
        theirs, usage = await by_sdk(llm, exchange.format, exchange.request.stream)
        assert content(ours) == theirs
        assert (ours.usage.input_tokens, ours.usage.output_tokens or 0) == usage


@each_file
async def test_the_recorded_requests_pass_the_rules_and_get_the_recorded_bytes(llm, path):
    for exchange in cassette.load(path):
        if exchange.status != 200:
            llm.ignore_rules("invalid-role")
        llm.push(exchange.reply.paced(1, 0.5))
        if exchange.http is None:
            ask = {"url": url_of(exchange.format, True), "json": body_of(exchange.format, True)}
        else:
            ask = {"url": exchange.http.url, "content": exchange.http.body}
        response = await http_client(llm).post(**ask, timeout=None)
        assert (response.status_code, response.content) == (
            exchange.status,
            exchange.reply.source.tape.response.body,
        )
        assert exchange.http is None or llm.requests[-1] == exchange.request


@each_file
@pytest.mark.parametrize("wire", DRIVERS)
async def test_each_plays_on_every_wire_and_can_be_sent_back(llm, path, wire):
    for exchange in cassette.load(path):
        for mode in ("whole", "helper"):
            if wire == exchange.format and exchange.request.stream == (mode == "helper"):
                continue
            driver = DRIVERS[wire](llm)
            if exchange.reply.ending is not None:
                llm.push(exchange.reply)
                with pytest.raises(driver.api_error):
                    await driver.ask(mode=mode)
                continue
            ours = await folded(llm, exchange.reply)
            llm.push(exchange.reply)
            answer = await driver.ask(mode=mode)
            assert heard(answer) == content(ours)
            assert (answer.reasoning, answer.usage[0]) == (ours.reasoning, ours.usage.input_tokens or 0)
            if answer.text or answer.calls:
                llm.push("Done.")
                results = driver.results(answer.calls, "ok") or [driver.user("go on")]
                await driver.ask([driver.user("hi"), *answer.echo, *results])


@each_file
def test_a_cut_means_the_same_in_the_recorded_bytes(path, tmp_path):
    async def test(harness):
        for exchange in successes(path):
            whole = await folded(harness.llm, exchange.reply)
            deltas = sum(event.is_delta for event in whole.events)
            for after in {0, min(1, deltas), deltas // 2, deltas, None} if exchange.request.stream else ():
                cut = exchange.reply.then_eof(after)
                sent = await raw(harness.llm, cut, exchange.format)
                again = await folded(harness.llm, recorded(tmp_path, exchange.format, sent))
                wanted = await folded(harness.llm, cut)
                assert (again.text, again.reasoning) == (wanted.text, wanted.reasoning)
                assert again.finish_reason is None
                if after is None and exchange.format != "openai-chat":  # Chat does not say when a call ends.
                    assert content(again) == content(whole)

    run(test)


@each_file
async def test_each_can_fail_at_the_end_and_be_joined(llm, path):
    for exchange in successes(path):
        llm.push(exchange.reply.then_fail(errors.InvalidRequestError("no more")))
        with pytest.raises(DRIVERS[exchange.format].api_error, match="no more"):
            await by_sdk(llm, exchange.format, exchange.request.stream)
        whole = await folded(llm, exchange.reply)
        longer = await folded(llm, exchange.reply + reply.text("!"))
        assert content(longer) == (whole.text + "!", content(whole)[1])


@each_file
async def test_each_plays_over_a_socket(llm, path):
    exchange = cassette.load(path)[0]
    wire, stream = exchange.format, exchange.request.stream
    wanted = await raw(llm, exchange.reply, wire, stream=stream)
    llm.push(exchange.reply.split_bytes(2000))
    async with sdk.listen(llm) as url, httpx2.AsyncClient(trust_env=False, verify=False) as client:
        response = await client.post(url + url_of(wire, stream), json=body_of(wire, stream), timeout=None)
    assert (response.status_code, response.content) == (exchange.status, wanted)
