import shutil
from pathlib import Path

import pytest
import trio

from trio_llm_harness import UnexpectedRequest, errors, reply, sdk

HERE = Path(__file__).parent / "node"

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (HERE / "node_modules" / "openai").is_dir()),
    reason="needs node, and `npm ci --prefix tests/reach/node`",
)


async def node(url, action):
    process = await trio.run_process(["node", HERE / "client.js", url, action], capture_stdout=True)
    return process.stdout.decode().strip()


async def test_a_gate_and_a_retry(harness, llm):
    llm.push(errors.RateLimitError(retry_after=0.01), "Hello")
    async with sdk.listen(llm) as url:
        with llm.gate() as gate:
            job = harness.start(node, url, "ask")
            await gate.started(within=60)
            await harness.advance(3600)
        assert await job.result() == "Hello"
    assert [call.http.headers["x-stainless-retry-count"] for call in llm.calls] == ["0", "1"]
    assert harness.now == 3600


@pytest.mark.parametrize("action", ["stream", "responses"])
async def test_a_paced_stream(harness, llm, action):
    llm.push(reply.text("Hel", "lo").pause(900, after=1))
    async with sdk.listen(llm) as url:
        assert await node(url + "/v1", action) == "Hello"
    assert harness.now == 900


async def test_leaving_a_stream_abandons_the_call(harness, llm):
    llm.push(reply.text("Hel", "lo").then_hang(after=1))
    async with sdk.listen(llm) as url:
        assert await node(url, "leave") == "Hel"
        await harness.settle()
        assert llm.calls[0].state == "abandoned"


async def test_a_transport_error_breaks_the_stream(llm):
    llm.push(reply.text("Hel", "lo").then_fail(errors.TransportError(), after=1))
    async with sdk.listen(llm) as url:
        assert await node(url, "stream") == "failed: terminated"


async def test_a_harness_error_is_shown_and_not_retried(harness, llm):
    async with sdk.listen(llm) as url:
        with harness.expect(UnexpectedRequest):
            assert "request #1 has no scripted reply" in await node(url, "ask")
    assert len(llm.calls) == 1
