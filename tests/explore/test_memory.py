"""An exploration keeps none of its runs alive, whatever they use."""

import asyncio
import gc
import weakref
from contextlib import asynccontextmanager

import pytest
import trio

from trio_llm_harness import explore, sdk

ASK = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


async def fake_client(harness):
    await harness.start(harness.llm.client.generate, "hi").result()


async def an_async_generator(harness):
    await harness.enter(resource())


@asynccontextmanager
async def resource():
    yield


async def an_asyncio_job(harness):
    await harness.start_asyncio(asyncio.sleep, 1).result()


async def an_sdk_stream(harness):
    async with await sdk.openai(harness.llm).chat.completions.create(**ASK, stream=True) as stream:
        await anext(stream)


async def an_interrupt(harness):
    await harness.start(harness.llm.client.generate, "hi").interrupt_anywhere()


async def a_thread(harness):
    await trio.to_thread.run_sync(int)


@pytest.mark.parametrize(
    "use", [fake_client, an_async_generator, an_asyncio_job, an_sdk_stream, an_interrupt, a_thread]
)
def test_finished_runs_are_freed(use):
    async def test(harness):
        harness.llm.always("ok")
        timelines.add(harness.timeline)
        await use(harness)

    timelines = weakref.WeakSet()
    assert explore(test, schedules=10).runs > 10
    gc.collect()
    assert len(timelines) <= 2  # a pool's thread may hold the last
