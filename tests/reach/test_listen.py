import subprocess
import sys
from urllib.parse import urlsplit

import anthropic
import httpx2
import openai
import pytest
import requests
import trio

from trio_llm_harness import (
    HarnessError,
    RequestRefused,
    ScriptError,
    Stalled,
    UnexpectedRequest,
    errors,
    reply,
    run,
    sdk,
)

from .test_intercept import CHAT, PATH, ask_anthropic, ask_gemini, ask_openai, ask_responses
from .test_outside import FEW
from .test_sync_clients import stream

CLIENT = """
import json, sys, time, urllib.request
url, mode = sys.argv[1:]
body = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "stream": True}
time.sleep(0.03)
request = urllib.request.Request(url + "/v1/chat/completions", json.dumps(body).encode())
try:
    with urllib.request.urlopen(request, timeout=0.05 if mode == "impatient" else None) as response:
        for line in response:
            delta = json.loads(line[6:])["choices"][0]["delta"] if line.startswith(b"data: {") else {}
            if text := delta.get("content"):
                print(text, end="")
                if mode == "leave":
                    break
except TimeoutError:
    print("gave up", end="")
time.sleep(0.03)
"""


def command(url, mode="read"):
    return [sys.executable, "-S", "-c", CLIENT, url, mode]


async def with_trio(argv):
    return (await trio.run_process(argv, capture_stdout=True)).stdout


async def with_a_thread(argv):
    return await trio.to_thread.run_sync(subprocess.check_output, argv)


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, "k")


@pytest.mark.parametrize("spawn", [with_trio, with_a_thread])
async def test_time_passes_only_while_a_subprocess_waits_for_the_script(harness, llm, polls, spawn):
    llm.push(reply.text("a", "b", "c").pause(100, after=1).pause(200, after=2))
    async with sdk.listen(llm) as url:
        with trio.fail_after(300.001):
            assert await spawn(command(url)) == b"abc"
    assert harness.now == 300
    assert polls.count(100) < FEW


async def test_a_gate_holds_a_subprocess_that_no_task_waits_for(harness, llm, polls):
    llm.push("ok")
    async with sdk.listen(llm) as url:
        with subprocess.Popen(command(url), stdout=subprocess.PIPE) as process:
            with llm.gate() as gate:
                call = await gate.started(within=60)
                assert harness.now == 0
                await harness.advance(1)
                await harness.advance(3600)
                assert call.state == "pending"
            assert await trio.to_thread.run_sync(process.stdout.read) == b"ok"
    assert polls.count(1) < FEW


async def test_one_waiting_subprocess_does_not_hurry_another(harness, llm):
    llm.always(reply.text("a").paced(first=100))
    async with sdk.listen(llm) as url:
        first = harness.start(with_trio, command(url))
        await llm.wait(1)
        process = await trio.lowlevel.open_process(command(url), stdout=subprocess.DEVNULL)
        await process.wait()
        await first.result()
    assert [call.started_at for call in llm.calls] == [0, 0]


@pytest.mark.parametrize(
    "rest", [reply.text("a", "b").then_hang(after=1), reply.text("a", "b").pause(9, after=1)]
)
async def test_a_client_that_disconnects_abandons_its_call(harness, llm, rest):
    llm.push(rest)
    async with sdk.listen(llm) as url:
        with trio.fail_after(60):
            assert await with_trio(command(url, "leave")) == b"a"
        await harness.settle()
        assert (llm.calls[0].state, harness.now) == ("abandoned", 0)


async def test_a_subprocesss_own_timeout_comes_before_the_tests(harness, llm):
    llm.push(reply.hang())
    async with sdk.listen(llm) as url:
        with trio.fail_after(60):
            assert await with_trio(command(url, "impatient")) == b"gave up"
        await harness.settle()
        assert llm.calls[0].state == "abandoned"


@pytest.mark.parametrize("block", [subprocess.call, subprocess.check_output])
async def test_blocking_trio_on_the_subprocess_is_reported(harness, llm, monkeypatch, block):
    monkeypatch.setattr("trio_llm_harness.sdk._processes._LOOK_EVERY", 0.01)
    llm.always("never")
    async with sdk.listen(llm) as url:
        echo = [sys.executable, "-S", "-c", "import time; time.sleep(0.03); print(input())"]
        assert subprocess.check_output(echo, input=b"no client").strip() == b"no client"
        with harness.expect(HarnessError), pytest.raises(HarnessError, match=r"trio\.run_process"):
            block(command(url))


def test_a_subprocess_that_is_never_answered_is_a_stall():
    async def test(harness):
        harness.llm.push(reply.hang())
        async with sdk.listen(harness.llm) as url:
            job = harness.start(with_trio, command(url))
            await harness.llm.wait(1)
            harness.limits.real_seconds = 0.03
            try:
                await job.result()
            finally:
                harness.limits.real_seconds = 20

    with pytest.raises(Stalled, match="request #1 hangs, as scripted"):
        run(test)


@pytest.mark.parametrize("ask", [ask_openai, ask_responses, ask_anthropic])
async def test_an_in_run_client_retries_in_virtual_time(harness, llm, polls, ask):
    llm.push(errors.RateLimitError(retry_after=100), reply.text("ok").paced(first=200))
    async with sdk.listen(llm) as url:
        assert await ask(url) == "ok"
    assert harness.now == 300
    assert polls.count(100) < FEW


