import asyncio
import os
import socket
import subprocess
import sys
import textwrap
import threading
import urllib.request

import aiohttp
import anthropic
import httpx
import httpx2
import openai
import pytest
import requests
import trio
import urllib3
from google import genai

from trio_llm_harness import HarnessError, UnexpectedRequest, errors, reply, run, sdk

HI = [{"role": "user", "content": "hi"}]
CHAT = {"model": "m", "messages": HI}
PATH = "/v1/chat/completions"


async def ask_openai(url, **options):
    async with openai.AsyncOpenAI(base_url=url + "/v1", **options) as client:
        return (await client.chat.completions.create(**CHAT)).choices[0].message.content


async def ask_responses(url):
    async with openai.AsyncOpenAI(base_url=url + "/v1") as client:
        return (await client.responses.create(model="m", input="hi")).output_text


async def ask_anthropic(url, **options):
    async with anthropic.AsyncAnthropic(base_url=url, **options) as client:
        return (await client.messages.create(**CHAT, max_tokens=9)).content[0].text


async def ask_gemini(url):
    async with genai.Client(http_options={"base_url": url}).aio as client:
        return (await client.models.generate_content(model="m", contents="hi")).text


async def ask_by_hand(url, library=httpx):
    async with library.AsyncClient() as client:
        return (await client.post(url + PATH, json=CHAT)).json()["choices"][0]["message"]["content"]


ASKS = [ask_openai, ask_responses, ask_anthropic, ask_gemini, ask_by_hand]


@pytest.mark.parametrize("ask", ASKS)
async def test_a_client_built_in_the_block_is_served(harness, llm, outside, ask):
    llm.push(reply.text("Hel", "lo").paced(first=3))
    with sdk.intercept(llm):
        assert await ask(outside.url) == "Hello"
    assert (harness.now, outside.paths) == (3, [])


@pytest.mark.parametrize("ask", ASKS)
async def test_an_event_loop_on_another_thread_is_served(harness, llm, outside, ask):
    llm.push(reply.text("Hello").paced(first=3))
    with sdk.intercept(llm):
        assert await trio.to_thread.run_sync(asyncio.run, ask(outside.url)) == "Hello"
    assert (harness.now, outside.paths) == (3, [])


@pytest.mark.parametrize("ask", ASKS)
async def test_an_asyncio_job_is_served(harness, llm, outside, ask):
    llm.push(reply.text("Hello").paced(first=3))
    with sdk.intercept(llm):
        assert await harness.start_asyncio(ask, outside.url).result() == "Hello"
    assert (harness.now, outside.paths) == (3, [])


async def test_an_sdk_that_is_set_to_use_aiohttp_is_served(harness, llm, outside):
    async def ask():
        return await ask_openai(outside.url, http_client=openai.DefaultAioHttpClient())

    llm.push("ok")
    with sdk.intercept(llm):
        assert await harness.start_asyncio(ask).result() == "ok"


