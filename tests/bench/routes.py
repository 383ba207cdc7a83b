"""One small request, and one stream, through each real SDK; and the bare transport that is their floor."""

import anthropic
import httpx2
import openai
import trio
from google import genai

from trio_llm_harness import run, sdk

HI = [{"role": "user", "content": "hi"}]


async def drain(stream):
    async for _ in stream:
        pass


class Chat:
    name = "OpenAI Chat"
    ours = staticmethod(sdk.openai)

    def on(self, http_client, base_url="http://127.0.0.1:9/v1"):
        return openai.AsyncOpenAI(api_key="x", base_url=base_url, http_client=http_client)

    def send(self, client, messages=HI, **options):
        return client.chat.completions.create(model="gpt-5", messages=messages, **options)

    async def stream(self, client):
        async with await self.send(client, stream=True) as stream:
            await drain(stream)


class Responses(Chat):
    name = "OpenAI Responses"

    def send(self, client, messages=HI, **options):
        return client.responses.create(model="gpt-5", input=messages, **options)


class Anthropic(Chat):
    name = "Anthropic"
    ours = staticmethod(sdk.anthropic)

    def on(self, http_client):
        return anthropic.AsyncAnthropic(api_key="x", base_url="http://127.0.0.1:9", http_client=http_client)

    def send(self, client, messages=HI, **options):
        return client.messages.create(model="claude", max_tokens=100, messages=messages, **options)


class Gemini:
    name = "Gemini"
    RETRY = {"retry_options": {"attempts": 3}}  # noqa: RUF012

    def ours(self, llm):
        return sdk.gemini(llm, **self.RETRY)

    def on(self, http_client):
        options = {"base_url": "http://127.0.0.1:9", "httpx_async_client": http_client, **self.RETRY}
        return genai.Client(api_key="x", http_options=options)

    def send(self, client, messages=HI):
        contents = [{"role": "user", "parts": [{"text": message["content"]}]} for message in messages]
        return client.aio.models.generate_content(model="gemini-2.5-flash", contents=contents)

    async def stream(self, client):
        await drain(await client.aio.models.generate_content_stream(model="gemini-2.5-flash", contents="hi"))


ROUTES = [Chat(), Responses(), Anthropic(), Gemini()]


class Chunks(httpx2.AsyncByteStream):
    def __init__(self, chunks):
        self.chunks = iter(chunks)  # the Chat client iterates again, to drain the body

    async def __aiter__(self):
        for chunk in self.chunks:
            await trio.lowlevel.checkpoint()
            yield chunk


def record(route, script, stream=False):
    """The status, headers and chunks of each response that the harness gives to one call."""
    responses = []

    async def test(harness):
        async def tap(request):
            response = await sdk.transport(harness.llm).handle_async_request(request)
            chunks = [chunk async for chunk in response.stream]
            responses.append((response.status_code, list(response.headers.items()), chunks))
            return httpx2.Response(response.status_code, headers=response.headers, stream=Chunks(chunks))

        harness.llm.push(*script)
        client = route.on(httpx2.AsyncClient(transport=httpx2.MockTransport(tap)))
        await (route.stream(client) if stream else route.send(client))

    run(test)
    return responses


def bare_client(route, responses, stream=False):
    """The SDK on a mock transport that replays `responses` in a circle, with a checkpoint for each chunk."""
    turn = -1

    async def handle(request):
        nonlocal turn
        turn += 1
        status, headers, chunks = responses[turn % len(responses)]
        await trio.lowlevel.checkpoint()
        if stream:
            return httpx2.Response(status, headers=headers, stream=Chunks(chunks))
        return httpx2.Response(status, headers=headers, content=chunks[0])

    return route.on(httpx2.AsyncClient(transport=httpx2.MockTransport(handle)))
