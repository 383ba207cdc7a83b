"""An exploration: every combination of choices, then sampled task orders."""

from __future__ import annotations

import gc
import sys
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

import trio

from .._core.harness import Harness
from .._core.job import call_async, function_name
from .._core.lifecycle import hosting, run_trio, watching
from .._data.common import Value
from .._data.failures import Misuse
from .._data.values import check_count, check_function, plural, wrong_type
from . import report
from .coverage import Coverage
from .failures import BadToken, is_failure, is_skip, raised_at, signature
from .plan import Plan, read_token, write_token
from .report import Group
from .shrink import shrink
from .strategies import Sampler
from .tree import Branch, Shard, Tree
from .trial import SampledTrial, Trial

__tracebackhide__ = True

MAX_RUNS = 10_000
PROGRESS_SECONDS = 5.0
# Once a run has failed, the rest only improves the report. Each of its two parts gets this much.
_EXTRA_RUNS = 1_000
_EXTRA_SECONDS = 10.0


class Exploration(Value, frozen=True):
    """An exploration in which no run failed."""

    runs: int
    """How many runs were made."""
    exhausted: bool
    """Whether every combination of choices was run. Task orders are only ever sampled."""
    schedules: int = 0
    """How many of the runs had a sampled task order."""
    skipped: int = 0
    """How many of the runs called `pytest.skip`. If all do, the skip is raised."""

    def __str__(self) -> str:
        combinations = plural(self.runs - self.schedules, "combination") + " of choices"
        orders = f" and {plural(self.schedules, 'sampled task order')}" if self.schedules else ""
        skipped = f", {self.skipped:,} skipped" if self.skipped else ""
        claim = "exhaustive" if self.exhausted else "not exhaustive"
        return f"{plural(self.runs, 'run')}: {combinations} ({claim}){orders}{skipped}"


