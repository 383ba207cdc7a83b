"""pydantic-ai on Chat Completions, with its default settings. Audit it with `--asyncio`."""

from contextlib import asynccontextmanager
from functools import partial

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from trio_llm_harness import sdk


async def show(context, events):
    async for _ in events:
        pass


@asynccontextmanager
async def open_agent(llm, tool, stream=False):
    model = OpenAIChatModel("gpt-test", provider=OpenAIProvider(openai_client=sdk.openai(llm)))
    agent, history = Agent(model, tools=[tool]), []

    async def send(prompt):
        result = await agent.run(
            prompt, message_history=history, event_stream_handler=show if stream else None
        )
        history.extend(result.new_messages())
        return result.output

    yield send


open_streaming_agent = partial(open_agent, stream=True)
