import pytest

from session_runner import History, Interrupted, Session
from trio_llm_harness import Message, ToolCallPart, ToolResultPart, errors, reply

from .support import results, searching


async def test_a_tool_starts_while_the_stream_goes_on(harness, llm, session, search):
    with harness.gate() as gate:
        llm.push(searching("x").pause(gate) + "and more", "done")
        job = harness.start(session.send, "hi")
        await search.wait(1)
        assert llm.calls[0].state == "streaming"
    assert await job.result() == "done"


async def test_five_tools_run_at_once(harness, llm, session, search):
    llm.push(searching(*"abcdef"), "done")
    with search.gate():
        job = harness.start(session.send, "hi")
        await harness.settle()
        assert search.active == 5
    await job.result()
    assert results(llm.requests[1]) == [(False, f"found {query}") for query in "abcdef"]


async def test_the_tools_run_are_those_that_the_request_advertised(harness, llm, session):
    llm.push(reply.manual(), "done")
    async with harness.scenario(session.send, "hi"):
        call = await llm.next_call()
        assert [tool.name for tool in call.request.tools] == ["search"]
        session.agent.tools["fetch"] = session.agent.tools.pop("search")
        call.respond(searching("x") + reply.tool_call("fetch", {"query": "y"}))
    assert results(llm.requests[1]) == [(False, "found x"), (True, "unknown tool: fetch")]


async def test_a_call_id_may_recur_in_a_later_turn(llm, session):
    for query in "ab":
        llm.push(reply.tool_call("search", {"query": query}, id="call_0"), "done")
        await session.send(query)
    assert results(llm.requests[-1]) == [(False, "found a"), (False, "found b")]


async def test_started_tools_settle_before_a_failure_is_reported(harness, llm, session, search):
    llm.push(searching("x").then_fail(errors.ServerError()))
    with search.gate():
        job = harness.start(session.send, "hi")
        await harness.settle()
        assert llm.calls[0].state == "failed"
        assert not job.done
    with pytest.raises(errors.ServerError):
        await job.result()
    assert session.history.messages[-1].content[0].text == "found x"


async def test_an_interrupted_tool_gets_an_error_result(harness, llm, session, search):
    llm.push(searching("quick", "slow"), "ok")
    with search.gate(when=lambda query: query == "slow"):
        job = harness.start(session.send, "first")
        await harness.settle()
        await session.interrupt()
    await session.send("second")
    assert isinstance(job.error, Interrupted)
    assert results(llm.requests[1]) == [(False, "found quick"), (True, "interrupted")]


async def test_an_unfinished_call_in_a_stored_history_gets_an_error_result(harness, llm, session):
    calls = Message("assistant", [ToolCallPart(id, "search", {}) for id in "ab"])
    result = Message("tool", ToolResultPart("b", "search", "found"))
    stored = History([Message("user", "first"), calls, result, Message("user", "second")])
    llm.push("ok")
    await Session(session.agent, harness.nursery, stored).resume()
    assert results(llm.requests[0]) == [(True, "interrupted"), (False, "found")]
    assert llm.requests[0].messages[-1].text == "second"


async def test_an_unknown_tool_goes_back_as_an_error(llm, session):
    llm.push(reply.tool_call("teleport"), "sorry")
    assert await session.send("hi") == "sorry"
    assert results(llm.requests[1]) == [(True, "unknown tool: teleport")]


async def test_a_failing_tool_goes_back_as_an_error(llm, session, search):
    search.push(OSError("index is down"))
    llm.push(searching("x"), "sorry")
    assert await session.send("hi") == "sorry"
    assert results(llm.requests[1]) == [(True, "OSError: index is down")]


async def test_a_refused_permission_goes_back_as_an_error(harness, llm, session, search):
    session.agent.permit = permit = harness.stub()
    permit.push("refuse")
    llm.push(searching("x"), "sorry")
    assert await session.send("hi") == "sorry"
    assert results(llm.requests[1]) == [(True, "permission refused")]
    assert search.calls == []


async def test_a_decline_ends_the_turn(harness, llm, session, search):
    session.agent.permit = permit = harness.stub()
    permit.push("decline")
    llm.push(searching("x").then_hang())
    await session.send("hi")
    assert session.history.turns[-1].status == "declined"
    assert session.history.messages[-1].content[0].text == "declined by the user"
    assert search.calls == []


async def test_malformed_input_is_reported_and_its_sibling_runs(llm, session, search):
    llm.push(reply.tool_call("search", raw='{"query": ') + searching("x"), "done")
    await session.send("hi")
    assert [call.arguments for call in search.calls] == [{"query": "x"}]
    assert results(llm.requests[1]) == [(True, 'malformed input: {"query": '), (False, "found x")]


async def test_a_hosted_tool_is_not_run_locally(llm, session, search):
    llm.push(reply.hosted_call("search", {"query": "x"}, result="theirs") + "done", "ok")
    assert await session.send("first") == "done"
    await session.send("second")
    assert results(llm.requests[1]) == [(False, "theirs")]
    assert search.calls == []


@pytest.mark.parametrize(
    ("hosted", "status"),
    [
        (reply.hosted_call("search").then_fail(errors.ServerError()), "failed"),
        (reply.hosted_call("search").then_eof(), "failed"),
        (reply.hosted_call("search"), "completed"),
    ],
    ids=["error", "cut", "clean finish"],
)
async def test_a_hosted_call_with_no_result_is_marked_failed(harness, llm, session, hosted, status):
    llm.push(hosted)
    await harness.start(session.send, "hi").outcome()
    call, result = session.history.messages[-1].content
    assert (result.id, result.is_error) == (call.id, True)
    assert session.history.turns[-1].status == status


async def test_the_last_step_forbids_tools(llm, session, search):
    session.agent.max_steps = 3
    llm.always(searching("again"))
    await session.send("hi")
    assert [request.tool_choice for request in llm.requests] == [None, None, "none"]
    assert len(search.calls) == 2


async def test_steering_resets_the_step_count(harness, llm, session, search):
    session.agent.max_steps = 2
    llm.always(searching("again"))
    with search.gate() as gate:
        job = harness.start(session.send, "hi")
        await gate.started()
        session.steer("look elsewhere")
    await job.result()
    assert [request.tool_choice for request in llm.requests] == [None, None, "none"]
