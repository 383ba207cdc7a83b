"""One OpenAI Chat request and one chunk, beside the HTTP mocks and the mock servers."""

import contextlib
import functools
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import httpx2
import hypercorn.trio
import pytest
import respx
import trio
import vcr
from llmock.scenarios import Reply
from llmock.testing import LLMockServer
from pytest_httpx import HTTPXMock
from pytest_httpx._options import _HTTPXMockOptions

from trio_llm_harness import sdk

from .routes import Chat, record
from .sdks import BARE, CHUNKS, REQUESTS, bare_requests, chunks, our_requests, requests
from .timing import compare, in_harness, on_trio

CHAT = Chat()
AIMOCK = Path(__file__).parent / "node/node_modules/@copilotkit/aimock/dist/cli.js"
LONG = "word " * CHUNKS


async def through(library, work=requests, base_url="http://127.0.0.1:9/v1"):
    async with library.AsyncClient(verify=False, trust_env=False) as http:
        return await work(CHAT, CHAT.on(http, base_url))


def with_respx(body):
    with respx.mock() as router:
        router.post(path="/v1/chat/completions").respond(json=body)
        return trio.run(through, httpx)


def with_pytest_httpx(body):
    """What its fixture does, without pytest."""
    mock = HTTPXMock(_HTTPXMockOptions())
    mock.add_response(json=body, is_reusable=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            httpx.AsyncHTTPTransport, "handle_async_request", lambda *args: mock._handle_async_request(*args)
        )
        return trio.run(through, httpx)


def with_vcr(body, folder):
    request = {"method": "POST", "uri": "http://127.0.0.1:9/v1/chat/completions", "body": "", "headers": {}}
    response = {
        "status": {"code": 200, "message": "OK"},
        "headers": {"content-type": ["application/json"]},
        "body": {"string": json.dumps(body)},
    }
    path = folder / "cassette.yaml"
    path.write_text(json.dumps({"version": 1, "interactions": [{"request": request, "response": response}]}))
    with vcr.use_cassette(str(path), record_mode="none", allow_playback_repeats=True):
        return trio.run(through, httpx2)


def with_llmock(text, work):
    with LLMockServer() as server:
        server.state.scenarios.add(Reply(text=text, times=None))
        return trio.run(through, httpx2, work, server.base_url())


@contextlib.contextmanager
def aimock(text, folder):
    fixtures = folder / "fixtures.json"
    fixtures.write_text(json.dumps({"fixtures": [{"match": {}, "response": {"content": text}}]}))
    command = ["node", AIMOCK, "--port", "0", "--chunk-size", "5", "--fixtures", fixtures]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
            yield next(filter(None, found))[0] + "/v1"
        finally:
            server.terminate()


async def on_bare_hypercorn(content):
    """The floor of `sdk.listen`: the same server and client in one Trio run, with a fixed answer."""
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(content))]

    async def app(scope, receive, send):
        if scope["type"] == "lifespan":
            for _ in ("startup", "shutdown"):
                await send({"type": f"{(await receive())['type']}.complete"})
        else:
            while (await receive()).get("more_body"):
                pass
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": content})

    config = hypercorn.Config.from_mapping(bind="127.0.0.1:0", errorlog=None, include_date_header=False)
    done = trio.Event()
    async with trio.open_nursery() as nursery:
        serve = functools.partial(hypercorn.trio.serve, app, config, shutdown_trigger=done.wait)
        [url] = await nursery.start(serve)
        seconds = await through(httpx2, base_url=f"{url}/v1")
        done.set()
    return seconds


async def on_listen(harness):
    async with sdk.listen(harness.llm) as url:
        return await through(httpx2, functools.partial(requests, llm=harness.llm), f"{url}/v1")


def measure():
    [(_, _, [content])] = record(CHAT, ["Hello"])
    body = json.loads(content)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        per_request = {
            BARE: (bare_requests(CHAT), 1.3),
            "respx": (lambda: with_respx(body), None),
            "pytest-httpx": (lambda: with_pytest_httpx(body), None),
            "vcrpy": (lambda: with_vcr(body, folder), None),
            "llmock": (lambda: with_llmock("Hello", requests), 0.5),
        }
        per_chunk = {"llmock": (lambda: with_llmock(LONG, chunks), None)}
        if shutil.which("node") and AIMOCK.exists():
            short, long = (stack.enter_context(aimock(text, folder)) for text in ("Hello", LONG))
            per_request["aimock"] = (on_trio(through, httpx2, requests, short), 0.5)
            per_chunk["aimock"] = (on_trio(through, httpx2, chunks, long), None)
        else:
            print("aimock is left out: it needs Node.js", file=sys.stderr)
        yield from compare("OpenAI Chat: request", our_requests(CHAT), per_request, per=REQUESTS)
        ours = in_harness(lambda h: chunks(CHAT, CHAT.ours(h.llm), h.llm))
        yield from compare("OpenAI Chat: chunk", ours, per_chunk, per=CHUNKS, rounds=5)
    floor = {"a bare Hypercorn app": (on_trio(on_bare_hypercorn, content), 1.3)}
    yield from compare("OpenAI Chat: request, by listen", in_harness(on_listen), floor, per=REQUESTS)
