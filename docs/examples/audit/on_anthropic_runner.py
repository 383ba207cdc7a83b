"""The Anthropic SDK's tool runner, with its default settings. It runs on Trio and on asyncio."""

from contextlib import asynccontextmanager
from functools import partial

from anthropic import beta_async_tool

from trio_llm_harness import sdk


@asynccontextmanager
async def open_agent(llm, tool, stream=False):
    messages, history = sdk.anthropic(llm).beta.messages, []

    async def send(prompt):
        asked = [*history, {"role": "user", "content": prompt}]
        runner = messages.tool_runner(
            model="claude-test", max_tokens=1024, messages=asked, tools=[beta_async_tool(tool)], stream=stream
        )
        answer = await runner.until_done()
        if text := "".join(block.text for block in answer.content if block.type == "text"):
            history[:] = [*asked, {"role": "assistant", "content": text}]
        return text

    yield send


open_streaming_agent = partial(open_agent, stream=True)
