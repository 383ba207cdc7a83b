import pytest

from session_runner import Interrupted
from trio_llm_harness import ReasoningPart, TextPart, ToolCallPart, errors, reply

from .support import results

each_kind = pytest.mark.parametrize(
    ("content", "kept"),
    [
        (reply.text("Hel", "lo"), TextPart("Hel")),
        (reply.reasoning("Let me", " think"), ReasoningPart("Let me")),
        (reply.tool_call("search", id="c", chunks=['{"qu', 'ery":1}']), ToolCallPart("c", "search", '{"qu')),
    ],
    ids=["text", "reasoning", "tool input"],
)


@each_kind
async def test_output_before_a_failure_is_kept(llm, session, content, kept):
    llm.push(content.then_fail(errors.TransportError(), after=1))
    with pytest.raises(errors.TransportError):
        await session.send("hi")
    assert session.history.messages[1].content == (kept,)


@each_kind
async def test_output_before_an_interrupt_is_kept(harness, llm, session, content, kept):
    llm.push(content.then_hang(after=1))
    job = harness.start(session.send, "hi")
    await harness.settle()
    await session.interrupt()
    assert session.history.messages[1].content == (kept,)
    assert session.history.turns[-1].status == "interrupted"
    with pytest.raises(Interrupted):
        await job.result()


async def test_a_call_that_was_cut_short_is_answered_and_never_run(llm, session, search):
    llm.push(reply.tool_call("search", {"query": "x"}, chunks=2).then_eof(after=1), "ok")
    with pytest.raises(errors.InvalidOutputError):
        await session.send("hi")
    await session.resume()
    assert results(llm.requests[1]) == [(True, "interrupted")]
    assert search.calls == []


async def test_two_text_blocks_stay_two(llm, session):
    llm.push(reply.text("one") + reply.text("two"))
    await session.send("hi")
    assert session.history.messages[1].content == (TextPart("one"), TextPart("two"))


async def test_reasoning_goes_back_with_its_metadata(llm, session):
    metadata = {"acme": {"item": "rs_1"}}
    llm.push(reply.reasoning("hm", signature="sig", provider_metadata=metadata) + "yes", "ok")
    await session.send("first")
    await session.send("second")
    assert llm.requests[1].messages[1].content[0] == ReasoningPart("hm", "sig", provider_metadata=metadata)
