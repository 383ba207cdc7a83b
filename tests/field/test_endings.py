"""Failures inside a 200, truncation and stalls."""

import anthropic
import pytest
import trio

from trio_llm_harness import Stalled, errors, reply, sdk

from ..wire.drivers import http_client
from .support import HI, case, chat_chunks, payloads, post


@case(anthropic.APIStatusError, "Overloaded")
async def test_an_overload_inside_a_200(harness, llm, fixed):
    llm.push(reply.text("Hello").then_fail(errors.OverloadedError(), after=0), "Hello")
    while True:
        try:
            async with sdk.anthropic(llm).messages.stream(model="m", max_tokens=9, messages=HI) as stream:
                assert await stream.get_final_text() == "Hello"
                return
        except anthropic.APIStatusError as error:
            if not (error.type == "overloaded_error" if fixed else error.status_code >= 500):
                raise


@case(AssertionError, "just stopped")
async def test_a_parser_with_no_case_for_errors(harness, llm, fixed):
    llm.push(reply.text("Hel", "lo").then_fail(errors.ServerError("out of memory"), after=1))
    text, failure = "", None
    async with post(http_client(llm), "/v1/messages") as response:
        for event in payloads((await response.aread()).decode()):
            if event["type"] == "content_block_delta":
                text += event["delta"]["text"]
            elif event["type"] == "error" and fixed:
                failure = event["error"]["message"]
    assert (text, failure) == ("Hel", "out of memory"), "just stopped"


@case(AssertionError, "stored as a success")
async def test_a_stream_with_no_finish(harness, llm, fixed):
    llm.push(reply.text("Hel", "lo").then_eof(after=1))
    finished = any(chunk.choices[0].finish_reason for chunk in await chat_chunks(llm))
    trail = ["incomplete" if fixed and not finished else "ok"]
    assert trail == ["incomplete"], "stored as a success"


@case(Stalled, "limits.requests")
async def test_tool_json_cut_by_the_token_limit(harness, llm, fixed):
    llm.always(reply.tool_call("write", {"text": "a long essay"}).out_of_tokens())
    harness.limits.requests = 20

    async def next_call():
        while not (turn := await llm.client.generate("hi")).tool_calls:
            if fixed and turn.finish_reason == "length":
                raise RuntimeError("the output limit cut the call short")
        return turn

    with pytest.raises(RuntimeError, match="output limit"):
        await next_call()
    assert len(llm.requests) == 1


@case(AssertionError, "declared dead at 60")
async def test_pings_while_the_model_thinks(harness, llm, fixed):
    llm.push(reply.text("Done.").pause(90, after=0, keepalive=30))
    client, body = http_client(llm), ""
    client.timeout = None
    with trio.move_on_after(60) as alive:
        async with post(client) as response:
            async for text in response.aiter_text():
                body += text
                if fixed or not text.startswith(":"):
                    alive.relative_deadline = 60
    assert "Done." in body, f"declared dead at {harness.now:g}"
