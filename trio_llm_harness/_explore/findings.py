"""From failed runs to a counterexample: groups them, checks that they repeat, and shrinks the first."""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress

from .._core.clock import real_time
from . import report
from .failures import BadToken, signature
from .plan import Plan, read_token
from .report import Group
from .runner import Runner
from .shrink import shrink
from .trial import Trial

__tracebackhide__ = True

_EXTRA_RUNS = 1_000
_EXTRA_SECONDS = 10.0


class Findings:
    """It is true once a run has failed."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._groups: dict[Hashable, Group] = {}
        self._first_failure = 0
        self._control: Trial | None = None
        self.last_passed: list[str] = []
        """The steps of the last run before any failed, which may have left state behind."""

    def __bool__(self) -> bool:
        return bool(self._groups)

    def keep_as_control(self, trial: Trial) -> None:
        """If a run that passed fails later, the runs between are to blame, and no token can show it."""
        if self._control is None and trial.failure is None and not trial.given.picks:
            self._control = trial

    def add(self, trial: Trial) -> None:
        """Take in the latest run that counts."""
        if trial.failure is None:
            if not self:
                self.last_passed = trial.steps
        elif (key := signature(trial.failure)) in self._groups:
            self._groups[key].add(trial)
        else:
            self._first_failure = self._first_failure or self._runner.runs
            self._groups[key] = group = Group(trial)
            self._runner.notes.append(
                trial.world.timeline._hide_keys(f"An earlier run failed: {group.ending}")
            )

    def explain(self) -> BaseException:
        runner = self._runner
        runner.phase = "checking and shrinking a failure"
        groups = list(self._groups.values())
        group, plan = groups[0], groups[0].trial.plan
        if (control := self._control) and (again := runner.attempt(Trial(control.plan))).failure is not None:
            return report.not_repeatable(report.parted_runs(control, again), again, self.last_passed)
        if plan.switches is not None:
            _confirm(runner, group, plan)
            plan = shrink(plan, lambda candidate: self._fails_alike(group, candidate), allowance())
        _confirm(runner, group, plan)
        return report.counterexample(groups, self._first_failure, runner.runs, runner.command)

    def _fails_alike(self, group: Group, plan: Plan) -> Plan | None:
        trial = self._runner.attempt(Trial(plan))
        alike = signature(trial.failure) == group.signature
        return trial.plan if alike and trial.left_to_stall == group.trial.left_to_stall else None


def allowance() -> Callable[[], bool]:
    """Whether there is time for another run. Once one has failed, the rest only improve the report."""
    runs, deadline = iter(range(_EXTRA_RUNS)), real_time() + _EXTRA_SECONDS
    return lambda: next(runs, None) is not None and real_time() < deadline


def replay_token(runner: Runner, token: str) -> list[str]:
    """Make one run, and return its steps."""
    trial = runner.attempt(Trial(read_token(token)))
    if (error := report.misfit(trial)) is not None:
        raise error
    if trial.failure is not None:
        raise report.counterexample([Group(trial)], 1, 1, runner.command)
    if trial.skip is not None:
        raise trial.skip
    return [*map(trial.world.timeline._hide_keys, trial.steps)]


def retry_tokens(runner: Runner, tokens: Iterable[str]) -> None:
    """Raise if one of these earlier failures is still there."""
    for token in tokens:
        with suppress(BadToken):
            trial = runner.attempt(Trial(read_token(token)))
            if trial.failure is not None and report.misfit(trial) is None:
                _confirm(runner, group := Group(trial), trial.plan)
                raise report.counterexample([group], 1, 1, runner.command)


def _confirm(runner: Runner, group: Group, plan: Plan) -> None:
    """Run a failure again, as its token will. The group then shows that run."""
    trial = runner.attempt(Trial(plan))
    if signature(trial.failure) != group.signature or trial.plan != plan:
        raise report.not_repeatable(report.parted_runs(group, trial), group.trial, [])
    group.trial, group.ending = trial, report.ending(trial)
