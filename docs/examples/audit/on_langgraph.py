"""LangGraph's agent on Chat Completions, with its default settings. Audit it with `--asyncio`."""

from contextlib import asynccontextmanager
from functools import partial

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from trio_llm_harness import sdk


@asynccontextmanager
async def open_agent(llm, tool, stream=False):
    with sdk.intercept(llm):
        model = ChatOpenAI(model="gpt-test", base_url="http://127.0.0.1:9/v1", streaming=stream)
        agent = create_agent(model, [tool], checkpointer=InMemorySaver())

        async def send(prompt):
            state = await agent.ainvoke(
                {"messages": [("user", prompt)]}, {"configurable": {"thread_id": "1"}}
            )
            return state["messages"][-1].text

        yield send


open_streaming_agent = partial(open_agent, stream=True)