class Search:
    """`run` runs the test once, with the trial as its explorer. `command` says how to replay a token."""

    def __init__(
        self,
        run: Callable[[Trial], object],
        command: Callable[[str], str],
        progress: Callable[[str], object],
        *,
        schedules: int = 0,
        seed: int = 0,
        max_runs: int | None = None,
        shard: Shard = Shard(),  # noqa: B008
    ) -> None:
        if isinstance(seed, bool) or not isinstance(seed, int):
            raise wrong_type("seed", "a whole number", seed)
        self._run, self._command, self._progress = run, command, progress
        self._seed, self._shard = seed, shard
        self._schedules = len(range(shard.number, check_count("schedules", schedules), shard.total))
        self.max_runs = (
            MAX_RUNS + schedules if max_runs is None else check_count("max_runs", max_runs, least=1)
        )
        self.capped = False
        """Whether `max_runs` ended it."""
        self.coverage = Coverage()
        self._sampler = Sampler(f"{seed}/{shard.number}") if self._schedules else None
        self._runs = self._first_failure = self._skipped = 0
        self._skip: BaseException | None = None
        self._groups: dict[Hashable, Group] = {}
        self._last_passed: list[str] = []
        self._passed: Trial | None = None
        self._phase = "trying every combination of choices"
        self._told_at = monotonic()

    def replay(self, token: str) -> list[str]:
        """Make one run, and return its steps."""
        trial = self._attempt(Trial(read_token(token)))
        if (error := report.misfit(trial)) is not None:
            raise error
        if trial.failure is not None:
            raise report.counterexample([Group(trial)], 1, 1, self._command)
        if trial.skip is not None:
            raise trial.skip
        return [*map(trial.world.timeline._hide_keys, trial.steps)]

    def retry(self, tokens: Iterable[str]) -> None:
        """Raise if one of these earlier failures is still there."""
        for token in tokens:
            with suppress(BadToken):
                trial = self._attempt(Trial(read_token(token)))
                if trial.failure is not None and report.misfit(trial) is None:
                    group = Group(trial)
                    self._confirm(group, trial.plan)
                    raise report.counterexample([group], 1, 1, self._command)

    def explore(self, *, all_or_nothing: bool = False) -> Exploration:
        """With `all_or_nothing` it stops as soon as it is clear that `max_runs` is too few."""
        exhausted = self._enumerate(all_or_nothing)
        combinations = self._runs
        if exhausted and not self._groups:
            self._sample()
        if self._groups:
            raise self._explain()
        if self._skip is not None and self._skipped == self._runs:
            raise self._skip
        if exhausted:
            self._check_coverage()
        return Exploration(self._runs, exhausted, self._runs - combinations, self._skipped)

    def _enumerate(self, all_or_nothing: bool) -> bool:
        tree, more = Tree(self._shard), None
        for branch in tree:
            if self._is_capped() or (more is not None and not more()):
                return False
            trial = self._follow(branch, None if branch.choices else self._sampler)
            if trial is None:
                return False
            tree.grow(branch, trial.choices)
            if branch.own:
                self._count(trial)
            if self._groups:
                more = more or _allowance()
            elif all_or_nothing and not branch.choices:
                self.capped = sum(c.count - 1 for c in trial.choices) > self.max_runs * self._shard.total
                if self.capped:
                    return False
        return True

    def _follow(self, branch: Branch, sampler: Sampler | None = None) -> Trial | None:
        picks = tuple(choice.pick(choice.option) for choice in branch.choices)
        trial = self._attempt(Trial(Plan(self._seed, picks), sampler))
        if (parting := report.parted_choices(branch.choices, trial)) is None:
            return trial
        if self._groups:
            return None  # the failure may have left state behind; its own check will tell
        raise report.not_repeatable(parting, trial, self._last_passed)

    def _sample(self) -> None:
        self._phase = f"sampling {plural(self._schedules, 'task order')}"
        for _ in range(self._schedules):
            if self._groups or self._is_capped():
                return
            assert self._sampler is not None
            trial = self._attempt(SampledTrial(self._seed, self._sampler, self.coverage))
            # That the job never ends, in any order, may be known only to another shard.
            if trial.left_to_stall and self._attempt(Trial(trial.plan._replace(switches=None))).endless:
                trial.failure = None
            self._count(trial)

    def _check_coverage(self) -> None:
        if self._shard.total > 1 and self.coverage.gap() is not None:
            # The run that closes the gap may be another shard's.
            tree = Tree(Shard())
            for count, branch in enumerate(tree):
                trial = self._follow(branch)
                if trial is None or trial.failure or not self.coverage.gap():
                    return
                if count > self.max_runs * self._shard.total:
                    return  # some shard has reached max_runs, and says so
                tree.grow(branch, trial.choices)
        if (gap := self.coverage.gap()) is not None:
            raise gap

    def _is_capped(self) -> bool:
        self.capped = self._runs >= self.max_runs
        return self.capped

    def _attempt(self, trial: Trial) -> Trial:
        try:
            with _no_garbage_collection():
                self._run(trial)
        except BaseException as error:
            if not hasattr(trial, "world") or (type(error) is TypeError and raised_at(error) is None):
                raise  # the test never began
            if is_skip(error):
                trial.skip = error
            elif is_failure(error):
                trial.failure = error
            else:
                error.add_note(f"To repeat the run that it ended: {self._command(write_token(trial.plan))}")
                for group in self._groups.values():
                    error.add_note(
                        group.trial.world.timeline._hide_keys(f"An earlier run failed: {group.ending}")
                    )
                raise
        if trial.skip is None:
            self.coverage.add(trial)
        if self._sampler is not None and trial.strands is not None:
            self._sampler.learn(trial.strands, has_asyncio=trial.world.asyncio is not None)
        if self._passed is None and trial.failure is None and not trial.given.picks:
            self._passed = trial
        if monotonic() - self._told_at > PROGRESS_SECONDS:
            self._progress(f"{plural(self._runs, 'run')} so far, {self._phase}")
            self._told_at = monotonic()
        return trial

    def _count(self, trial: Trial) -> None:
        self._runs += 1
        if trial.failure is None and not self._groups:
            self._last_passed = trial.steps
        if trial.skip is not None:
            self._skip, self._skipped = trial.skip, self._skipped + 1
        if trial.failure is not None:
            self._first_failure = self._first_failure or self._runs
            if (group := self._groups.get(key := signature(trial.failure))) is None:
                self._groups[key] = Group(trial)
            else:
                group.add(trial)

    def _explain(self) -> BaseException:
        self._phase = "checking and shrinking a failure"
        groups = list(self._groups.values())
        group, plan = groups[0], groups[0].trial.plan
        # If a run that passed fails now, the failure came from the runs before it, and no token can show it.
        if (passed := self._passed) and (again := self._attempt(Trial(passed.plan))).failure is not None:
            return report.not_repeatable(report.parted_runs(passed, again), again, self._last_passed)
        if plan.switches is not None:
            self._confirm(group, plan)
            plan = shrink(plan, lambda candidate: self._fails_alike(group, candidate), _allowance())
        self._confirm(group, plan)
        return report.counterexample(groups, self._first_failure, self._runs, self._command)

    def _fails_alike(self, group: Group, plan: Plan) -> Plan | None:
        trial = self._attempt(Trial(plan))
        alike = signature(trial.failure) == group.signature
        return trial.plan if alike and trial.left_to_stall == group.trial.left_to_stall else None

    def _confirm(self, group: Group, plan: Plan) -> None:
        """Run a failure again, as its token will. The group then shows that run."""
        trial = self._attempt(Trial(plan))
        if signature(trial.failure) != group.signature or trial.plan != plan:
            raise report.not_repeatable(report.parted_runs(group, trial), group.trial, [])
        group.trial, group.ending = trial, report.ending(trial)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Finalisers would run at a moment that no token holds, and old runs' clients start tasks in them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _allowance() -> Callable[[], bool]:
    runs, deadline = iter(range(_EXTRA_RUNS)), monotonic() + _EXTRA_SECONDS
    return lambda: next(runs, None) is not None and monotonic() < deadline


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
    if trio.lowlevel.in_trio_run():
        raise Misuse(
            "explore starts Trio runs of its own, so it cannot be called from inside one. Call it from a "
            "plain `def`, or mark the async test with @pytest.mark.explore."
        )
    name = function_name(test)

    async def main(trial: Trial) -> None:
        with watching(trial.given.seed, trial) as harness:
            async with hosting(harness):
                await call_async("the test", test, harness)

    search = Search(
        lambda trial: run_trio(lambda: main(trial)),
        lambda token: f'explore({name}, replay="{token}")',
        lambda text: print(f"exploring {name}: {text}", file=sys.stderr, flush=True),
        schedules=schedules,
        seed=seed,
        max_runs=max_runs,
    )
    if replay is None:
        return search.explore()
    search.replay(replay)
    return Exploration(1, exhausted=False)
