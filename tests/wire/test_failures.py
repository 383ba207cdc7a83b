"""Every error and every ending, as each real SDK reports it."""

import json

import pytest

from trio_llm_harness import ScriptError, errors, reply
from trio_llm_harness import events as ev

from .drivers import DRIVERS, PATHS, http_client

# The status and key words for OpenAI, Anthropic and Gemini.
ERRORS = [
    (errors.RateLimitError(), "429 rate_limit_exceeded", "429 rate_limit_error", "429 RESOURCE_EXHAUSTED"),
    (errors.QuotaError(), "429 insufficient_quota", "400 credit balance is too low", "429 PerDay"),
    (errors.OverloadedError(), "503 server_is_overloaded", "529 overloaded_error", "503 overloaded"),
    (errors.ServerError(), "500 server_error", "500 api_error", "500 INTERNAL"),
    (errors.ServerError(status=504), "504 server_error", "504 timeout_error", "504 DEADLINE_EXCEEDED"),
    (errors.AuthenticationError(), "401 invalid_api_key", "401 authentication_error", "401 UNAUTHENTICATED"),
    (errors.AuthenticationError(status=403), "403 access", "403 permission_error", "403 PERMISSION_DENIED"),
    (errors.ContentPolicyError(), "400 content_policy_violation", "400 content filtering", "400 safety"),
    (errors.InvalidRequestError(), "400 invalid_request", "400 invalid_request", "400 INVALID_ARGUMENT"),
    (errors.InvalidRequestError(classification="payload_too_large"), "413 large", "413 large", "413 size"),
    (
        errors.ContextOverflowError(),
        "400 context_length_exceeded",
        "400 prompt is too long",
        "400 token count",
    ),
    (errors.NoRouteError(), "404 model_not_found", "404 not_found_error", "404 NOT_FOUND"),
    (errors.UnsupportedOperationError(), *["400 not supported"] * 3),
    (errors.InvalidOutputError(), "500 server_error", "500 api_error", "500 INTERNAL"),
    (errors.UnknownProviderError(), "500 server_error", "500 api_error", "500 INTERNAL"),
    (errors.LLMError("in my words", status=418), *["418 in my words"] * 3),
    (errors.ServerError(code="my_code"), *["500 my_code"] * 3),
    (errors.ServerError(body={"error": {"message": "my body"}}), *["500 my body"] * 3),
]


@pytest.mark.parametrize("mode", ["whole", "stream"])
async def test_errors_before_any_output(llm, wire, mode):
    driver = DRIVERS[wire](llm)
    for error, *expected in ERRORS:
        status, words = expected[{"anthropic": 1, "gemini": 2}.get(wire, 0)].split(" ", 1)
        llm.push(error)
        with pytest.raises(driver.api_error) as caught:
            await driver.ask(mode=mode)
        assert words in str(caught.value.details if wire == "gemini" else caught.value.body)
        assert driver.status(caught.value) == int(status), error


async def test_rate_limit_details(llm, wire):
    limit = errors.RateLimit(retry_after=1.25, limit=60, remaining=0, reset=2.5)
    llm.push(errors.RateLimitError(rate_limit=limit, headers={"X-Mine": "1"}))
    response = await http_client(llm).post(PATHS[wire], json=ANY_FORMAT)
    assert response.headers["x-mine"] == "1"
    if wire == "gemini":
        assert response.json()["error"]["details"][1]["retryDelay"] == "1.25s"
    else:
        remaining = (
            "anthropic-ratelimit-requests-remaining"
            if wire == "anthropic"
            else "x-ratelimit-remaining-requests"
        )
        assert (response.headers["retry-after"], response.headers[remaining]) == ("1.25", "0")


ANY_FORMAT = {
    "messages": [{"role": "user", "content": "hi"}],
    "input": "hi",
    "contents": {"parts": {"text": "hi"}},
}


@pytest.mark.parametrize("after", [0, 1, None])
async def test_an_error_after_a_200(llm, wire, mode, after):
    llm.push(reply.text("a", "b").then_fail(errors.OverloadedError(), after=after))
    driver = DRIVERS[wire](llm)
    with pytest.raises(driver.api_error, match=r"(?i)overloaded"):
        await driver.ask(mode=mode)
    assert driver.answer.text == ("" if mode == "whole" else "ab"[:after])


