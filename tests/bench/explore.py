"""The explorer beside detangle, on the same known bugs, and what an explored run costs."""

import asyncio
import functools
import gc
import tracemalloc
from contextlib import suppress
from statistics import median

import detangle
import trio

from trio_llm_harness import Counterexample, explore

from ..explore.bugs import BUGS
from ..explore.runtimes import OnTrio
from .timing import compare, row, timed_call

SEEDS = 31
MOST_RUNS = 400
"""A bug that is not found by then counts as this many runs."""
TARGET_RUNS = {"lost_update_3_behind": 3, "lost_update_12_behind": 10}


class OnAsyncio:
    Lock, Event, Semaphore, Condition = asyncio.Lock, asyncio.Event, asyncio.Semaphore, asyncio.Condition
    Cancelled = asyncio.CancelledError

    async def pause(self, checkpoints=1):
        for _ in range(checkpoints):
            await asyncio.sleep(0)

    async def together(self, *functions):
        await asyncio.gather(*(function() for function in functions))

    async def interrupted(self, function):
        with suppress(TimeoutError):
            await detangle.maybe_timeout(function())


def our_runs(program, seed):
    try:
        explore(lambda harness: program(OnTrio(harness), False), schedules=MOST_RUNS, seed=seed)
    except Counterexample as found:
        return min(found.runs, MOST_RUNS)
    return MOST_RUNS


def their_runs(program, seed):
    async def main():
        await program(OnAsyncio(), False)

    try:
        detangle.explore(main, runs=MOST_RUNS, seed=seed, shrink=False, database=False)
    except detangle.BugFound as found:
        return found.report.runs
    return MOST_RUNS


def runs_to_find():
    rows = []
    for name, program in BUGS.items():
        ours, theirs = (
            median(find(program, seed) for seed in range(SEEDS)) for find in (our_runs, their_runs)
        )
        target = TARGET_RUNS[name] / theirs if name in TARGET_RUNS else None
        rows.append(row(f"Find: {name.replace('_', ' ')} (median)", ours, "detangle", theirs, "runs", target))
    ours, theirs = (sum(result[side] for result in rows) for side in ("ours", "other"))
    return [*rows, row(f"Find all {len(rows)} bugs (sum of medians)", ours, "detangle", theirs, "runs", 0.5)]


async def busy(on, tasks, checkpoints):
    await on.together(*[functools.partial(on.pause, checkpoints)] * tasks)


def cost(name, program, runs):
    def plain():
        for _ in range(runs):
            trio.run(program, OnTrio(None))

    def explored():
        explore(lambda harness: program(OnTrio(harness)), schedules=runs - 1)

    others = {"trio.run": (functools.partial(timed_call, plain), 2)}
    return compare(f"A sampled run: {name}", functools.partial(timed_call, explored), others, per=runs)


def memory_held(runs):
    """The KiB that are in use during the last of so many runs."""
    left = runs

    async def test(harness):
        nonlocal left, held
        await BUGS["lost_update_3_behind"](OnTrio(harness), True)
        left -= 1
        if not left:
            gc.collect()
            held = tracemalloc.get_traced_memory()[0] / 1024

    held = 0
    tracemalloc.start()
    try:
        explore(test, schedules=runs - 1)
    finally:
        tracemalloc.stop()
    return held


def measure():
    return [
        *runs_to_find(),
        *cost("the lost update, fixed", lambda on: BUGS["lost_update_3_behind"](on, True), 200),
        *cost("2 tasks of 100 checkpoints", lambda on: busy(on, 2, 100), 50),
        *cost("50 tasks of 20 checkpoints", lambda on: busy(on, 50, 20), 23),
        row("Memory held after 5,000 runs", memory_held(5_000), "after 500", memory_held(500), "KiB", 1.1),
    ]