def test_sync_code_that_runs_its_own_event_loop_on_trios_thread_is_served(outside):
    script = f"""
        import asyncio, httpx
        from trio_llm_harness import run, sdk

        async def test(harness):
            harness.llm.push("ok")
            with sdk.intercept(harness.llm):
                loop = asyncio.SelectorEventLoop()
                loop.run_until_complete(httpx.AsyncClient().post("{outside.url}{PATH}", json={CHAT}))
                loop.close()

        run(test)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)


async def test_requests_is_served(harness, llm, outside):
    def stream():
        with requests.post(outside.url + PATH, json=CHAT | {"stream": True}, stream=True) as response:
            return [(harness.now, line) for line in response.iter_lines() if b'"content":"' in line]

    llm.push("whole", errors.RateLimitError(retry_after=7), reply.text("a", "b").pause(9, after=1))
    with sdk.intercept(llm):
        assert (
            requests.post(outside.url + PATH, json=CHAT).json()["choices"][0]["message"]["content"] == "whole"
        )
        refusal = requests.post(outside.url + PATH, json=CHAT)
        lines = await trio.to_thread.run_sync(stream)
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "7")
    assert [time for time, _ in lines[-2:]] == [0, 9]
    assert outside.paths == []


@pytest.mark.parametrize(
    ("script", "error"),
    [
        (reply.hang(), requests.ReadTimeout),
        (errors.TransportError(), requests.ConnectionError),
        (reply.text("a").then_hang(), requests.ConnectionError),
        (reply.text("a").then_fail(errors.TransportError()), requests.exceptions.ChunkedEncodingError),
    ],
)
async def test_requests_gets_its_own_errors(llm, outside, script, error):
    llm.push(script)
    with sdk.intercept(llm), pytest.raises(error):
        await trio.to_thread.run_sync(
            lambda: requests.post(outside.url + PATH, json=CHAT | {"stream": True}, timeout=(1, 30))
        )


async def test_clients_built_earlier_are_served_and_their_real_key_is_hidden(llm, outside, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-real-secret")
    monkeypatch.setenv("GOOGLE_API_KEY", "the-other-secret")
    client = openai.AsyncOpenAI(base_url=outside.url + "/v1")
    gemini = genai.Client(http_options={"base_url": outside.url})
    llm.always("ok")
    with sdk.intercept(llm):
        await client.chat.completions.create(**CHAT)
        await gemini.aio.models.generate_content(model="m", contents="hi")
    assert llm.calls[0].http.headers["authorization"] == "Bearer not-a-real-key"
    assert "secret" not in str([call.http.headers for call in llm.calls])


async def test_a_default_base_url_is_served(llm):
    llm.push("ok")
    with sdk.intercept(llm):
        await openai.AsyncOpenAI().chat.completions.create(**CHAT)
    assert llm.calls[0].http.url.endswith(PATH)


async def test_retries_wait_in_virtual_time(harness, llm, outside):
    llm.push(errors.RateLimitError(retry_after=40), "ok")
    with sdk.intercept(llm):
        assert await ask_anthropic(outside.url) == "ok"
    assert harness.now == 40


async def test_the_innermost_block_wins(harness, llm, outside):
    inner = harness.new_llm("inner")
    llm.always("outer")
    inner.always("inner")
    with sdk.intercept(llm):
        with sdk.intercept(inner):
            assert await ask_openai(outside.url) == "inner"
        assert await ask_openai(outside.url) == "outer"


async def test_a_transport_that_the_test_chose_is_kept(harness, llm):
    other = harness.new_llm("other")
    other.push("ok")
    with sdk.intercept(llm):
        await sdk.openai(other).chat.completions.create(**CHAT)
    assert (len(other.requests), llm.requests) == (1, [])


def patched_things():
    return (
        dict(os.environ),
        list(sys.meta_path),
        httpx.HTTPTransport.handle_request,
        httpx2.AsyncHTTPTransport.handle_async_request,
        aiohttp.BaseConnector.connect,
        urllib3.HTTPConnectionPool.urlopen,
        socket.getaddrinfo,
        openai._base_client.asyncify,
        openai._base_client.time,
        threading.excepthook,
    )


def test_everything_is_restored_even_after_overlapping_blocks(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-real-secret")
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    before = patched_things()

    async def test(harness):
        async def block(seconds):
            with sdk.intercept(harness.llm):
                await trio.sleep(seconds)
                assert os.environ["OPENAI_API_KEY"] == os.environ["ANTHROPIC_API_KEY"] == "not-a-real-key"

        first = harness.start(block, 2)
        await harness.advance(1)
        await block(2)
        await first.result()

    run(test)
    assert patched_things() == before


async def test_after_the_block_requests_go_out_again(llm, outside):
    with pytest.raises(ZeroDivisionError), sdk.intercept(llm):
        _ = 1 / 0
    assert httpx.post(outside.url + PATH).text == "outside"


async def test_a_job_that_outlasts_the_block_stays_intercepted(harness, llm, outside):
    llm.push(errors.RateLimitError(retry_after=5), "ok")
    with sdk.intercept(llm):
        job = harness.start(ask_openai, outside.url)
        await llm.wait(1)
    assert httpx.post(outside.url + PATH).text == "outside"
    assert await job.result() == "ok"
    assert outside.paths == [PATH]


def test_a_thread_that_outlasts_the_test_sends_nothing(outside):
    go, seen = threading.Event(), []

    def late():
        go.wait()
        try:
            httpx.post(outside.url + PATH, json=CHAT)
        except BaseException as error:
            seen.append(type(error))

    async def test(harness):
        with sdk.intercept(harness.llm):
            thread.start()

    thread = threading.Thread(target=late)
    before = patched_things()
    run(test)
    go.set()
    thread.join()
    assert (seen, outside.paths) == ([trio.Cancelled], [])

    async def next_test(harness):
        with sdk.intercept(harness.llm):
            pass

    run(next_test)
    assert patched_things() == before


def post_with_aiohttp(url):
    async def post():
        async with aiohttp.ClientSession() as session, session.post(url) as response:
            return await response.text()

    return asyncio.run(post())


def post_with_urllib(url):
    with urllib.request.urlopen(url, b"{}") as response:
        return response.read().decode()


UNSERVED = {
    "aiohttp": post_with_aiohttp,
    "urllib3": lambda url: urllib3.request("POST", url).data.decode(),
    "urllib": post_with_urllib,
}


@pytest.mark.parametrize("library", UNSERVED)
async def test_other_libraries_are_refused_even_if_the_error_is_swallowed(harness, llm, outside, library):
    with sdk.intercept(llm), harness.expect(HarnessError), pytest.raises(UnexpectedRequest) as caught:
        await trio.to_thread.run_sync(UNSERVED[library], f"{outside.url}{PATH}?key=hush")
    message = str(caught.value)
    assert library in message
    assert "sdk.listen" in message
    assert "test_intercept.py" in message
    assert "hush" not in message
    assert outside.paths == []


@pytest.mark.parametrize(
    "post", [*UNSERVED.values(), lambda url: httpx2.post(url).text, lambda url: requests.post(url).text]
)
async def test_other_urls_pass(llm, outside, post):
    with sdk.intercept(llm):
        assert await trio.to_thread.run_sync(post, outside.url + "/api/messages") == "outside"


async def test_other_urls_pass_for_an_async_client(llm, outside):
    with sdk.intercept(llm):
        async with httpx2.AsyncClient() as client:
            assert (await client.get(outside.url + "/weather")).text == "outside"


async def test_a_request_through_a_proxy_is_judged_by_its_target(harness, llm, outside):
    with sdk.intercept(llm), urllib3.ProxyManager(outside.url) as proxy:
        for scheme in ("http", "https"):
            with harness.expect(UnexpectedRequest):
                proxy.request("POST", f"{scheme}://model.invalid{PATH}")
    assert outside.paths == []


async def test_a_providers_host_cannot_even_be_looked_up(harness, llm):
    with sdk.intercept(llm), harness.expect(UnexpectedRequest):
        socket.getaddrinfo("api.openai.com", 443)  # `loopback_only` is underneath


def test_an_sdk_first_imported_in_the_block_is_served_with_no_thread(outside):
    script = f"""
        import sys, threading
        from trio_llm_harness import run, sdk

        async def test(harness):
            harness.llm.push("ok")
            with sdk.intercept(harness.llm):
                assert not {{"openai", "httpx2", "aiohttp"}} & set(sys.modules)
                import openai
                await openai.AsyncOpenAI(base_url="{outside.url}/v1").chat.completions.create(**{CHAT})
            assert threading.active_count() == 1

        run(test)
        import httpx2
        assert not hasattr(httpx2.HTTPTransport.handle_request, "__wrapped__")
        assert type(httpx2.__loader__).__name__ == "SourceFileLoader"
    """
    subprocess.run([sys.executable, "-W", "error", "-c", textwrap.dedent(script)], check=True)
    assert outside.paths == []


async def test_it_names_a_wrong_argument(harness):
    with pytest.raises(TypeError, match="a fake model"), sdk.intercept(harness):
        pass


async def test_gemini_does_not_warn_of_the_dummy_keys(llm, caplog):
    with sdk.intercept(llm):
        genai.Client().close()
    assert caplog.messages == []
