import time
from datetime import datetime

import pytest
import trio

from trio_llm_harness import Request, errors

from ..cassette.support import body_of, url_of
from .drivers import DRIVERS, http_client


async def post(llm, wire, stream=False):
    return await http_client(llm).post(url_of(wire, stream), json=body_of(wire, stream))


async def test_a_refusal_uses_no_reply_and_names_the_exact_wait(harness, llm):
    llm.rate_limit(requests_per_minute=2)
    llm.push("a", "b", "c")
    await llm.client.generate("1")
    await llm.client.generate("2")
    for seconds, wait in [(0, 30), (29.999, 0.001)]:
        await harness.advance(seconds)
        with pytest.raises(errors.RateLimitError) as raised:
            await llm.client.generate("3")
        assert raised.value.retry_after == wait
    await harness.advance(0.001)
    assert (await llm.client.generate("3")).text == "c"
    assert [call.state for call in llm.calls] == ["completed"] * 2 + ["failed"] * 2 + ["completed"]


@pytest.mark.parametrize("limit", [1, 7, 60, 333])
async def test_a_caller_at_exactly_the_rate_is_never_refused(llm, limit):
    llm.rate_limit(requests_per_minute=limit)
    llm.always("ok")
    for _ in range(limit):
        await llm.client.generate("hi")
    for _ in range(100):
        await trio.sleep(60 / limit)
        await llm.client.generate("hi")
    with pytest.raises(errors.RateLimitError):
        await llm.client.generate("hi")


async def test_tokens_count_the_input_and_the_output_allowed(llm):
    llm.rate_limit(tokens_per_minute=100)
    llm.always("ok")
    request = Request("x" * 28, options={"max_tokens": 50})
    await llm.client.generate(request)
    with pytest.raises(errors.RateLimitError, match="Requested 60") as raised:
        await llm.client.generate(request)
    assert raised.value.rate_limit == errors.RateLimit(12, 100, 40, 36)
    with pytest.raises(errors.RateLimitError, match="too large") as raised:
        await llm.client.generate("x" * 400)
    assert raised.value.retry_after is None
    llm.rate_limit()
    await llm.client.generate("x" * 400)


async def test_every_sdk_gets_a_429(llm, wire, mode):
    llm.rate_limit(requests_per_minute=1)
    llm.push("ok")
    driver = DRIVERS[wire](llm)
    await driver.ask(mode=mode)
    with pytest.raises(driver.api_error) as raised:
        await driver.ask(mode=mode)
    assert driver.status(raised.value) == 429


@pytest.mark.parametrize("wire", ["openai-chat", "openai-responses", "anthropic"])
async def test_the_sdks_retry_when_told(harness, llm, wire):
    llm.rate_limit(requests_per_minute=3)
    llm.always("ok")
    for _ in range(5):
        await DRIVERS[wire](llm, retries=1).ask()
    assert (harness.now, len(llm.calls)) == (40, 7)


@pytest.mark.parametrize("stream", [False, True])
async def test_openai_headers(llm, stream):
    llm.rate_limit(requests_per_minute=10, tokens_per_minute=4)
    llm.push("ok")
    for status in (200, 429):
        response = await post(llm, "openai-chat", stream)
        assert response.status_code == status
        assert {name[12:]: value for name, value in response.headers.items() if "ratelimit" in name} == {
            "limit-requests": "10",
            "remaining-requests": "9",
            "reset-requests": "6s",
            "limit-tokens": "4",
            "remaining-tokens": "0",
            "reset-tokens": "60s",
        }


async def test_anthropic_gives_the_reset_as_a_time_of_day(harness, llm):
    llm.rate_limit(requests_per_minute=10)
    llm.push("ok")
    with harness.patch_time():
        headers = (await post(llm, "anthropic")).headers
        reset = datetime.fromisoformat(headers["anthropic-ratelimit-requests-reset"])
        assert reset.timestamp() - time.time() == 6
    assert headers["anthropic-ratelimit-requests-remaining"] == "9"
    assert "anthropic-ratelimit-tokens-limit" not in headers


async def test_gemini_gives_the_wait_in_the_body(llm):
    llm.rate_limit(requests_per_minute=1)
    llm.push("ok")
    await post(llm, "gemini")
    assert (await post(llm, "gemini")).json()["error"]["details"][-1]["retryDelay"] == "60s"


async def test_a_limit_must_be_a_count(llm):
    with pytest.raises(ValueError, match="requests_per_minute must be at least 1"):
        llm.rate_limit(requests_per_minute=0)


async def test_a_token_limit_reports_no_request_limit(llm):
    llm.rate_limit(tokens_per_minute=1)
    response = await post(llm, "openai-chat")
    assert response.headers["x-ratelimit-limit-tokens"] == "1"
    assert "x-ratelimit-limit-requests" not in response.headers
