import pytest

from session_runner import Interrupted
from session_runner.compaction import INSTRUCTION
from trio_llm_harness import Message, errors, events, reply

from .support import searching

NEARLY_FULL = {"input_tokens": 179_000, "output_tokens": 1_000}


@pytest.fixture
def session(session):
    session.history.messages += [Message("user", "old"), Message("assistant", "old answer")]
    return session


async def test_usage_near_the_limit_is_summarised_and_the_recent_turn_kept(llm, session):
    llm.push(searching("x") + reply.stop(usage=NEARLY_FULL), "gist", searching("y"), "done")
    assert await session.send("new") == "done"
    assert llm.requests[1].user_texts == ["old", INSTRUCTION]
    assert [message.text for message in llm.requests[2].messages] == ["Summary: gist", "new", "", ""]
    assert len(session.history.compactions) == 1


async def test_usage_below_the_threshold_is_left_alone(llm, session):
    llm.push(searching("x") + reply.stop(usage={"input_tokens": 179_999}), "done")
    assert await session.send("new") == "done"
    assert session.history.compactions == []


@pytest.mark.parametrize("summary", [errors.ServerError(), reply.text("gi", finish="length"), reply.stop()])
async def test_a_failed_summary_stops_the_turn(llm, session, summary):
    llm.push(searching("x") + reply.stop(usage=NEARLY_FULL), summary)
    with pytest.raises(errors.LLMError):
        await session.send("new")
    assert session.history.turns[-1].status == "failed"
    assert session.history.context() == session.history.messages


async def test_the_user_can_ask_for_a_summary(llm, session):
    llm.push("gist", "ok")
    await session.compact()
    await session.send("new")
    assert llm.requests[1].user_texts == ["Summary: gist", "new"]


@pytest.mark.parametrize(
    "overflow",
    [errors.ContextOverflowError(), [events.StepStart(), events.ProviderError("long", "context_overflow")]],
    ids=["error", "event after a step start"],
)
async def test_an_overflow_forces_a_compaction_and_a_retry(llm, session, overflow):
    llm.push(overflow, "gist", "done")
    assert await session.send("new") == "done"
    assert llm.requests[2].user_texts == ["Summary: gist", "new"]


async def test_a_second_overflow_is_raised(llm, session):
    llm.push(searching("x"), errors.ContextOverflowError(), "gist", errors.ContextOverflowError("again"))
    with pytest.raises(errors.ContextOverflowError, match="again"):
        await session.send("new")
    assert len(session.history.compactions) == 1


async def test_each_step_may_recover_once(llm, session):
    overflow = errors.ContextOverflowError()
    llm.push(overflow, "gist", searching("x"), overflow, "shorter gist", "done")
    assert await session.send("new") == "done"
    assert llm.requests[-1].user_texts == ["Summary: shorter gist"]


async def test_an_overflow_with_nothing_to_summarise_is_raised(llm, session):
    session.history.messages.clear()
    llm.push(errors.ContextOverflowError())
    with pytest.raises(errors.ContextOverflowError):
        await session.send("new")


async def test_an_overflow_after_output_is_not_recovered(llm, session):
    llm.push(reply.text("Hel").then_fail(errors.ContextOverflowError()))
    with pytest.raises(errors.ContextOverflowError):
        await session.send("new")
    assert session.history.compactions == []


async def test_a_failed_summary_raises_the_original_overflow(llm, session):
    llm.push(overflow := errors.ContextOverflowError(), errors.ServerError())
    with pytest.raises(errors.ContextOverflowError) as raised:
        await session.send("new")
    assert raised.value is overflow


async def test_an_interrupt_during_the_summary_loses_no_message(harness, llm, session):
    llm.push(errors.ContextOverflowError(), reply.hang(), "ok")
    job = harness.start(session.send, "new")
    await llm.wait(2)
    await session.interrupt()
    assert [compaction.status for compaction in session.history.compactions] == ["failed"]
    await session.resume()
    assert llm.requests[2].messages == llm.requests[0].messages
    assert isinstance(job.error, Interrupted)
