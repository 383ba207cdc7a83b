"""Each failure in docs/audit-results.md, without the harness. A test passes while the behaviour is there."""

import asyncio

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from .bare import PING_SECONDS, URL, Provider, chat, message, run, silence, streamed

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])

QUERY, HALF = '{"query": "Norway"}', '{"query": "Nor'


async def lookup(query: str) -> str:
    """Look something up."""
    if query == "raises":
        raise RuntimeError("the atlas is missing")
    await asyncio.sleep(100 if query == "slow" else 0)
    return f"about {query}"


def openai_client(provider):
    return openai.AsyncOpenAI(api_key="none", base_url=URL, http_client=provider.http)


def assert_pings_hold_it(work, provider):
    with pytest.raises(TimeoutError):
        run(work)
    [request] = provider.requests
    assert request.extensions["timeout"]["read"] > PING_SECONDS  # a real transport would wait as well


async def ask_pydantic_ai(provider):
    async def show(context, events):
        async for _ in events:
            pass

    model = OpenAIChatModel("gpt-test", provider=OpenAIProvider(openai_client=openai_client(provider)))
    return await pydantic_ai.Agent(model).run("hi", event_stream_handler=show)


def test_pydantic_ai_notices_cut_stream():
    assert run(ask_pydantic_ai(Provider(chat(True, text="The capital is")))).output == "The capital is"


def test_pydantic_ai_ends_stall_with_pings():
    provider = Provider(chat(True, text="The", then_pings=True))
    assert_pings_hold_it(ask_pydantic_ai(provider), provider)


def test_openai_agents_ends_stall_with_pings():
    async def ask():
        agent = agents.Agent(
            name="agent", model=agents.OpenAIResponsesModel("gpt-test", openai_client(provider))
        )
        result = agents.Runner.run_streamed(agent, "hi", run_config=agents.RunConfig(tracing_disabled=True))
        async for _ in result.stream_events():
            pass

    provider = Provider(streamed(then_pings=True))
    assert_pings_hold_it(ask(), provider)


def langgraph(provider, stream):
    model = ChatOpenAI(
        model="gpt-test", api_key="none", base_url=URL, http_async_client=provider.http, streaming=stream
    )
    agent = create_agent(model, [lookup], checkpointer=InMemorySaver())

    async def ask():
        state = await agent.ainvoke({"messages": [("user", "hi")]}, {"configurable": {"thread_id": "1"}})
        return state["messages"]

    return ask


def test_langgraph_notices_cut_stream():
    assert run(langgraph(Provider(chat(True, text="The capital is")), True)())[-1].text == "The capital is"


@both_ways
def test_langgraph_rejects_half_tool_call(stream):
    provider = Provider(
        chat(stream, arguments=HALF, finish="length"), chat(stream, text="Oslo", finish="stop")
    )
    texts = [message.text for message in run(langgraph(provider, stream)())]
    assert texts == (["hi", "", "about Nor", "Oslo"] if stream else ["hi", ""])


@both_ways
def test_langgraph_rejects_malformed_tool_input(stream):
    provider = Provider(chat(stream, arguments='{"query": Norway}', finish="tool_calls"))
    _, answer = run(langgraph(provider, stream)())
    assert (answer.text, len(answer.invalid_tool_calls), len(provider.requests)) == ("", 1, 1)


def test_langgraph_ends_silent_stall():
    provider = Provider(silence)
    with pytest.raises(TimeoutError):
        run(langgraph(provider, False)())
    assert [request.extensions["timeout"]["read"] for request in provider.requests] == [None]


@both_ways
def test_langgraph_bounds_tool_loop(stream):
    provider = Provider(chat(stream, arguments=QUERY, finish="tool_calls"))
    with pytest.raises(TimeoutError):
        run(langgraph(provider, stream)(), seconds=270)
    assert len(provider.requests) > 260


def roles_after_a_mishap(query, error, stream):
    call = chat(stream, arguments=f'{{"query": "{query}"}}', finish="tool_calls")
    provider = Provider(call, chat(stream, text="Oslo", finish="stop"))
    ask = langgraph(provider, stream)
    with pytest.raises(error):
        run(ask(), seconds=50)
    run(ask())
    return [(message["role"], "tool_calls" in message) for message in provider.last_messages]


DANGLING_CALL = [("user", False), ("assistant", True), ("user", False)]


@both_ways
def test_langgraph_survives_tool_error(stream):
    assert roles_after_a_mishap("raises", RuntimeError, stream) == DANGLING_CALL


@both_ways
def test_langgraph_survives_any_interrupt(stream):
    assert roles_after_a_mishap("slow", TimeoutError, stream) == DANGLING_CALL


async def ask_runner(provider, stream):
    client = anthropic.AsyncAnthropic(api_key="none", base_url=URL, http_client=provider.http)
    return await client.beta.messages.tool_runner(
        model="claude-test",
        max_tokens=1024,
        messages=[{"role": "user", "content": "hi"}],
        tools=[anthropic.beta_async_tool(lookup)],
        stream=stream,
    ).until_done()


def test_anthropic_runner_notices_cut_stream():
    answer = run(ask_runner(Provider(message(True, text="The capital is")), True))
    assert (answer.content[0].text, answer.stop_reason) == ("The capital is", None)


@both_ways
def test_anthropic_runner_rejects_half_tool_call(stream):
    answer = run(ask_runner(Provider(message(stream, arguments=HALF, finish="max_tokens")), stream))
    assert ([block.type for block in answer.content], answer.stop_reason) == (["tool_use"], "max_tokens")


def test_anthropic_runner_ends_stall_with_pings():
    provider = Provider(message(True, text="The", then_pings=True))
    assert_pings_hold_it(ask_runner(provider, True), provider)


@both_ways
def test_anthropic_runner_bounds_tool_loop(stream):
    provider = Provider(message(stream, arguments=QUERY, finish="tool_use"))
    with pytest.raises(TimeoutError):
        run(ask_runner(provider, stream), seconds=270)
    assert len(provider.requests) > 260
