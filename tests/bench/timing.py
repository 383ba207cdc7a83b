"""Timing contenders side by side. A contender is a function that does its work and returns the seconds."""

import functools
import gc
import math
from time import perf_counter

import trio

from trio_llm_harness import run

ROUNDS = 9
UNITS = {"µs": 1e6, "ms": 1e3, "s": 1}


def best(contenders, rounds=ROUNDS):
    """The least time of each, over rounds that take turns, after one that warms up."""
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            gc.collect()
            gc.freeze()  # or every contender pays for walking the SDKs' objects
            times[name].append(contender())
            gc.unfreeze()
    return {name: min(seconds[1:]) for name, seconds in times.items()}


def row(name, ours, other_name, other, unit, target=None):
    """`target` is the most that ours may cost, as a share of the other."""
    return {
        "name": name,
        "ours": ours,
        "other": other,
        "other_name": other_name,
        "unit": unit,
        "ratio": ours / other,
        "target": target,
    }


def compare(name, ours, others, *, per=1, unit="µs", rounds=ROUNDS):
    """One row for each of `others`, which maps a name to a contender and a target."""
    times = best({None: ours, **{other: contender for other, (contender, _) in others.items()}}, rounds)
    scale = UNITS[unit] / per
    return [
        row(name, times[None] * scale, other, times[other] * scale, unit, target)
        for other, (_, target) in others.items()
    ]


async def timed(pending):
    start = perf_counter()
    await pending
    return perf_counter() - start


def timed_call(function, *args):
    start = perf_counter()
    function(*args)
    return perf_counter() - start


def in_harness(measure, *args):
    """A contender from `await measure(harness, *args)`."""

    async def test(harness):
        harness.limits.requests = harness.limits.idle_steps = math.inf
        return await measure(harness, *args)

    return functools.partial(run, test)


def on_trio(measure, *args):
    """A contender from `await measure(*args)`, with no harness and a real clock."""
    return functools.partial(trio.run, measure, *args)
