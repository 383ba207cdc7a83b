import outcome
import pytest
import trio

from trio_llm_harness import Message, Request, RequestRefused, StreamLeak, ToolResultPart, errors, reply

from ..wire.drivers import http_client
from .support import HI, case


@case(RequestRefused, "tool-call-without-result")
async def test_a_spoiled_history(harness, llm, fixed):
    llm.push(reply.tool_call("search"), "Fine.")
    search, history = harness.stub(name="search"), []

    async def send(prompt):
        history.append(prompt)
        turn = await llm.client.generate(Request(history))
        history.append(turn.message)
        for call in turn.tool_calls:
            result = RuntimeError("interrupted") if fixed else None
            try:
                result = await search()
            finally:
                if result is not None:
                    history.append(Message("tool", ToolResultPart(call.id, call.name, result)))

    job = harness.start(send, "first")
    await search.wait(1)
    await job.interrupt()
    await harness.start(send, "second").outcome()


@case(StreamLeak, "request #1")
async def test_a_refused_stream_left_open(harness, llm, fixed):
    llm.always(errors.RateLimitError())
    client, body = http_client(llm), {"model": "m", "messages": HI, "stream": True}
    for _ in range(3):
        request = client.build_request("POST", "/v1/chat/completions", json=body)
        response = await client.send(request, stream=True)
        assert response.status_code == 429
        if fixed:
            await response.aclose()


@case(AssertionError, "still running")
async def test_a_tool_that_outlives_its_failed_sibling(harness, llm, fixed):
    llm.push(reply.tool_call("slow") + reply.tool_call("broken"))
    tools = {name: harness.stub(name=name) for name in ("slow", "broken")}
    tools["broken"].push(OSError("disk full"))

    async def turn():
        send, receive = trio.open_memory_channel(2)

        async def run_tool(name):
            send.send_nowait(await outcome.acapture(tools[name]))

        async with trio.open_nursery() as own:
            for call in (await llm.client.generate("hi")).tool_calls:
                own.start_soon(run_tool, call.name) if fixed else harness.start(run_tool, call.name)
            first = await receive.receive()
            own.cancel_scope.cancel()
        first.unwrap()

    with pytest.raises(OSError, match="disk full"):
        await turn()
    assert tools["slow"].active == 0, "still running"


@case(AssertionError, "never told")
async def test_a_remote_tool_that_is_cancelled(harness, llm, fixed):
    llm.push(reply.tool_call("remote"))
    remote, notify = harness.stub(name="remote"), harness.stub(name="notify")

    async def turn():
        (call,) = (await llm.client.generate("hi")).tool_calls
        try:
            await remote(call.id)
        except trio.Cancelled:
            with trio.move_on_after(2, shield=fixed):
                await trio.lowlevel.checkpoint()
                await notify(call.id)
            raise

    job = harness.start(turn)
    await remote.wait(1)
    await job.interrupt()
    assert [call.args for call in notify.calls] == [remote.calls[0].args], "never told"
    assert harness.now == 2


@case(AssertionError, "came at 120")
async def test_a_swallowed_cancel(harness, llm, fixed):
    llm.push(reply.tool_call("slow"))

    async def slow():
        await trio.sleep(120)

    tool = harness.stub(slow)

    async def next_event():
        await llm.client.generate("hi")
        with trio.CancelScope(shield=not fixed):
            await tool()

    with trio.move_on_after(5):
        await next_event()
    assert harness.now == 5, f"the timeout came at {harness.now:g}"
