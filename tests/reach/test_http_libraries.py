"""A served response does all that one from a real server would."""

import gzip
import json

import httpx
import httpx2
import pytest
import requests
import trio
from urllib3.util import Retry

from trio_llm_harness import StreamLeak, UnexpectedRequest, errors, reply, run, sdk

from .test_intercept import CHAT, PATH

URL = "https://model.invalid" + PATH
STREAM = CHAT | {"stream": True}
NO_CONNECT = errors.TransportError(phase="connect")


@pytest.fixture
def model(llm):
    with sdk.intercept(llm):
        yield llm


@pytest.mark.parametrize("library", [httpx, httpx2])
async def test_a_whole_response_can_be_read_raw_and_has_its_time(model, library):
    model.push("ok")
    async with library.AsyncClient() as client, client.stream("POST", URL, json=CHAT) as response:
        raw = b"".join([chunk async for chunk in response.aiter_raw()])
    assert json.loads(raw)["choices"][0]["message"]["content"] == "ok"
    assert response.headers["content-length"] == str(len(raw))
    assert response.elapsed.total_seconds() >= 0


@pytest.mark.parametrize("library", [httpx, httpx2])
async def test_a_transport_retries_only_failed_connects(harness, model, library):
    model.push(*[NO_CONNECT] * 3, "ok", *[NO_CONNECT] * 2, errors.TransportError())
    async with library.AsyncClient(transport=library.AsyncHTTPTransport(retries=3)) as client:
        assert (await client.post(URL, json=CHAT)).status_code == 200
    assert [call.started_at for call in model.calls] == [0, 0, 0.5, 1.5]
    with library.Client(transport=library.HTTPTransport(retries=1)) as client:
        for error in (library.ConnectError, library.ReadError):
            with pytest.raises(error):
                client.post(URL, json=CHAT)


async def test_an_adapter_of_requests_retries_in_virtual_time(harness, model):
    model.push(NO_CONNECT, errors.RateLimitError(retry_after=50), "ok", *[errors.RateLimitError()] * 3)
    with requests.Session() as session:
        retry = Retry(2, status_forcelist=[429], allowed_methods=None)
        session.mount("https://", requests.adapters.HTTPAdapter(max_retries=retry))
        response = await trio.to_thread.run_sync(lambda: session.post(URL, json=STREAM))
        assert (response.status_code, response.url, harness.now) == (200, URL, 50)
        with pytest.raises(requests.exceptions.RetryError):
            session.post(URL, json=STREAM)


async def test_requests_has_its_raw_response(model):
    model.push(reply.text("a", "b" * 100_000))
    raw = requests.post(URL, json=STREAM, stream=True).raw
    assert (raw.status, raw.read().endswith(b"[DONE]\n\n")) == (200, True)


@pytest.mark.parametrize("library", [httpx, httpx2, requests])
async def test_a_compressed_body_is_decoded(model, library):
    model.push(reply.http(200, gzip.compress(b"[1]"), headers={"content-encoding": "gzip"}))
    assert library.post(URL, json=CHAT).json() == [1]


async def test_requests_may_send_a_generator_and_hears_of_a_harness_error(harness, model):
    with harness.expect(UnexpectedRequest), pytest.raises(UnexpectedRequest, match="user: 'hi'"):
        requests.post(URL, data=iter([json.dumps(CHAT).encode()]))


def test_a_response_of_requests_that_is_dropped_unread_is_a_leak():
    async def test(harness):
        harness.llm.always(reply.text("a", "b"))
        with sdk.intercept(harness.llm):
            requests.post(URL, json=STREAM, stream=True).close()
            next(requests.post(URL, json=STREAM, stream=True).iter_lines())
            requests.post(URL, json=STREAM, stream=True)

    with pytest.raises(StreamLeak, match=r"^the stream of request #3 was never closed"):
        run(test)


async def test_a_response_of_requests_can_be_closed_under_its_blocked_reader(harness, model):
    model.push(reply.text("a").then_hang())
    response = requests.post(URL, json=STREAM, stream=True)
    reader = harness.start(trio.to_thread.run_sync, lambda: response.content)
    await harness.settle()
    response.close()
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        await reader.result()
    assert model.calls[0].state == "abandoned"
