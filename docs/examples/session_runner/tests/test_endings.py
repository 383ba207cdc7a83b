import pytest

from trio_llm_harness import errors, events, reply

HEL = [events.TextStart("t"), events.TextDelta("t", "Hel")]


@pytest.mark.parametrize(("output", "kept"), [([], ""), (HEL, "Hel")], ids=["before output", "after output"])
async def test_an_error_event_fails_the_turn_and_is_recorded(llm, session, output, kept):
    llm.push([events.StepStart(), *output, events.ProviderError("no capacity")])
    with pytest.raises(errors.LLMError, match="no capacity") as raised:
        await session.send("hi")
    [turn] = session.history.turns
    assert (turn.status, turn.error) == ("failed", raised.value)
    assert session.history.answer == kept


async def test_a_content_filter_finish_fails_the_turn_and_is_recorded(llm, session):
    llm.push(reply.text("Hel", finish="content_filter"))
    with pytest.raises(errors.ContentPolicyError) as raised:
        await session.send("hi")
    [turn] = session.history.turns
    assert (turn.status, turn.error) == ("failed", raised.value)


@pytest.mark.parametrize(
    ("malformed", "complaint"),
    [
        ([*HEL, events.TextStart("u")], "unexpected text_start"),
        ([events.ToolInputDelta("c", "search", "{")], "before its start"),
        ([events.ToolCall("c", "search", {"query": "x"})] * 2, "two calls"),
    ],
    ids=["second text start", "delta before start", "repeated call id"],
)
async def test_events_out_of_order_are_rejected(llm, session, malformed, complaint):
    llm.push([*malformed, events.Finish()])
    with pytest.raises(errors.InvalidOutputError, match=complaint):
        await session.send("hi")
