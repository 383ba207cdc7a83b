import asyncio

import pytest

from trio_llm_harness import errors, reply, run

from .agents import AGENTS, LITELLM_WARNINGS

pytestmark = [
    LITELLM_WARNINGS,
    pytest.mark.parametrize("agent", AGENTS),
    pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"]),
]

CALL = reply.tool_call("lookup", {"query": "x"})


async def lookup(query: str) -> str:
    """Look something up."""
    await asyncio.sleep(3)
    return query.upper()


def sync_tool():
    def lookup(query: str) -> str:
        """Look something up."""
        sum(range(300_000))
        return query.upper()

    return lookup


@pytest.mark.parametrize("kind", ["async", "sync", "stub"])
async def test_tool_loop(harness, llm, agent, stream, kind):
    tool = {"async": lookup, "sync": sync_tool(), "stub": harness.stub(lookup)}[kind]
    llm.push(CALL, "done")
    job = harness.start_asyncio(lambda: asyncio.wait_for(agent(llm, tool, stream=stream), 3.001))
    assert await job.result() == "done"
    assert [result.text for result in llm.requests[1].tool_results] == ["X"]
    assert harness.now == (0 if kind == "sync" else 3)


async def test_retry(harness, llm, agent, stream):
    llm.push(errors.RateLimitError(retry_after=5), "done")
    job = harness.start_asyncio(agent, llm, lookup, stream=stream)
    await harness.advance(4.999)
    assert len(llm.requests) == 1
    await harness.advance(0.001)
    assert job.done
    assert await job.result() == "done"


async def test_timeout(harness, llm, agent, stream):
    llm.push(reply.hang())
    job = harness.start_asyncio(agent, llm, lookup, stream=stream, timeout=20, max_retries=0)
    with pytest.raises(Exception, match=r"(?i)time"):
        await job.result()
    assert (harness.now, llm.calls[0].state) == (20, "abandoned")


async def test_interrupt_in_a_request(harness, llm, agent, stream):
    llm.push(reply.text("a", "b").then_hang(after=1))
    job = harness.start_asyncio(agent, llm, lookup, stream=stream)
    await harness.settle()
    await job.interrupt()
    await harness.settle()
    assert (job.cancelled, llm.calls[0].state, harness.now) == (True, "abandoned", 0)


async def test_interrupt_in_a_tool(harness, llm, agent, stream):
    tool = harness.stub(lookup)
    llm.push(CALL)
    job = harness.start_asyncio(agent, llm, tool, stream=stream)
    await harness.advance(1)
    await job.interrupt()
    await harness.settle()
    assert (job.cancelled, tool.calls[0].state, harness.now) == (True, "abandoned", 1)


def test_runs_repeat_step_for_step(agent, stream):
    async def test(harness):
        steps = []
        harness.llm.push(errors.ServerError(), CALL + CALL, "done")
        job = harness.start_asyncio(agent, harness.llm, sync_tool(), stream=stream)
        host = harness._world.asyncio
        host.on_step.append(lambda _, task: steps.append(host.site_of(task)))
        await job.result()
        return str(harness.timeline), steps

    first, *others = [run(test, seed=1) for _ in range(3)]
    assert others == [first, first]
