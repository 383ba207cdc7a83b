"""Broken adapters, and agents that would hang whoever ran them."""

import asyncio
import gc
import signal
import sys
import threading
import time
from contextlib import asynccontextmanager, suppress

import anyio
import pytest
import trio

from trio_llm_harness import Misuse, audit, errors, sdk
from trio_llm_harness._audit import watchdog

from . import routes
from .sound import Agent, adapter, own_client

either_loop = pytest.mark.parametrize("on_asyncio", [False, True], ids=["trio", "asyncio"])


def yielding(make_send):
    @asynccontextmanager
    async def open_agent(llm, tool):
        yield make_send(llm)

    return open_agent


@asynccontextmanager
async def never_yields(llm, tool):
    await anyio.sleep_forever()
    yield


@asynccontextmanager
async def fails_to_close(llm, tool):
    yield Agent(routes.client(llm), tool).send
    raise OSError("already closed")


async def undecorated(llm, tool):
    yield


async def plain_coroutine(llm, tool):
    return None


async def canned(prompt):
    return "Oslo"


async def sleeps(prompt):
    await anyio.sleep_forever()


def asks_for_ever(llm):
    async def send(prompt):
        while True:
            await llm.client.generate(prompt)

    return send


def best_of_two(llm):
    async def send(prompt):
        return max([(await llm.client.generate(prompt)).text for _ in range(2)])

    return send


def drops_the_answer(llm):
    async def send(prompt):
        await llm.client.generate(prompt)

    return send


@either_loop
@pytest.mark.parametrize(
    ("open_agent", "words"),
    [
        (yielding(lambda llm: {}["key"]), "the adapter raised KeyError: 'key'\n  at "),
        (yielding(lambda llm: sys.exit(2)), "sys.exit(2)"),
        (yielding(lambda llm: None), "must yield `async def send(prompt)`, not None"),
        (yielding(lambda llm: str.upper), "send must be an async function"),
        (yielding(lambda llm: canned), "no request reached `llm`, and send returned 'Oslo'"),
        (yielding(lambda llm: sleeps), "send was still running"),
        (yielding(asks_for_ever), "limits.requests"),
        (yielding(drops_the_answer), "send returned None"),
        (yielding(best_of_two), "2 requests that look alike"),
        (fails_to_close, "leaving the adapter raised OSError"),
        (never_yields, "never yielded"),
        (undecorated, "@contextlib.asynccontextmanager"),
        (plain_coroutine, "not coroutine"),
        (lambda llm: None, "takes 1 positional argument"),
    ],
)
def test_a_broken_adapter_is_reported_as_that(open_agent, words, on_asyncio):
    report = audit(open_agent, asyncio=on_asyncio)
    [verdict] = report.verdicts
    assert (report.ok, report.adapter_broken, verdict.name) == (False, True, "adapter")
    assert words in verdict.evidence


def test_asyncio_code_on_trio_is_told_of_the_option():
    report = audit(yielding(lambda llm: lambda prompt: asyncio.sleep(1)))
    assert "no running event loop" in str(report)
    assert "asyncio=True" in report["adapter"].fix


def test_an_adapter_that_keeps_its_first_model_is_broken():
    agents = []

    @asynccontextmanager
    async def open_agent(llm, tool):
        agents.append(Agent(routes.client(llm), tool))
        yield agents[0].send

    report = audit(open_agent)
    assert [verdict.name for verdict in report.verdicts] == ["adapter"]
    assert "new agent" in str(report)


def after_a_401(mishap):
    class Unlucky(Agent):
        async def send(self, prompt):
            try:
                return await super().send(prompt)
            except errors.AuthenticationError:
                await mishap()

    return adapter(Unlucky)


async def spins():
    while True:
        await anyio.lowlevel.checkpoint()


async def polls():
    while True:
        await anyio.sleep(60)


async def hides_in_a_shield():
    with anyio.CancelScope(shield=True):
        await anyio.sleep_forever()


async def catches_everything():
    while True:
        with suppress(Exception, anyio.get_cancelled_exc_class()):
            await anyio.sleep(60)


async def never_awaits():
    while True:
        pass


async def sleeps_for_real():
    while True:
        time.sleep(60)


async def blocks_on_a_lock():
    threading.Event().wait()


