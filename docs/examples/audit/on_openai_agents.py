"""openai-agents on the Responses API, with its default settings. Audit it with `--asyncio`."""

from contextlib import asynccontextmanager
from functools import partial

from agents import Agent, OpenAIResponsesModel, Runner, function_tool

from trio_llm_harness import sdk


@asynccontextmanager
async def open_agent(llm, tool, stream=False):
    model = OpenAIResponsesModel("gpt-test", sdk.openai(llm))
    agent, history = Agent(name="agent", model=model, tools=[function_tool(tool)]), []

    async def send(prompt):
        asked = [*history, {"role": "user", "content": prompt}]
        if stream:
            result = Runner.run_streamed(agent, asked)
            async for _ in result.stream_events():
                pass
        else:
            result = await Runner.run(agent, asked)
        history[:] = result.to_input_list()
        return result.final_output

    yield send


open_streaming_agent = partial(open_agent, stream=True)
