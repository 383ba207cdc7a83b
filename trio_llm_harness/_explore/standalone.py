"""`explore`: an exploration without pytest."""

import sys
from collections.abc import Awaitable, Callable

from .._core.harness import Harness
from .._core.job import call_async, function_name
from .._core.lifecycle import hosting, refuse_inside_trio, run_trio, watching
from .._data.values import check_function
from .findings import replay_token
from .runner import Runner
from .search import Exploration, Search
from .trial import Trial

__tracebackhide__ = True


def explore(
    test: Callable[[Harness], Awaitable[object]],
    *,
    schedules: int = 0,
    seed: int = 0,
    replay: str | None = None,
    max_runs: int | None = None,
) -> Exploration:
    """Run `await test(harness)` once for each combination of its choices, each time in a fresh Trio run.

    The choices are those of `choose`, `interrupt_anywhere` and `break_anywhere`.

    Args:
        test: It must build all its state itself, since it runs many times.
        schedules: How many more runs to make, each with drawn choices and a sampled task order.
        seed: Decides the task order of the combinations, and the samples.
        replay: A `Counterexample.token`. Only that run is made.
        max_runs: Stop after this many runs. By default, 10,000 more than `schedules`.

    Raises:
        Counterexample: A run failed. Its `__cause__` is the failure.
        NotRepeatable: Two runs with the same choices went differently.
        BadToken: `replay` is damaged, or no longer fits the test.
    """
    check_function("the test", test)
    refuse_inside_trio("explore", "mark the async test with @pytest.mark.explore")
    name = function_name(test)

    async def main(trial: Trial) -> None:
        with watching(trial.given.seed, trial) as harness:
            async with hosting(harness):
                await call_async("the test", test, harness)

    runner = Runner(
        lambda trial: run_trio(lambda: main(trial)),
        lambda token: f'explore({name}, replay="{token}")',
        lambda text: print(f"exploring {name}: {text}", file=sys.stderr, flush=True),
    )
    search = Search(runner, schedules=schedules, seed=seed, max_runs=max_runs)
    if replay is None:
        return search.explore()
    replay_token(runner, replay)
    return Exploration(1, exhausted=False)