@pytest.mark.filterwarnings("ignore:Inheritance class AiohttpClientSession")
@pytest.mark.parametrize("ask", [ask_openai, ask_gemini])
async def test_an_asyncio_client(harness, llm, polls, ask):
    llm.push(reply.text("ok").paced(first=100).pause(100))
    async with sdk.listen(llm) as url:
        assert await harness.start_asyncio(ask, url).result() == "ok"
    assert harness.now == 200
    assert polls.count(100) < FEW


async def test_a_sync_client_on_a_thread(harness, llm, polls):
    llm.push(reply.text("a", "b").pause(100, after=1).pause(100, after=2))
    async with sdk.listen(llm) as url:
        with openai.OpenAI(base_url=url) as client:
            assert await trio.to_thread.run_sync(stream, client) == "ab"
    assert harness.now == 200
    assert polls.count(100) < FEW


async def test_an_idle_connection_outlasts_any_virtual_time(harness, llm):
    llm.always("ok")
    async with sdk.listen(llm) as url, httpx2.AsyncClient() as client:
        first = await client.post(url + PATH, json=CHAT)
        await harness.advance(86_400)
        second = await client.post(url + PATH, json=CHAT)
    assert first.extensions["network_stream"] is second.extensions["network_stream"]


@pytest.mark.parametrize(
    "script", [errors.TransportError(), reply.text("a").then_fail(errors.TransportError())]
)
@pytest.mark.parametrize("streams", [False, True])
async def test_a_transport_error_breaks_the_connection(llm, script, streams):
    llm.push(script)
    async with sdk.listen(llm) as url, httpx2.AsyncClient() as client:
        with pytest.raises(httpx2.RemoteProtocolError):
            await client.post(url + PATH, json=CHAT | {"stream": streams})
    assert llm.calls[0].state == "failed"


async def test_a_harness_error_is_recorded_and_not_retried(harness, llm):
    async with sdk.listen(llm) as url:
        with harness.expect(UnexpectedRequest), pytest.raises(anthropic.BadRequestError) as caught:
            await ask_anthropic(url)
    assert "request #1 has no scripted reply" in str(caught.value)
    assert "sdk.listen(llm)" in str(caught.value)
    assert len(llm.calls) == 1


async def test_an_exception_that_cannot_cross_a_socket_is_a_script_error(harness, llm):
    llm.push(KeyError("x"))
    async with sdk.listen(llm) as url:
        with harness.expect(ScriptError), pytest.raises(openai.BadRequestError, match="KeyError"):
            await ask_openai(url)


async def connect(url, head):
    connection = await trio.open_tcp_stream("127.0.0.1", urlsplit(url).port)
    await connection.send_all(f"POST {PATH} HTTP/1.1\r\nhost: x\r\n{head}".encode())
    return connection


async def test_a_declared_size_past_the_limit_is_refused_unread(harness, llm):
    async with sdk.listen(llm) as url:
        with harness.expect(RequestRefused):
            async with await connect(url, f"content-length: {2**40}\r\n\r\n") as connection:
                answer = b"".join([chunk async for chunk in connection])
    assert answer.startswith(b"HTTP/1.1 413")
    assert b"64 MiB" in answer


async def test_a_chunked_body_past_the_limit_is_refused(harness, llm, monkeypatch):
    async def chunks():
        for _ in range(64):
            yield bytes(2**16)

    monkeypatch.setattr("trio_llm_harness.sdk._asgi.MOST_BODY_BYTES", 2**20)
    async with sdk.listen(llm) as url, httpx2.AsyncClient() as client:
        with harness.expect(RequestRefused):
            assert (await client.post(url + PATH, content=chunks())).status_code == 413


async def test_leaving_ends_held_calls_and_writes_that_nobody_reads(harness, llm):
    body = '{"model": "m", "messages": [{"role": "user", "content": "hi"}], "stream": true}'
    llm.push(reply.hang(), reply.text("x" * 2**23, "y"))
    async with sdk.listen(llm) as url:
        connections = [await connect(url, f"content-length: {len(body)}\r\n\r\n{body}") for _ in range(2)]
        await llm.wait(2)
        await harness.settle()
    assert [call.state for call in llm.calls] == ["abandoned", "abandoned"]
    for connection in connections:
        await connection.aclose()
    with pytest.raises(OSError):
        await connect(url, "")


async def test_a_lone_failure_leaves_as_itself(llm):
    with pytest.raises(KeyError):
        async with sdk.listen(llm) as url:
            assert urlsplit(url).hostname == "127.0.0.1"
            raise KeyError


async def test_intercept_leaves_its_port_alone(harness, llm):
    llm.push("ok")
    url = await harness.enter(sdk.listen(llm))
    with sdk.intercept(harness.new_llm("other")):
        assert await ask_openai(url) == "ok"
        with pytest.raises(httpx2.ConnectError, match="is not loopback"):  # it got as far as `loopback_only`
            httpx2.post(url.replace("127.0.0.1", "localhost") + PATH, json=CHAT)


@pytest.mark.parametrize("library", [httpx2, requests])
async def test_a_sync_client_on_trios_thread_is_reported(harness, llm, monkeypatch, library):
    monkeypatch.setattr("trio_llm_harness.sdk._processes._LOOK_EVERY", 0.01)
    llm.always("never")
    async with sdk.listen(llm) as url:
        with harness.expect(HarnessError), pytest.raises(HarnessError, match=r"(?s)library\.post.*to_thread"):
            library.post(url + PATH, json=CHAT)


async def test_an_in_run_client_starts_no_thread(llm, monkeypatch):
    llm.push("ok")
    async with sdk.listen(llm) as url:
        monkeypatch.setattr("anyio.to_thread.run_sync", None)
        assert await ask_openai(url) == "ok"
