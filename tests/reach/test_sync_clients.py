import asyncio
import contextlib
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import httpx2
import openai
import pytest
import trio
from google import genai

from trio_llm_harness import HarnessError, StreamLeak, UnexpectedRequest, errors, reply, run, sdk

CHAT = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


def sync_openai(llm, **options):
    http = httpx2.Client(transport=sdk.transport(llm))
    return openai.OpenAI(api_key="k", base_url="https://openai.invalid/v1", http_client=http, **options)


def sync_anthropic(llm):
    http = httpx2.Client(transport=sdk.transport(llm))
    return anthropic.Anthropic(api_key="k", base_url="https://anthropic.invalid", http_client=http)


def ask(client):
    return client.chat.completions.create(**CHAT).choices[0].message.content


def ask_anthropic(client):
    return client.messages.create(**CHAT, max_tokens=9).content[0].text


def stream(client):
    with client.chat.completions.create(**CHAT, stream=True) as chunks:
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


async def on_worker(function, *args):
    return await trio.to_thread.run_sync(function, *args)


async def on_abandonable_worker(function, *args):
    return await trio.to_thread.run_sync(function, *args, abandon_on_cancel=True)


async def on_executor(function, *args):
    def work():
        with ThreadPoolExecutor() as pool:
            return pool.submit(function, *args).result()

    return await trio.to_thread.run_sync(work)


async def on_plain_thread(function, *args):
    results = []
    thread = threading.Thread(target=lambda: results.append(function(*args)))
    thread.start()
    await trio.to_thread.run_sync(thread.join)
    return results[0] if results else None


@pytest.fixture(params=[on_worker, on_abandonable_worker, on_executor, on_plain_thread])
def on_thread(request):
    return request.param


async def test_a_gate_holds_the_thread(harness, llm, on_thread):
    llm.push("ok")
    with llm.gate() as gate:
        job = harness.start(on_thread, ask, sync_openai(llm))
        call = await gate.started()
        await harness.advance(100)
        assert (call.state, job.done) == ("pending", False)
    assert (await job.result(), harness.now) == ("ok", 100)


async def test_a_paced_stream_and_a_retry_take_virtual_time(harness, llm, on_thread):
    llm.push(errors.RateLimitError(retry_after=100), reply.text("a", "b").pause(400, after=1))
    assert await on_thread(stream, sync_openai(llm)) == "ab"
    assert harness.now == 500


async def test_the_clients_timeout_fires(harness, llm, on_thread):
    def times_out(client):
        with pytest.raises(openai.APITimeoutError):
            ask(client)
        return True

    llm.push(reply.hang())
    assert await on_thread(times_out, sync_openai(llm, timeout=30, max_retries=0))
    assert (harness.now, llm.calls[0].state) == (30, "abandoned")


@pytest.mark.parametrize(
    "script", [reply.hang(), reply.text("a").then_hang(), errors.RateLimitError(retry_after=9)]
)
def test_a_test_may_end_while_a_thread_is_held(on_thread, script):
    async def test(harness):
        harness.limits.real_seconds = 5
        harness.llm.push(script)
        harness.start(on_thread, stream, sync_openai(harness.llm))
        await harness.llm.wait(1)
        return harness

    harness = run(test)
    assert len(harness.llm.calls) == 1
    assert harness.now == 0


async def test_an_interrupt_reaches_a_held_worker(harness, llm):
    llm.push(reply.hang())
    job = harness.start(on_worker, ask_anthropic, sync_anthropic(llm))
    call = await llm.wait(1)
    await job.interrupt()
    assert (job.cancelled, call.state, harness.now, len(llm.calls)) == (True, "abandoned", 0, 1)


async def test_the_client_may_be_built_on_the_thread(llm, on_thread):
    llm.push("ok")
    assert await on_thread(lambda: ask(sync_openai(llm))) == "ok"


async def test_a_thread_of_asyncio_code(harness, llm):
    llm.push(errors.RateLimitError(retry_after=100), reply.text("a", "b").pause(400, after=1), reply.hang())
    assert await harness.start_asyncio(asyncio.to_thread, stream, sync_openai(llm)).result() == "ab"
    assert harness.now == 500
    job = harness.start_asyncio(asyncio.to_thread, ask, sync_openai(llm))
    await llm.wait(3)
    await job.interrupt()
    assert harness.now == 500


async def test_many_threads_are_held_at_once(harness, llm):
    def ask_all(client):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(ask, [client] * 4))

    llm.always("ok")
    with llm.gate() as gate:
        job = harness.start(on_worker, ask_all, sync_openai(llm))
        await gate.started(count=4)
    assert await job.result() == ["ok"] * 4


