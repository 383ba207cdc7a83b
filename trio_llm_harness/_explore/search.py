"""Decides which runs to make: every combination of choices, then sampled task orders."""

from __future__ import annotations

from .._data.common import Value
from .._data.values import check_count, plural, wrong_type
from . import report
from .coverage import Coverage
from .findings import Findings, allowance
from .plan import Plan
from .runner import Runner
from .strategies import Sampler
from .tree import Branch, Shard, Tree
from .trial import SampledTrial, Trial

__tracebackhide__ = True

MAX_RUNS = 10_000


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
    def __init__(
        self,
        runner: Runner,
        *,
        schedules: int = 0,
        seed: int = 0,
        max_runs: int | None = None,
        shard: Shard = Shard(),  # noqa: B008
    ) -> None:
        if isinstance(seed, bool) or not isinstance(seed, int):
            raise wrong_type("seed", "a whole number", seed)
        self._runner, self._seed, self._shard = runner, seed, shard
        self._schedules = len(range(shard.number, check_count("schedules", schedules), shard.total))
        self.max_runs = (
            MAX_RUNS + schedules if max_runs is None else check_count("max_runs", max_runs, least=1)
        )
        self.capped = False
        """Whether `max_runs` ended it."""
        self.coverage = Coverage()
        self._findings = Findings(runner)
        self._sampler = Sampler(f"{seed}/{shard.number}") if self._schedules else None
        self._skipped = 0
        self._skip: BaseException | None = None

    def explore(self, *, all_or_nothing: bool = False) -> Exploration:
        """With `all_or_nothing` it stops as soon as it is clear that `max_runs` is too few."""
        exhausted = self._enumerate(all_or_nothing)
        combinations = self._runner.runs
        if exhausted and self._sampler is not None:
            self._sample(self._sampler)
        runs = self._runner.runs
        if self._findings:
            raise self._findings.explain()
        if self._skip is not None and self._skipped == runs:
            raise self._skip
        if exhausted:
            self._check_coverage()
        return Exploration(runs, exhausted, runs - combinations, self._skipped)

    def _enumerate(self, all_or_nothing: bool) -> bool:
        tree, more = Tree(self._shard), None
        for branch in tree:
            if self._is_capped() or (more is not None and not more()):
                return False
            trial = self._follow(branch, None if branch.choices else self._sampler)
            if trial is None:
                return False
            tree.grow(branch, trial.choices)
            self.coverage.swept.update(trial.places)
            if branch.own:
                self._count(trial)
            if self._findings:
                more = more or allowance()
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
        if self._findings:
            return None  # the failure may have left state behind; its own check will tell
        raise report.not_repeatable(parting, trial, self._findings.last_passed)

    def _sample(self, sampler: Sampler) -> None:
        """An order that shows a sweep new lines is run again, with the interrupt on each of them."""
        self._runner.phase = f"sampling {plural(self._schedules, 'task order')}"
        end = self._runner.runs + self._schedules
        owed: list[Plan] = []
        while (owed or self._runner.runs < end) and not (self._findings or self._is_capped()):
            trial = Trial(owed.pop()) if owed else SampledTrial(self._seed, sampler, self.coverage)
            self._attempt(trial)
            # That the job never ends, in any order, may be known only to another shard.
            if trial.left_to_stall and self._attempt(Trial(trial.plan.in_seeds_order())).endless:
                trial.failure = None
            self._count(trial)
            owed += self.coverage.unswept(trial)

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
        self.capped = self._runner.runs >= self.max_runs
        return self.capped

    def _attempt(self, trial: Trial) -> Trial:
        self._runner.attempt(trial)
        self._findings.keep_as_control(trial)
        if trial.skip is None:
            self.coverage.add(trial)
        if self._sampler is not None and trial.strands is not None:
            self._sampler.learn(trial.strands, has_asyncio=trial.world.asyncio is not None)
        return trial

    def _count(self, trial: Trial) -> None:
        self._runner.runs += 1
        self._findings.add(trial)
        if trial.skip is not None:
            self._skip, self._skipped = trial.skip, self._skipped + 1
