"""What the reproductions use in place of the harness: literal responses on httpx2's mock transport."""

import asyncio
import itertools
import json
import selectors

import httpx2

URL = "http://127.0.0.1:9/v1"
PING_SECONDS = 60


class Provider:
    """Gives each answer in turn, and the last for good. An answer is a function of the request's number."""

    def __init__(self, *answers):
        self.requests = []
        self._answers = itertools.chain(answers, itertools.repeat(answers[-1]))
        self.http = httpx2.AsyncClient(transport=httpx2.MockTransport(self._handle), timeout=600)

    async def _handle(self, request):
        self.requests.append(request)
        await asyncio.sleep(1)
        return await next(self._answers)(len(self.requests))

    @property
    def last_messages(self):
        return json.loads(self.requests[-1].content)["messages"]


def whole(body):
    async def answer(number):
        text = json.dumps(body).replace("NUMBER", str(number))
        return httpx2.Response(200, text=text, headers={"content-type": "application/json"})

    return answer


def streamed(*events, then_pings=False):
    async def chunks(number):
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            yield f"{name}data: {json.dumps(event)}\n\n".replace("NUMBER", str(number)).encode()
        while then_pings:
            await asyncio.sleep(PING_SECONDS)
            yield b": ping\n\n"

    async def answer(number):
        return httpx2.Response(200, content=chunks(number), headers={"content-type": "text/event-stream"})

    return answer


async def silence(number):
    await asyncio.Event().wait()


def chat(stream, *, text=None, arguments=None, finish=None, then_pings=False):
    """A Chat Completions answer. With no `finish`, its stream just ends."""
    message = {"role": "assistant", "content": text}
    if arguments is not None:
        function = {"name": "lookup", "arguments": arguments}
        message["tool_calls"] = [{"index": 0, "id": "call_NUMBER", "type": "function", "function": function}]
    head = {"id": "c_NUMBER", "created": 1, "model": "gpt-test"}
    choice = {"index": 0, "finish_reason": finish, "delta" if stream else "message": message}
    if stream:
        return streamed(
            {**head, "object": "chat.completion.chunk", "choices": [choice]}, then_pings=then_pings
        )
    return whole({**head, "object": "chat.completion", "choices": [choice]})


def message(stream, *, text=None, arguments=None, finish=None, then_pings=False):
    """An Anthropic answer. With no `finish`, its stream just ends."""
    usage = {"input_tokens": 1, "output_tokens": 1}
    head = {
        "id": "msg_NUMBER",
        "type": "message",
        "role": "assistant",
        "model": "claude-test",
        "usage": usage,
    }
    call = {"type": "tool_use", "id": "toolu_NUMBER", "name": "lookup", "input": {}}
    if not stream:
        given = json.loads(arguments) if finish == "tool_use" else {}
        return whole({**head, "content": [{**call, "input": given}], "stop_reason": finish})
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    if arguments is not None:
        block, delta = call, {"type": "input_json_delta", "partial_json": arguments}
    start = [
        {"type": "message_start", "message": {**head, "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
    ]
    end = [
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": finish}, "usage": usage},
        {"type": "message_stop"},
    ]
    return streamed(*start, *(end if finish else ()), then_pings=then_pings)


class _Selector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout or 0
        return super().select(0)


class _Loop(asyncio.SelectorEventLoop):
    """Skips the time that it would sleep, and so runs what is meant for a thread at once."""

    def __init__(self):
        self.clock = _Selector()
        super().__init__(self.clock)

    def time(self):
        return self.clock.now

    def run_in_executor(self, executor, function, *args):
        async def call():
            return function(*args)

        return self.create_task(call())


def run(work, seconds=7_200):
    """`await work`, or `TimeoutError` if it takes that many simulated seconds."""
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(asyncio.wait_for(work, seconds))