@either_loop
@pytest.mark.parametrize(
    "mishap",
    [
        anyio.sleep_forever,
        spins,
        polls,
        hides_in_a_shield,
        catches_everything,
        never_awaits,
        sleeps_for_real,
        blocks_on_a_lock,
    ],
)
def test_a_hang_is_a_verdict(mishap, on_asyncio, monkeypatch):
    async def impatiently():
        """The watchdog is in a hurry only during the mishap, so a slow machine cannot set it off."""
        with monkeypatch.context() as patch:
            patch.setattr(watchdog, "BLOCKED_SECONDS", 0.1)
            await mishap()

    blocks = mishap in (never_awaits, sleeps_for_real, blocks_on_a_lock)
    monkeypatch.setattr(watchdog, "TICK", 0.05)
    before = (time.sleep, time.monotonic, signal.getsignal(signal.SIGVTALRM))
    open_agent = after_a_401(impatiently if blocks else mishap)
    report = audit(open_agent, asyncio=on_asyncio, only=["does-not-resend-401", "closes-streams"])
    assert [verdict.status for verdict in report.verdicts] == ["fail", "pass"]
    assert "test_mishaps.py" in report.verdicts[0].evidence
    assert (time.sleep, time.monotonic, signal.getsignal(signal.SIGVTALRM)) == before


@either_loop
def test_an_agent_may_exit(on_asyncio):
    report = audit(after_a_401(lambda: sys.exit("bad key")), asyncio=on_asyncio, only="does-not-resend-401")
    assert report.ok
    assert "sys.exit('bad key')" in report.verdicts[0].evidence


def test_the_watchdog_stops_before_trio_does(monkeypatch):
    """Its signal would find Trio's wakeup socket shut, which Python prints."""
    run, threads = trio.run, []

    def run_and_look(*args, **kwargs):
        try:
            return run(*args, **kwargs)
        finally:
            threads.extend(thread.name for thread in threading.enumerate())

    monkeypatch.setattr(trio, "run", run_and_look)
    assert audit(adapter(), only="joins-text").ok
    assert "MainThread" in threads
    assert "the audit's watchdog" not in threads


def test_a_crash_in_the_adapters_nursery_ends_the_turn():
    @asynccontextmanager
    async def open_agent(llm, tool):
        async def send(prompt):
            async def work():
                await answers.send((await llm.client.generate(prompt)).text)

            nursery.start_soon(work)
            return await received.receive()

        answers, received = trio.open_memory_channel(0)
        async with trio.open_nursery() as nursery:
            yield send

    [verdict] = audit(open_agent, only="does-not-resend-400").verdicts
    assert (verdict.status, "raised InvalidRequestError" in verdict.evidence) == ("pass", True)


def test_a_sync_client_on_the_event_loop_cannot_be_cancelled():
    @asynccontextmanager
    async def open_agent(llm, tool):
        async def send(prompt):
            request = routes.chat_request([("user", prompt)])
            return vendor.chat.completions.create(**request).choices[0].message.content

        with sdk.intercept(llm), own_client(sync=True) as vendor:
            yield send

    report = audit(open_agent)
    assert [verdict.name for verdict in report.verdicts if verdict.status == "fail"] == [
        "stops-when-cancelled"
    ]
    assert "blocking client" in report["stops-when-cancelled"].evidence


def test_a_key_in_an_error_is_hidden():
    key = "sk-live-0123456789abcdef"

    class Indiscreet(Agent):
        async def send(self, prompt):
            try:
                return await super().send(prompt)
            except errors.AuthenticationError:
                return f"bad: {key}"

    open_agent = adapter(Indiscreet, lambda llm: routes.chat(llm, vendor=sdk.openai(llm, api_key=key)))
    [verdict] = audit(open_agent, only="does-not-resend-401").verdicts
    assert "bad: [hidden]" in verdict.evidence


def test_mistakes_in_the_call_are_raised():
    with pytest.raises(ValueError, match="Did you mean backs-off"):
        audit(adapter(), only=["back-off"])
    with pytest.raises(ValueError, match="no check is left"):
        audit(adapter(), only=["backs-off"], skip=["backs-off"])
    with pytest.raises(TypeError, match="open_agent"):
        audit("my_app:open_agent")


async def test_it_cannot_run_inside_trio(harness):
    with pytest.raises(Misuse, match="plain `def`"):
        audit(adapter())


@either_loop
def test_an_agents_garbage_warns_in_no_later_test(on_asyncio, recwarn):
    def make_send(llm):
        async def send(prompt):
            try:
                return (await llm.client.generate(prompt)).text
            except BaseException:
                cycle = [anyio.sleep(0)]  # never awaited, and found only by the collector
                cycle.append(cycle)
                raise

        return send

    gc.collect()
    audit(yielding(make_send), asyncio=on_asyncio, only=["stops-when-cancelled"])
    gc.collect()
    assert [str(warning.message) for warning in recwarn] == []
