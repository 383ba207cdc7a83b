"""Frameworks' own clients, their streams, and what they would send by default."""

import asyncio
import contextlib
import gc
import itertools
import os

import pytest

from trio_llm_harness import Counterexample, StreamLeak, errors, explore, reply, run, sdk

from .agents import LITELLM_WARNINGS, langgraph, litellm, openai_agents, pydantic_ai

pytestmark = LITELLM_WARNINGS

NOWHERE = "http://127.0.0.1:9"


def lookup(query: str) -> str:
    """Look something up."""
    return query.upper()


def chat_model(provider):
    from langchain.chat_models import init_chat_model

    return init_chat_model(
        "gemini-2.5-flash" if "google" in provider else "m", model_provider=provider, base_url=NOWHERE
    )


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google_genai"])
async def test_langchain_models_through_intercept(harness, llm, provider):
    from langchain.agents import create_agent

    llm.push(errors.ServerError(), reply.tool_call("lookup", {"query": "x"}), "done")
    with sdk.intercept(llm):
        agent = create_agent(chat_model(provider), [lookup])
        state = await harness.start_asyncio(agent.ainvoke, {"messages": [("user", "hi")]}).result()
    assert [message.text for message in state["messages"][-2:]] == ["X", "done"]
    assert harness.now > 0


@pytest.mark.parametrize("model", ["openai/gpt-4o", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash"])
@pytest.mark.parametrize("stream", [False, True])
async def test_litellm_through_intercept(harness, llm, model, stream):
    from litellm import acompletion, stream_chunk_builder

    async def main():
        messages = [{"role": "user", "content": "hi"}]
        response = await acompletion(model, messages, api_base=NOWHERE, stream=stream)
        if stream:
            response = stream_chunk_builder([chunk async for chunk in response])
        return response.choices[0].message.content

    llm.push(reply.text("a", "b").paced(first=1, each=1))
    with sdk.intercept(llm):
        assert (await harness.start_asyncio(main).result(), harness.now) == ("ab", 2)


@pytest.mark.parametrize("closes", [True, False])
def test_only_the_users_own_abandoned_generator_is_a_leak(closes):
    async def main():
        chunks = chat_model("openai").astream("hi")
        async with contextlib.aclosing(chunks) if closes else contextlib.nullcontext():
            await anext(chunks)

    async def test(harness):
        harness.llm.push(reply.text("a", "b", "c"))
        with sdk.intercept(harness.llm):
            await harness.start_asyncio(main).result()

    with contextlib.nullcontext() if closes else pytest.raises(StreamLeak):
        run(test)


async def test_traces_reach_the_users_exporter_but_not_openais(harness, llm):
    import agents
    from agents.tracing import get_trace_provider, processors

    class Exporter:
        def export(self, items):
            exported.extend(items)

    exported = []
    own = processors.BatchTraceProcessor(Exporter())
    upload = processors.BatchTraceProcessor(processors.BackendSpanExporter(endpoint=NOWHERE))
    own._ensure_thread_started = upload._ensure_thread_started = lambda: None
    agents.set_trace_processors([own, upload])
    get_trace_provider().set_disabled(False)
    llm.push("done")
    try:
        await harness.start_asyncio(openai_agents, llm, lookup).result()
    finally:
        get_trace_provider().set_disabled(True)
        agents.set_trace_processors([])
    own.force_flush()
    assert exported
    assert upload._queue.empty()


def test_litellm_is_offline_for_the_length_of_the_test(monkeypatch):
    async def test(harness):
        await harness.start_asyncio(asyncio.sleep, 0).result()
        return os.environ["LITELLM_OFFLINE_MODE"]

    monkeypatch.delenv("LITELLM_OFFLINE_MODE")
    assert run(test) == "True"
    assert "LITELLM_OFFLINE_MODE" not in os.environ


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")  # the frameworks' own, on any loop
@pytest.mark.parametrize("agent", [pydantic_ai, openai_agents, langgraph, litellm])
def test_no_interrupt_raises_a_false_alarm(agent, small_heap):
    async def test(harness):
        call = reply.tool_call("lookup", {"query": "x"})
        harness.llm.always(lambda request: "done" if request.tool_results else call)
        await harness.start_asyncio(agent, harness.llm, lookup).interrupt_anywhere()

    result = explore(test)
    gc.collect()
    assert result.exhausted
    assert result.runs > 10


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("agent", [pydantic_ai, openai_agents, langgraph, litellm])
def test_task_orders_find_a_race_between_tools_and_raise_no_false_alarm(agent, stream, monkeypatch):
    monkeypatch.setattr("trio_llm_harness._explore.findings._EXTRA_RUNS", 0)  # no shrinking

    async def test(harness, lock):
        state, lags = {"count": 0}, itertools.count(0, 10)

        async def lookup(query: str) -> str:
            """Look something up."""
            for _ in range(next(lags)):
                await asyncio.sleep(0)
            async with lock:
                seen = state["count"]
                await asyncio.sleep(0)  # the store
                state["count"] = seen + 1
            return query

        call = reply.tool_call("lookup", {"query": "x"})
        harness.llm.always(lambda request: "done" if request.tool_results else call + call)
        jobs = [harness.start_asyncio(agent, harness.llm, lookup, stream=stream) for _ in range(2)]
        assert [await job.result() for job in jobs] == ["done", "done"]
        if state["count"] != 4:
            raise LookupError("a lost update")

    assert explore(lambda harness: test(harness, asyncio.Lock()), schedules=11).schedules == 11
    if not stream:
        with pytest.raises(Counterexample, match="a lost update") as caught:
            explore(lambda harness: test(harness, contextlib.nullcontext()), schedules=50)
        assert caught.value.runs > 1


def test_a_client_that_the_collector_finds_adds_no_interruption_point(small_heap):
    import openai

    leftovers = [openai.AsyncOpenAI(api_key="x", base_url="http://127.0.0.1:9")]

    async def work():
        leftovers.clear()
        gc.collect()
        for _ in range(3):
            await asyncio.sleep(0)

    async def test(harness):
        await harness.start_asyncio(work).interrupt_anywhere()

    assert explore(test).runs == explore(test).runs