async def test_the_retries_of_anthropic_and_gemini_take_virtual_time(harness, llm):
    llm.push(errors.RateLimitError(retry_after=100), "a", errors.OverloadedError(), "b")
    assert await on_worker(ask_anthropic, sync_anthropic(llm)) == "a"
    gemini = sdk.gemini(llm, retry_options={"attempts": 2, "initial_delay": 50})
    assert await on_worker(lambda: gemini.models.generate_content(model="m", contents="hi").text) == "b"
    assert 150 <= harness.now <= 151


async def test_an_unscripted_request_names_the_threads_line(harness, llm):
    with harness.expect(UnexpectedRequest), pytest.raises(UnexpectedRequest) as caught:
        await on_worker(ask, sync_openai(llm))
    assert "return client.chat.completions.create" in str(caught.value)


@pytest.mark.parametrize("collect", [False, True])
def test_a_stream_left_open_is_a_leak(on_thread, collect):
    def peek(client):
        chunks = client.chat.completions.create(**CHAT, stream=True)
        next(chunks)
        chunks.cycle = chunks
        del chunks
        if collect:
            gc.collect()

    async def test(harness):
        harness.llm.push(reply.text("a", "b"))
        await on_thread(peek, sync_openai(harness.llm))

    with pytest.raises(StreamLeak, match="chunks = client"):
        run(test)


async def test_a_stream_closed_early_is_abandoned(llm, on_thread):
    def peek(client):
        with client.chat.completions.create(**CHAT, stream=True) as chunks:
            next(chunks)

    llm.push(reply.text("a", "b"))
    await on_thread(peek, sync_openai(llm))
    assert llm.calls[0].state == "abandoned"


async def test_a_reset_is_the_librarys_own_error(llm):
    llm.push(reply.text("a").then_fail(errors.TransportError()))
    with httpx.Client(transport=sdk.transport(llm)) as client, pytest.raises(httpx.ReadError):
        await on_worker(
            lambda: client.post("http://x.invalid/chat/completions", json=CHAT | {"stream": True})
        )


async def test_trios_own_thread_is_served_when_nothing_waits(harness, llm, outside):
    llm.push("a", errors.RateLimitError(retry_after=100), reply.text("b", "c"))
    with sdk.intercept(llm), openai.OpenAI(base_url=outside.url + "/v1") as client:
        assert (ask(client), stream(client)) == ("a", "bc")
    assert (harness.now, outside.paths) == (100, [])


async def thinks(request):
    return "a"


@pytest.mark.parametrize(
    "script", [reply.text("a").paced(first=1), reply.text("a").pause(1, after=1), thinks]
)
async def test_trios_own_thread_is_refused_when_the_reply_waits(harness, llm, script):
    llm.push(script)
    with harness.expect(HarnessError), pytest.raises(HarnessError, match=r"trio\.to_thread\.run_sync"):
        stream(sync_openai(llm))


async def test_blocking_trio_on_the_thread_is_reported(harness, llm, monkeypatch):
    monkeypatch.setattr("trio_llm_harness.sdk._bridge._LOOK_EVERY", 0.002)
    llm.always("never")
    with harness.expect(HarnessError), ThreadPoolExecutor() as pool:
        error = pool.submit(ask, sync_openai(llm)).exception()
    assert "blocked at" in str(error)
    assert "pool.submit" in str(error)
    await harness.settle()
    assert llm.calls == []


def gemini_stream(llm, library):
    http = library.Client(transport=sdk.transport(llm))
    client = genai.Client(api_key="k", http_options={"base_url": "http://x.invalid", "httpx_client": http})
    yield from client.models.generate_content_stream(model="m", contents="hi")


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_a_sync_gemini_stream_left_open_is_a_leak(library):
    async def test(harness):
        harness.llm.push(reply.text("a", "b"))
        kept.append(gemini_stream(harness.llm, library))
        await on_worker(next, kept[0])

    kept = []
    with pytest.raises(StreamLeak, match="generate_content_stream"):
        run(test)


@pytest.mark.parametrize("library", [httpx, httpx2])
async def test_a_sync_gemini_stream_that_is_closed_dropped_or_broken_is_no_leak(llm, library):
    whole = reply.text("a", "b")
    llm.push(whole, whole, whole.then_fail(errors.OverloadedError(), after=1), errors.OverloadedError())
    next(closed := gemini_stream(llm, library))
    closed.close()
    next(gemini_stream(llm, library))
    for _ in range(2):
        with pytest.raises(genai.errors.ServerError):
            list(gemini_stream(llm, library))
    assert [call.state for call in llm.calls] == ["abandoned", "abandoned", "failed", "failed"]


async def test_an_async_gemini_stream_is_excused_on_a_loop_of_its_own(llm):
    async def peek():
        kept.append(await client.aio.models.generate_content_stream(model="m", contents="hi"))
        return (await anext(kept[0])).text

    llm.push(reply.text("a", "b"))
    client, kept = sdk.gemini(llm), []
    loop = asyncio.SelectorEventLoop()
    with contextlib.closing(loop):
        assert await on_worker(loop.run_until_complete, peek()) == "a"
