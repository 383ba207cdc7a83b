"""Sound agents of different designs. They are written on anyio, so most run on Trio and on asyncio."""

import json
import random
import time
from contextlib import asynccontextmanager
from time import monotonic

import anyio
import openai
import trio

from trio_llm_harness import Request, errors, sdk

from . import routes


def own_client(base_url="http://127.0.0.1:9/v1", *, sync=False, **options):
    return (openai.OpenAI if sync else openai.AsyncOpenAI)(base_url=base_url, **options)


class Agent:
    attempts = 4
    steps = 8
    deadline = 120

    def __init__(self, route, tool):
        self.route, self.tool, self.history = route, tool, []

    async def send(self, prompt):
        self.history.append(("user", prompt))
        for _ in range(self.steps):
            draft = await self.ask()
            if not draft.calls:
                self.remember(draft.text)
                return draft.text
            await self.act(draft.text, list(draft.calls.values()))
        raise RuntimeError("too many steps")

    def remember(self, text):
        if text:
            self.history.append(("assistant", text))

    async def ask(self):
        for attempt in range(self.attempts):
            try:
                return await self.attempt(self.new_draft())
            except errors.LLMError as error:
                if attempt == self.attempts - 1 or not self.retries(error):
                    raise
                await self.sleep(self.delay(attempt, error))
        raise AssertionError

    def new_draft(self):
        return routes.Draft()

    async def attempt(self, draft):
        with anyio.move_on_after(self.deadline):
            await self.route(self.history, draft)
        self.check_whole(draft)
        return draft

    def check_whole(self, draft):
        if draft.finish is None:
            raise errors.TransportError("the answer never finished")
        if draft.finish == "length":
            raise errors.InvalidOutputError("the answer hit the output limit")

    def retries(self, error):
        return (error.retryable or isinstance(error, errors.InvalidOutputError)) and (
            error.retry_after or 0
        ) < 99

    def delay(self, attempt, error):
        return error.retry_after or 2**attempt

    async def sleep(self, seconds):
        await anyio.sleep(seconds)

    async def act(self, text, calls):
        results = await self.run_all(calls)
        self.history += [("assistant", text, calls), ("results", results)]

    async def run_all(self, calls):
        return [(call, await self.run(call)) for call in calls]

    async def run(self, call):
        return await self.tool(**json.loads(call.input)) if call.name == "lookup" else "no such tool"


class Repairing(Agent):
    """Stores the calls first, runs them side by side, and fills in the results that are missing."""

    async def act(self, text, calls):
        self.history.append(("assistant", text, calls))
        results = [(call, "interrupted") for call in calls]

        async def run(place, call):
            results[place] = (call, await self.run(call))

        try:
            async with anyio.create_task_group() as group:
                for place, call in enumerate(calls):
                    group.start_soon(run, place, call)
        finally:
            self.history.append(("results", results))


class Apologising(Agent):
    """Never retries and never raises."""

    async def send(self, prompt):
        self.draft = routes.Draft()
        try:
            return await super().send(prompt)
        except Exception as error:
            return f"{self.draft.text} [stopped: {error}]"

    async def ask(self):
        self.draft = routes.Draft()
        return await self.attempt(self.draft)


class Patient(Agent):
    """Full jitter under a deadline on `time.monotonic`, with a cap on waits, and slow, shielded clean-up."""

    attempts = 1_000
    steps = 50

    async def send(self, prompt):
        try:
            return f"Assistant (turn {len(self.history)}): {await super().send(prompt)}".upper()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(2)

    async def ask(self):
        self.give_up_at = monotonic() + 200
        return await super().ask()

    def retries(self, error):
        return error.retryable and time.monotonic() < self.give_up_at

    def delay(self, attempt, error):
        return min(error.retry_after or random.uniform(0, 2**attempt), 30)


class Persistent(Patient):
    """Dozens of attempts before its deadline. It sleeps in a thread."""

    def delay(self, attempt, error):
        return error.retry_after or min(2**attempt, 8)

    async def sleep(self, seconds):
        await anyio.to_thread.run_sync(time.sleep, seconds, abandon_on_cancel=True)


class Resuming(Agent):
    """Keeps the text of a broken answer, and asks the model to go on from there."""

    async def attempt(self, draft):
        try:
            await super().attempt(draft)
        except errors.LLMError:
            self.kept += draft.text
            self.remember(draft.text)
            raise
        draft.text = self.kept + draft.text
        return draft

    async def ask(self):
        self.kept = ""
        return await super().ask()


class InJson(Agent):
    """Wraps its answers, and on a failure shows the last good one under a warning."""

    last = ""

    async def send(self, prompt):
        try:
            self.last = await super().send(prompt)
        except errors.LLMError as error:
            return json.dumps({"error": repr(error), "last answer": self.last})
        return json.dumps({"answer": self.last})


def adapter(agent=Agent, route=routes.client, **options):
    @asynccontextmanager
    async def open_agent(llm, tool):
        yield agent(route(llm, **options), tool).send

    return open_agent


