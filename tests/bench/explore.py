"""The explorer beside detangle, on the same known bugs, and what an explored run costs."""

import functools
import gc
import tracemalloc
from contextlib import suppress
from statistics import median

import detangle
import trio

from trio_llm_harness import Counterexample, explore

from ..explore.bugs import BUGS, RACES
from ..explore.runtimes import OnAsyncio, OnTrio, in_asyncio
from .timing import compare, row, timed_call

SEEDS = 31
MOST_RUNS = 400
"""A bug that is not found by then counts as this many runs."""
TARGET_RUNS = {"lost_update_3_behind": 3, "lost_update_12_behind": 10}


class OnDetangle(OnAsyncio):
    async def interrupted(self, function):
        with suppress(TimeoutError):
            await detangle.maybe_timeout(function())


def our_runs(program, seed):
    return runs_until_it_fails(lambda harness: program(OnTrio(harness), False), seed)


def our_runs_on_asyncio(program, seed):
    return runs_until_it_fails(in_asyncio(program, False), seed)


def runs_until_it_fails(test, seed):
    try:
        explore(test, schedules=MOST_RUNS, seed=seed)
    except Counterexample as found:
        return min(found.runs, MOST_RUNS)
    return MOST_RUNS


def their_runs(program, seed):
    async def main():
        await program(OnDetangle(), False)

    try:
        detangle.explore(main, runs=MOST_RUNS, seed=seed, shrink=False, database=False)
    except detangle.BugFound as found:
        return found.report.runs
    return MOST_RUNS


def median_runs(find, names):
    return {name: median(find(BUGS[name], seed) for seed in range(SEEDS)) for name in names}


def runs_to_find():
    ours, theirs = median_runs(our_runs, BUGS), median_runs(their_runs, BUGS)
    for name in BUGS:
        target = TARGET_RUNS[name] / theirs[name] if name in TARGET_RUNS else None
        yield row(
            f"Find: {name.replace('_', ' ')} (median)", ours[name], "detangle", theirs[name], "runs", target
        )
    totals = {
        f"all {len(BUGS)} bugs": ours,
        f"the {len(RACES)} races on asyncio": median_runs(our_runs_on_asyncio, RACES),
    }
    for title, runs in totals.items():
        yield row(
            f"Find {title} (sum of medians)",
            sum(runs.values()),
            "detangle",
            sum(map(theirs.get, runs)),
            "runs",
            0.5,
        )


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
