import pytest

from session_runner import Interrupted
from trio_llm_harness import errors, reply

from .support import searching


@pytest.mark.parametrize(
    ("error", "delay"),
    [
        (errors.TransportError(), 2),
        (errors.RateLimitError(retry_after=5), 5),
        (errors.RateLimitError(retry_after=1), 2),
    ],
    ids=["transport error", "longer retry-after", "shorter retry-after"],
)
async def test_the_first_retry_comes_on_time(harness, llm, session, error, delay):
    llm.push(error, "ok")
    job = harness.start(session.send, "hi")
    await harness.advance(delay - 0.001)
    assert len(llm.requests) == 1
    await harness.advance(0.001)
    assert len(llm.requests) == 2
    assert await job.result() == "ok"


async def test_delays_double_and_the_fifth_error_is_raised(llm, session):
    llm.always(error := errors.ServerError())
    with pytest.raises(errors.ServerError) as raised:
        await session.send("hi")
    assert raised.value is error
    assert [call.started_at for call in llm.calls] == [0, 2, 6, 14, 30]


async def test_each_step_has_retries_of_its_own(llm, session):
    llm.push(errors.ServerError(), searching("x"), errors.ServerError(), "ok")
    await session.send("hi")
    assert [call.started_at for call in llm.calls] == [0, 2, 2, 4]


@pytest.mark.parametrize(
    "failure",
    [reply.text("Hel").then_fail(errors.TransportError(), after=1), errors.InvalidRequestError()],
    ids=["partial output", "invalid request"],
)
async def test_what_is_not_retried(llm, session, failure):
    llm.push(failure)
    with pytest.raises(errors.LLMError):
        await session.send("hi")
    assert len(llm.requests) == 1


async def test_a_retry_does_not_use_up_a_step(llm, session):
    session.agent.max_steps = 2
    llm.push(errors.TransportError(), searching("x"), "ok")
    await session.send("hi")
    assert [request.tool_choice for request in llm.requests] == [None, None, "none"]


async def test_an_interrupt_ends_the_back_off_at_once(harness, llm, session):
    llm.push(errors.RateLimitError(retry_after=60))
    job = harness.start(session.send, "hi")
    await harness.advance(1)
    await session.interrupt()
    assert harness.now == 1
    with pytest.raises(Interrupted):
        await job.result()
