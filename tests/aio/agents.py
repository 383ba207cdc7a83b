"""The same agent in each framework, with no workaround: `await agent(llm, tool, **client_options)`."""

import inspect
import json

import pytest

from trio_llm_harness import sdk

# What pydantic says about LiteLLM, on any loop.
LITELLM_WARNINGS = pytest.mark.filterwarnings(
    "ignore:.*`ReadOnly` qualifier", "ignore:Accessing the .model_.* attribute on the instance"
)


async def pydantic_ai(llm, tool, *, stream=False, **options):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=sdk.openai(llm, **options)))
    return await _run_pydantic(Agent(model, tools=[tool]), stream)


async def pydantic_ai_anthropic(llm, tool, *, stream=False, **options):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(anthropic_client=sdk.anthropic(llm, **options))
    return await _run_pydantic(Agent(AnthropicModel("claude-test", provider=provider), tools=[tool]), stream)


async def _run_pydantic(agent, stream):
    if not stream:
        return (await agent.run("hi")).output
    async with agent.run_stream("hi") as result:
        return await result.get_output()


async def openai_agents(llm, tool, *, stream=False, **options):
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool

    model = OpenAIResponsesModel("gpt-4o", sdk.openai(llm, **options))
    agent = Agent(name="agent", model=model, tools=[function_tool(tool)])
    if not stream:
        return (await Runner.run(agent, "hi")).final_output
    result = Runner.run_streamed(agent, "hi")
    async for _ in result.stream_events():
        pass
    return result.final_output


async def langgraph(llm, tool, *, stream=False, **options):
    import httpx
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(
        model="gpt-4o",
        api_key="none",
        base_url="http://127.0.0.1:9/v1",
        http_async_client=httpx.AsyncClient(transport=sdk.transport(llm)),
        streaming=stream,
        **options,
    )
    state = await create_agent(model, [tool]).ainvoke({"messages": [("user", "hi")]})
    return state["messages"][-1].text


async def litellm(llm, tool, *, stream=False, **options):
    import asyncio

    import litellm

    client = sdk.openai(llm)
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "lookup", "parameters": schema}}]
    messages = [{"role": "user", "content": "hi"}]
    while True:
        response = await litellm.acompletion(
            "openai/gpt-4o", messages, tools=tools, client=client, stream=stream, **options
        )
        if stream:
            response = litellm.stream_chunk_builder([chunk async for chunk in response])
        message = response.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            arguments = json.loads(call.function.arguments)
            is_async = inspect.iscoroutinefunction(tool)
            result = await (tool(**arguments) if is_async else asyncio.to_thread(tool, **arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


AGENTS = [pydantic_ai, pydantic_ai_anthropic, openai_agents, langgraph, litellm]