async def test_a_provider_error_event(llm, wire, mode):
    llm.push([ev.TextDelta("t", "a"), ev.ProviderError("too much", "context_overflow")])
    driver = DRIVERS[wire](llm)
    with pytest.raises(driver.api_error, match="too much") as caught:
        await driver.ask(mode=mode)
    assert mode != "whole" or driver.status(caught.value) == 400


async def test_a_reset(llm, wire, mode):
    llm.push(reply.text("a", "b").then_fail(errors.TransportError(), after=1))
    driver = DRIVERS[wire](llm)
    with pytest.raises(driver.connection_error):
        await driver.ask(mode=mode)
    assert driver.answer.text == ("" if mode == "whole" else "a")


@pytest.mark.parametrize("after", [1, None])
async def test_an_early_end_is_silent_in_a_stream(llm, wire, after):
    llm.push(reply.text("a", "b").then_eof(after=after))
    answer = await DRIVERS[wire](llm).ask(mode="stream")
    assert (answer.text, answer.finish) == ("ab"[:after], None)


async def test_an_early_end_cuts_a_whole_body(llm, wire):
    llm.push(reply.tool_call("f", {"a": 1}, chunks=2).then_eof(after=1))
    with pytest.raises(json.JSONDecodeError):
        await DRIVERS[wire](llm).ask()


async def test_a_hang_meets_the_sdks_timeout(harness, llm, wire, mode):
    llm.push(reply.text("a", "b").then_hang(after=1))
    driver = DRIVERS[wire](llm, timeout=20)
    with pytest.raises(driver.timeout_error):
        await driver.ask(mode=mode)
    assert harness.now == 20


async def test_pings_keep_a_stream_alive_and_say_nothing(harness, llm, wire):
    llm.push(reply.text("a", "b").then_hang(after=1, keepalive=5))
    driver = DRIVERS[wire](llm, timeout=20)
    job = harness.start(driver.ask, mode="stream")
    await harness.advance(100)
    assert (job.done, driver.answer.text) == (False, "a")
    await job.interrupt()


async def test_the_sdks_own_retries(harness, llm, wire, mode):
    llm.push(errors.RateLimitError(retry_after=4.321), errors.ServerError(), "ok")
    assert (await DRIVERS[wire](llm, retries=2).ask(mode=mode)).text == "ok"
    if wire != "gemini":  # Its SDK ignores the provider's wait.
        assert llm.calls[1].started_at == pytest.approx(4.321, abs=1e-9)


async def test_malformed_tool_input_reaches_the_caller_where_it_can(harness, llm, wire, mode):
    llm.push(reply.tool_call("f", raw='{"a": ', id="a"))
    driver = DRIVERS[wire](llm)
    if wire == "gemini" or (wire, mode) == ("anthropic", "whole"):
        with harness.expect(ScriptError), pytest.raises((ScriptError, driver.connection_error)):
            await driver.ask(mode=mode)
    else:
        forgiving = (wire, mode) == ("anthropic", "helper")
        assert (await driver.ask(mode=mode)).calls == [("a", "f", {} if forgiving else '{"a": ')]


@pytest.mark.parametrize(("wire", "calls"), [("anthropic", [("a", "f", {})]), ("gemini", [])])
async def test_a_token_limit_inside_tool_input(llm, wire, calls):
    llm.push(reply.tool_call("f", raw='{"a": ', id="a", finish="length"))
    answer = await DRIVERS[wire](llm).ask()
    assert (answer.calls, answer.finish.lower()) == (calls, "max_tokens")


@pytest.mark.parametrize(
    ("wire", "script", "words"),
    [
        ("openai-chat", reply.hosted_call("web_search"), "use the Responses API"),
        ("anthropic", reply.hosted_call("mine"), "The tools that it runs are web_search"),
        ("gemini", reply.hosted_call("mine"), "web_search and code_execution"),
        ("gemini", [ev.Compaction("x", text="y")], "a compaction"),
        ("openai-chat", [ev.ToolResult("a", "f", "x")], "reply.hosted_call"),
        ("anthropic", [ev.TextDelta("t", "a"), ev.TextEnd("t", "b")], "Make the two agree"),
        ("openai-responses", [ev.ToolCall("a", "f", object())], "cannot be written as JSON"),
        ("gemini", errors.ServerError(body=object()), "cannot be written as JSON"),
        ("openai-chat", "\ud800", "cannot be written as JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isascii() else "",
)
async def test_what_a_wire_cannot_carry(harness, llm, wire, script, words):
    llm.push(script)
    with harness.expect(ScriptError), pytest.raises(ScriptError, match=words):
        await DRIVERS[wire](llm).ask(mode="stream")
