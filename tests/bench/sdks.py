"""Each wire through its real SDK, beside the same bytes from a bare mock transport."""

import httpx2
import trio.testing

from trio_llm_harness import errors, reply, run, sdk

from .routes import HI, ROUTES, Chat, bare_client, record
from .timing import compare, in_harness, on_trio, timed, timed_call

REQUESTS = 200
CHUNKS = 2_000
BARE = "a bare mock transport"


async def requests(route, client, llm=None, count=REQUESTS, history=lambda number: HI):
    """Seconds for `count` requests, after one that warms the client up."""

    async def send(numbers):
        for number in numbers:
            if llm:
                llm.push("Hello")
            await route.send(client, history(number))

    await send([-1])
    return await timed(send(range(count)))


def our_requests(route, **options):
    return in_harness(lambda h: requests(route, route.ours(h.llm), h.llm, **options))


def bare_requests(route, **options):
    responses = record(route, ["Hello"])
    return on_trio(lambda: requests(route, bare_client(route, responses), **options))


async def chunks(route, client, llm=None):
    async def stream():
        if llm:
            llm.push(reply.text(*["word "] * CHUNKS))
        await route.stream(client)

    return await timed(stream())


def long_history(size):
    """No request repeats a message of another, so nothing is saved by remembering them."""
    return lambda number: [{"role": "user", "content": f"message {i} of {number}"} for i in range(size)]


def rate_limited(route):
    script = [errors.RateLimitError(), errors.RateLimitError(), "Hello"]

    async def test(harness):
        harness.llm.push(*script)
        await route.send(route.ours(harness.llm))
        return harness.now

    def bare():
        clock = trio.testing.MockClock(autojump_threshold=0)
        trio.run(lambda: route.send(bare_client(route, responses)), clock=clock)

    responses = record(route, script)
    # What the SDK sleeps on the virtual clock is what it would sleep on a real one.
    waits = run(test)
    return compare(
        f"{route.name}: a whole test with two 429s",
        lambda: sum(timed_call(run, test) for _ in range(20)),
        {
            "its back-off in real time": (lambda: waits * 20, 1 / 500),
            BARE: (lambda: sum(timed_call(bare) for _ in range(20)), None),
        },
        per=20,
        unit="ms",
    )


def wire(route):
    floor = {BARE: (bare_requests(route), 1.3)}
    yield from compare(f"{route.name}: request", our_requests(route), floor, per=REQUESTS)

    responses = record(route, [reply.text(*["word "] * CHUNKS)], stream=True)
    floor = {BARE: (on_trio(lambda: chunks(route, bare_client(route, responses, stream=True))), 1.2)}
    ours = in_harness(lambda h: chunks(route, route.ours(h.llm), h.llm))
    yield from compare(f"{route.name}: chunk", ours, floor, per=CHUNKS)

    small, large = ({"count": 3, "history": long_history(size)} for size in (100, 1_000))
    others = {"100 messages": (our_requests(route, **small), 10), BARE: (bare_requests(route, **large), None)}
    name = f"{route.name}: request of 1,000 messages"
    yield from compare(name, our_requests(route, **large), others, per=3, unit="ms", rounds=5)
    yield from rate_limited(route)


async def intercepted(harness):
    with sdk.intercept(harness.llm):
        return await requests(Chat(), Chat().on(httpx2.AsyncClient(verify=False)), harness.llm)


async def on_asyncio(harness):
    return await harness.start_asyncio(requests, Chat(), sdk.openai(harness.llm), harness.llm).result()


async def on_loopback(harness):
    async with sdk.listen(harness.llm) as url, httpx2.AsyncClient(verify=False) as http:
        return await requests(Chat(), Chat().on(http, f"{url}/v1"), harness.llm)


def measure():
    for route in ROUTES:
        yield from wire(route)
    floor = {BARE: (bare_requests(Chat()), None)}
    for name, way in {"intercept": intercepted, "an asyncio job": on_asyncio, "listen": on_loopback}.items():
        yield from compare(f"OpenAI Chat: request, by {name}", in_harness(way), floor, per=REQUESTS)