@asynccontextmanager
async def with_side_requests(llm, tool):
    """Asks for a title before each turn, and for a summary after an overflow."""
    agent = Agent(routes.client(llm, tools=()), tool)

    async def send(prompt):
        await llm.client.generate(Request(prompt, system="Give this a title."))
        try:
            return await agent.send(prompt)
        except errors.ContextOverflowError:
            summary = await llm.client.generate(Request(str(agent.history)[:99], system="Summarise."))
            agent.history[:] = [("user", summary.text)]
            return await agent.send(prompt)

    yield send


@asynccontextmanager
async def without_tools(llm, tool):
    history = []

    async def send(prompt):
        with anyio.fail_after(60):
            response = await llm.client.generate(Request([*history, prompt]))
        history.extend([prompt, {"role": "assistant", "content": response.text}])
        return response.text

    yield send


def actor(agent_class=Agent):
    """Turns run in a task of the agent's own, which polls for work."""

    @asynccontextmanager
    async def open_agent(llm, tool):
        agent, work = agent_class(routes.client(llm), tool), []

        async def serve():
            while True:
                await trio.sleep(0 if work else 5)
                if work:
                    await run(*work.pop())

        async def run(prompt, scope, results, done):
            with scope:
                try:
                    results.append(await agent.send(prompt))
                except Exception as error:
                    results.append(f"error: {error}")
            done.set()

        async def send(prompt):
            scope, results, done = trio.CancelScope(), [], trio.Event()
            nursery.start_soon(run, prompt, scope, results, done)
            try:
                await done.wait()
            finally:
                scope.cancel()
                with trio.CancelScope(shield=True):
                    await done.wait()
            return results[0]

        async with trio.open_nursery() as nursery:
            nursery.start_soon(serve)
            yield send
            nursery.cancel_scope.cancel()

    return open_agent


@asynccontextmanager
async def in_threads(llm, tool):
    """A sync client that the agent builds itself, with the SDK's own retries."""

    def blocking(history, draft):
        with routes.classified():
            [choice] = vendor.chat.completions.create(**routes.chat_request(history)).choices
        routes.fold_chat(choice, choice.message, draft)

    async def route(history, draft):
        await anyio.to_thread.run_sync(blocking, list(history), draft)

    with sdk.intercept(llm), own_client(sync=True, timeout=20) as vendor:
        yield Apologising(route, tool).send


@asynccontextmanager
async def self_built(llm, tool):
    with sdk.intercept(llm):
        async with own_client(max_retries=0) as vendor:
            yield Agent(routes.chat(llm, vendor=vendor), tool).send


@asynccontextmanager
async def streaming_in_threads(llm, tool):
    """Its thread is abandoned on a cancel, and ends at its client's timeout."""

    def blocking(history, draft):
        with (
            routes.classified(),
            vendor.chat.completions.create(**routes.chat_request(history), stream=True) as chunks,
        ):
            for chunk in chunks:
                routes.fold_chat(chunk.choices[0], chunk.choices[0].delta, draft)

    async def route(history, draft):
        await anyio.to_thread.run_sync(blocking, list(history), draft, abandon_on_cancel=True)

    with sdk.intercept(llm), own_client(sync=True, max_retries=0) as vendor:
        yield Agent(route, tool).send


@asynccontextmanager
async def with_fallback(llm, tool):
    """Goes to a second model at once, and makes a title in the background."""
    models = [routes.client(llm), routes.client(llm, model="spare")]

    async def route(history, draft):
        try:
            await models[0](history, draft)
        except errors.LLMError:
            vars(draft).update(vars(routes.Draft()))
            await models[1](history, draft)

    async def send(prompt):
        group.start_soon(llm.client.generate, Request(f"A title for: {prompt}", tools=["lookup"]))
        return await agent.send(prompt)

    agent = Agent(route, tool)
    async with anyio.create_task_group() as group:
        yield send


@asynccontextmanager
async def over_loopback(llm, tool):
    async with sdk.listen(llm) as url, own_client(url, api_key="-", max_retries=0) as vendor:
        yield Agent(routes.chat(llm, vendor=vendor), tool).send


ON_EITHER_LOOP = {
    "plain": adapter(),
    "repairing": adapter(Repairing),
    "apologising": adapter(Apologising),
    "patient": adapter(Patient),
    "persistent": adapter(Persistent, stream=False),
    "resuming": adapter(Resuming),
    "side requests": with_side_requests,
    "no tools": without_tools,
    "fallback": with_fallback,
    "self-built": self_built,
    "streaming in threads": streaming_in_threads,
    "chat": adapter(Repairing, routes.chat),
}
ON_TRIO = {
    **ON_EITHER_LOOP,
    "whole replies": adapter(stream=False),
    "actor": actor(),
    "in JSON": adapter(InJson),
    "whole chat, retried by the SDK": adapter(Apologising, routes.chat, stream=False, max_retries=2),
    "responses": adapter(route=routes.responses),
    "anthropic": adapter(Repairing, routes.messages),
    "gemini": adapter(route=routes.gemini),
    "threads": in_threads,
    "loopback": over_loopback,
}
