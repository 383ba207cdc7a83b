import ast
import asyncio
import os
import random
import subprocess
import sys
import zlib

import pytest
import trio

from trio_llm_harness import BadToken, Counterexample, errors, explore, reply


async def stored(harness):
    """Stored tokens point into this, so its lines must not change. It fails with all that its run did."""
    log = [harness.choose("small", "large")]

    async def read():
        try:
            await harness.llm.client.generate("hi")
        except errors.LLMError as error:
            log.append(type(error).__name__)

    async def count(name):
        for number in range(2):
            await trio.lowlevel.checkpoint()
            log.append(f"{name}{number}")

    harness.llm.push(reply.text("a", "b").break_anywhere())
    await read()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(count, "a")
        nursery.start_soon(count, "b")
    await harness.start(count, "c").interrupt_anywhere()
    raise RuntimeError(" ".join(log))


VERSION_1 = {
    "v1-0-c0.2-b0.7-i0.0-d16c9c3b": "small b0 a0 a1 b1 c0 c1",
    "v1-n7-c1.2-b1.7-i0.0-9825555b": "large TransportError a0 b0 b1 a1 c0 c1",
    "v1-0-c1.2-b4.7-i2.781-o-86f5630b": "large InvalidOutputError a0 a1 b0 b1",
    "v1-0-c0.2-b5.7-i3.781-o-t1.2.2-946ff351": "small TransportError a0 b0 b1 a1 c0",
    "v1-0-c0.2-b0.7-i0.0-o-t0.2.2-t2.2.1-2bdb465e": "small b0 a0 a1 b1 c0 c1",
}


def sealed(body):
    return f"{body}-{zlib.crc32(body.encode()):08x}"


@pytest.mark.parametrize("token", VERSION_1)
def test_version_1_tokens_open_in_every_release(token):
    with pytest.raises(Counterexample) as caught:
        explore(stored, replay=f" {token}\n")
    assert str(caught.value.__cause__) == VERSION_1[token]


async def stored_on_asyncio(harness):
    harness.llm.always("ok")
    log = []

    async def ask(name):
        await asyncio.sleep(0)
        log.append(f"{name}0")
        await harness.llm.client.generate("hi")
        log.append(f"{name}1")

    for job in [harness.start_asyncio(ask, name) for name in "abc"]:
        await job.result()
    raise RuntimeError(" ".join(log))


ON_ASYNCIO = {
    "v1-0-o-t1.7.8-t8.1.7-8d3ba4f6": "a0 b0 c0 c1 b1 a1",
    "v1-0-o-t1.6.7-b44e630a": "a0 b0 c0 b1 a1 c1",
    "v1-0-o-t1.4.6-t1.8.8-e1f849a8": "a0 b0 c0 a1 c1 b1",
    "v2-0-a-dbf43dcb": "a0 a1 b0 b1 c0 c1",
    "v2-0-a-t0.1.3-e91858e4": "c0 c1 a0 a1 b0 b1",
    "v2-0-a-t1.2.2-t2.2.3-fb6c8f47": "a0 b0 c0 c1 a1 b1",
}


@pytest.mark.parametrize("token", ON_ASYNCIO)
def test_tokens_of_asyncio_orders_open_in_every_release(token):
    with pytest.raises(Counterexample) as caught:
        explore(stored_on_asyncio, replay=token)
    assert (str(caught.value.__cause__), caught.value.token) == (ON_ASYNCIO[token], token)


def test_any_slip_in_copying_is_called_damage():
    token, rng = max(VERSION_1, key=len), random.Random(0)
    slips = [token[:cut] for cut in range(len(token))] + ["é", "v1-" + "9" * 100_000]
    for index in range(2, len(token)):
        slips.append(token[:index] + rng.choice("0123456789".replace(token[index], "")) + token[index + 1 :])
    for slip in slips:
        with pytest.raises(BadToken, match=r"damaged|format version"):
            explore(stored, replay=slip)


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(BadToken, match=r"format version 3.*Upgrade"):
        explore(stored, replay="v3-anything-at-all")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("v1-0-c1.3", "choice 1 .* with 2 options"),
        ("v1-0-b1.2", "choice 1 .*break_anywhere"),
        ("v1-0-c0.2-b0.7-i9.1", "choice 3 .* with 3 checkpoints"),
        ("v1-0-c0.2-b0.7-i2.1", "choice 3 .* with checkpoint 2 at"),
        ("v1-0-c0.2-b0.7-i0.0-c1.2", "the run ended before it"),
        ("v1-0-c0.2-b0.7-o-t1.50.2", "task switches"),
    ],
)
def test_a_token_that_no_longer_fits_says_so(body, reason):
    with pytest.raises(BadToken, match=f"outdated.*{reason}"):
        explore(stored, replay=sealed(body))


def test_a_replay_is_one_run_and_passes_once_the_bug_is_fixed():
    runs = []

    async def test(harness, limit):
        runs.append(harness.choose(1, 2, 3))
        assert runs[-1] < limit

    with pytest.raises(Counterexample) as caught:
        explore(lambda harness: test(harness, 3), seed=-(10**30))
    runs.clear()
    result = explore(lambda harness: test(harness, 4), replay=caught.value.token)
    assert (runs, result.runs, result.exhausted) == ([3], 1, False)


REPLAYS = """
import sys
from trio_llm_harness import Counterexample, explore
from tests.explore.test_tokens import crowd
seen = []
for _ in range(50):
    try:
        explore(crowd, replay=sys.argv[1])
    except Counterexample as error:
        seen.append(error.__cause__.args[0])
print(seen)
"""


async def crowd(harness):
    harness.llm.always(reply.text("a", "b"))
    log = []

    async def ask(number):
        for _ in range(3 * number):
            await trio.sleep(0)
        await harness.llm.client.generate("hi")
        log.append(number)

    async with trio.open_nursery() as nursery:
        for number in range(4):
            nursery.start_soon(ask, number)
    if log[0] > log[1] > log[2]:
        raise ValueError(log)


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_a_token_replays_every_time_in_a_new_process(hash_seed, pytestconfig):
    with pytest.raises(Counterexample) as caught:
        explore(crowd, schedules=500)
    output = subprocess.check_output(
        [sys.executable, "-c", REPLAYS, caught.value.token],
        cwd=pytestconfig.rootpath,
        env={**os.environ, "PYTHONHASHSEED": hash_seed},
        text=True,
    )
    assert ast.literal_eval(output) == [caught.value.__cause__.args[0]] * 50
