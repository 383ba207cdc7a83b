"""Each of these is many runs. The fake model refuses any history in which a call has no result."""

from contextlib import suppress

import pytest
import trio

from session_runner import Interrupted
from trio_llm_harness import errors, reply

LOOKS_UP = (
    reply.text("Let me", " look")
    + reply.tool_call("search", {"query": "a"})
    + reply.tool_call("search", {"query": "b"})
)


@pytest.fixture(autouse=True)
def script(llm):
    llm.always("done")


def prompts(session):
    return [message.text for message in session.history.messages if message.role == "user"]


async def send(session, prompt):
    with suppress(Interrupted, errors.LLMError):
        await session.send(prompt)


@pytest.mark.explore(schedules=50)
async def test_no_interrupt_loses_a_prompt_or_spoils_the_history(harness, llm, session, search):
    llm.push(LOOKS_UP)
    harness.start(send, session, "first")
    await harness.interrupt_anywhere(session.interrupt)
    assert search.active == 0
    assert await session.send("second") == "done"
    assert prompts(session) == ["first", "second"]


@pytest.mark.explore(schedules=50)
async def test_steering_at_any_moment_reaches_the_model_once(harness, llm, session):
    async def steer():
        session.steer("shorter")
        await session.resume()

    llm.push(LOOKS_UP)
    harness.start(send, session, "first")
    if await harness.interrupt_anywhere(steer):
        assert sorted(llm.requests[-1].user_texts) == ["first", "shorter"]
    assert session.history.answer == "done"


@pytest.mark.explore
async def test_any_cut_with_any_interrupt_leaves_a_usable_session(harness, llm, session, search):
    llm.push((reply.reasoning("Hm") + reply.tool_call("search", {"query": "a"})).break_anywhere())
    harness.start(send, session, "first")
    await harness.interrupt_anywhere(session.interrupt)
    await send(session, "second")
    assert await session.send("third") == "done"
    assert len(search.calls) <= 1
    assert prompts(session) == ["first", "second", "third"]


@pytest.mark.explore(schedules=50)
async def test_an_interrupted_compaction_loses_nothing(harness, llm, session):
    async def compact():
        with suppress(Interrupted):
            await session.compact()

    await session.send("first")
    harness.start(compact)
    await harness.interrupt_anywhere(session.interrupt)
    await session.send("second")
    assert [compaction.status for compaction in session.history.compactions] in (["completed"], ["failed"])
    assert prompts(session) == ["first", "second"]


@pytest.mark.explore(schedules=200)
async def test_senders_and_an_interrupt_in_any_order_never_overlap_requests(harness, llm, session):
    def answer(request):
        assert [call.state for call in llm.calls].count("streaming") == 0
        return "done"

    llm.always(answer)
    async with trio.open_nursery() as nursery:
        for prompt in "abc":
            nursery.start_soon(send, session, prompt)
        nursery.start_soon(session.interrupt)
    assert await session.send("d") == "done"
    assert sorted(prompts(session)) == [*"abcd"]
