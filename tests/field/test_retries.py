import openai
import pytest
import trio

from trio_llm_harness import Message, Request, ToolResultPart, errors, events, reply, sdk

from .support import HI, case


async def retrying(attempt, *, delay=lambda error: 1, attempts=4, on=errors.LLMError):
    for _ in range(attempts - 1):
        try:
            return await attempt()
        except on as error:
            if (seconds := delay(error)) is None:
                raise
            await trio.sleep(seconds)
    return await attempt()


@case(AssertionError, "too soon")
async def test_retry_after(harness, llm, fixed):
    llm.push(errors.RateLimitError(retry_after=30), "Hello")
    await retrying(lambda: llm.client.generate("hi"), delay=lambda error: error.retry_after if fixed else 1)
    assert llm.calls[1].started_at >= 30, "too soon"


@case(AssertionError, "HelHello")
async def test_duplicate_text(harness, llm, fixed):
    llm.push(reply.text("Hel").then_fail(errors.TransportError()), "Hello")
    shown = []

    async def attempt():
        if fixed:
            shown.clear()
        async with llm.client.stream("hi") as stream:
            async for event in stream:
                shown.extend(event.text if isinstance(event, events.TextDelta) else "")

    await retrying(attempt)
    assert "".join(shown) == "Hello", "".join(shown)


@case(AssertionError, "charged 2 times")
async def test_duplicate_effect(harness, llm, fixed):
    llm.always(lambda request: "Paid." if request.tool_results else reply.tool_call("charge"))
    llm.push(errors.ServerError(), when=lambda request: request.tool_results)
    charge = harness.stub(name="charge")
    charge.always("ok")

    async def step(history):
        attempts = 4 if fixed else 1
        return await retrying(lambda: llm.client.generate(Request(history)), attempts=attempts)

    async def turn():
        first = await step(["pay"])
        result = ToolResultPart(first.tool_calls[0].id, "charge", await charge())
        return await step(["pay", first.message, Message("tool", result)])

    await retrying(turn, attempts=1 if fixed else 4)
    assert len(charge.calls) == 1, f"charged {len(charge.calls)} times"
    assert llm.requests[2].tool_results[0].text == "ok"


@case(AssertionError, "12 requests")
async def test_nested_retries(harness, llm, fixed):
    llm.always(reply.hang())
    create = sdk.openai(llm, **({"max_retries": 0} if fixed else {})).chat.completions.create
    with pytest.raises(openai.APITimeoutError):
        await retrying(lambda: create(model="m", messages=HI), on=openai.APIError)
    assert len(llm.requests) == 4, f"{len(llm.requests)} requests"


@case(AssertionError, "sent again")
async def test_a_permanent_error(harness, llm, fixed):
    wrapped = '{"error": {"code": "context_length_exceeded"}}'
    llm.always(errors.ContextOverflowError(f"Upstream error: {wrapped}"))

    def delay(error):
        return None if fixed and "context_length_exceeded" in str(error) else 1

    with pytest.raises(errors.ContextOverflowError):
        await retrying(lambda: llm.client.generate("hi"), delay=delay)
    assert len(llm.requests) == 1, "sent again"


@case(AssertionError, "still waiting")
async def test_an_unbounded_wait(harness, llm, fixed):
    llm.always(errors.QuotaError(retry_after=3 * 86_400))

    def delay(error):
        return None if fixed and error.retry_after > 60 else error.retry_after

    job = harness.start(retrying, lambda: llm.client.generate("hi"), delay=delay)
    await harness.advance(60)
    assert job.done, "still waiting"
    with pytest.raises(errors.QuotaError, match="quota"):
        await job.result()
