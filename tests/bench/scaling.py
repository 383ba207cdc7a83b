"""Time and memory at a large size, beside a tenth of that size. Linear growth gives a ratio of 10."""

import gc
import tracemalloc

import trio.testing

from trio_llm_harness import Message, Request, sdk

from .model import our_stream, ours
from .routes import Chat
from .timing import compare, in_harness, on_trio, row, timed

LINEAR = 12  # 10, and room for caches and noise


async def many_requests(harness, count):
    await ours(harness.llm, count, "hi")


async def one_gate(harness, count):
    harness.llm.always("Hello")
    with harness.llm.gate() as gate:
        jobs = [harness.start(harness.llm.client.generate, "hi") for _ in range(count)]
        await gate.started(count=count)
    for job in jobs:
        await job.result()


async def bare_tasks(count):
    """The floor of `one_gate`: as many Trio tasks, each in a cancel scope, waiting on one event."""
    released = trio.Event()

    async def waits():
        with trio.CancelScope():
            await released.wait()

    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(waits)
        await trio.testing.wait_all_tasks_blocked()
        released.set()


async def matchers(harness, count):
    prompts = [str(number) for number in range(count)]
    for prompt in prompts:
        harness.llm.push(prompt, when=lambda request, prompt=prompt: request.user_texts == [prompt])
    for prompt in prompts:
        assert (await harness.llm.client.generate(prompt)).text == prompt


async def long_stream(harness, count):
    await our_stream(harness.llm, count)


async def conversation(harness, count):
    harness.llm.always("Hello")
    history = []
    for number in range(count):
        history.append(Message("user", f"message {number}"))
        history.append((await harness.llm.client.generate(Request(history))).message)


async def http_conversation(harness, count):
    """The body is posted as it is: the SDK's own handling of a long history would be nearly all the time."""
    harness.llm.always("Hello")
    client, history = sdk.openai(harness.llm), []
    for number in range(count):
        history.append({"role": "user", "content": f"message {number}"})
        await Chat().send(client, [], extra_body={"messages": history})
        history.append({"role": "assistant", "content": "Hello"})


# A conversation sends its whole history every turn, so its input, and so its time, grows a hundredfold.
CASES = {
    "100,000 requests": (many_requests, 100_000, LINEAR),
    "10,000 held at one gate": (one_gate, 10_000, LINEAR),
    "10,000 pushed replies with matchers": (matchers, 10_000, LINEAR),
    "a stream of 1,000,000 deltas": (long_stream, 1_000_000, LINEAR),
    "a conversation of 2,000 turns": (conversation, 2_000, 100),
    "a conversation of 2,000 turns, over HTTP": (http_conversation, 2_000, 100),
}


async def megabytes(harness, work, count):
    """What the harness holds once the work is done."""
    tracemalloc.start()
    await work(harness, count)
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held / 1e6


def measure():
    large, small = (on_trio(lambda n=n: timed(bare_tasks(n))) for n in (10_000, 1_000))
    yield from compare("the floor: 10,000 bare tasks", large, {"a tenth of it": (small, None)}, unit="ms")
    for name, (work, count, target) in CASES.items():
        large, small = (in_harness(lambda h, n=n, w=work: timed(w(h, n))) for n in (count, count // 10))
        yield from compare(name, large, {"a tenth of it": (small, target)}, unit="ms", rounds=2)
        large, small = (in_harness(megabytes, work, n)() for n in (count, count // 10))
        yield row(f"{name}: memory", large, "a tenth of it", small, "MB", LINEAR)
