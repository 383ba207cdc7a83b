"""`make demo`: one agent, four kinds of trouble, no real waiting."""

from trio_llm_harness import errors, reply, sdk

from .agent import Agent


async def test_an_agent_on_a_bad_day(harness, llm):
    search = harness.stub(name="search")
    search.always("Oslo: -3 C, snow")
    agent = Agent(sdk.openai(llm), search)

    harness.timeline.note("1. a rate limit: the SDK waits exactly as long as it is told to")
    llm.push(errors.RateLimitError(retry_after=20), reply.tool_call("search", {"query": "weather in Oslo"}))
    job = harness.start(agent.send, "Do I need a coat in Oslo?")
    await harness.advance(19.999)
    assert len(llm.requests) == 1

    harness.timeline.note("2. a held request: no tool runs until the model has answered")
    answer = reply.text("Yes, ", "it is snowing.")
    with llm.gate() as gate:
        assert (await gate.started()).started_at == 20
        await harness.advance(60)
        assert search.calls == []

        harness.timeline.note("3. a dropped stream: the retry doubles no text and reruns no tool")
        llm.push(answer.then_fail(errors.TransportError(), after=1), answer)
    assert await job.result() == "Yes, it is snowing."
    assert len(search.calls) == 1

    harness.timeline.note("4. an interrupt: what had arrived is kept, and the stream is closed")
    gate = harness.gate()
    llm.push(reply.text("Bring ", "boots ", "and gloves.").paced(first=2, each=0.5).pause(gate, after=2))
    job = harness.start(agent.send, "What else?")
    call = await gate.started()
    await job.interrupt()
    assert agent.history[-1] == {"role": "assistant", "content": "Bring boots [interrupted]"}
    assert call.state == "abandoned"

    print(f"\n{harness.timeline}")
