"""Runs checks on one agent, each case in a Trio run of its own."""

import gc
import warnings
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import NamedTuple

from .._core.collector import collector_paused
from .._core.job import function_name
from .._core.lifecycle import hosting, refuse_inside_trio, run_trio, watching
from .._core.timeline import Timeline
from .._data.failures import ScriptError, Stalled, UnexpectedRequest
from .._data.values import check_function
from .._explore.plan import Pick, Plan
from .._explore.trial import Trial
from ..sdk._certificates import load_certificates_lazily
from .adapter import OpenAgent
from .check import Case, Check, Play
from .checks import CHECKS, select
from .checks.plain import learn_habits, open_again
from .evidence import raised_where, task_lines
from .habits import Habits
from .realtime import find_aliases, virtual_time
from .session import Session
from .verdicts import (
    ADAPTER,
    STATUSES,
    AuditReport,
    BrokenAdapter,
    DoesNotApply,
    Fail,
    Finding,
    Status,
    Verdict,
    as_text,
)
from .watchdog import Watchdog

__tracebackhide__ = True

_ADAPTER_FIX = (
    "`open_agent(llm, tool)` must build a new agent on `llm` each time, and yield `async def send(prompt)`, "
    "which returns the model's answer. Code that needs asyncio takes asyncio=True, or --asyncio."
)


class Run(NamedTuple):
    status: Status
    evidence: str
    timeline: Timeline | None = None
    checkpoints: int = 0


class Auditor:
    """Keeps each verdict, since checks build on one another. `rerun` words the way to run one alone."""

    def __init__(self, open_agent: OpenAgent, *, asyncio: bool, rerun: Callable[[str], str]) -> None:
        check_function("open_agent", open_agent)
        if asyncio:
            need_asyncio()
        self._open_agent, self._asyncio, self._rerun = open_agent, asyncio, rerun
        self._aliases = find_aliases()
        self._habits: Habits | None = None
        self._verdicts: dict[str, Verdict] = {}
        self._broken: Verdict | None = None

    @property
    def habits(self) -> Habits:
        assert self._habits is not None
        return self._habits

    def report(self, names: list[str], progress: Callable[[str], object] = lambda name: None) -> AuditReport:
        verdicts = []
        for name in names:
            progress(name)
            verdicts.append(self.verdict(name))
            if self._broken is not None:
                break
        return AuditReport(verdicts)

    def verdict(self, name: str) -> Verdict:
        """That of a check, or that of the adapter once it is found broken."""
        refuse_inside_trio("an audit", "from the command line")
        if self._habits is None and self._broken is None:
            self.run(learn_habits, Case(arguments=(self._learn,)))
            self.run(open_again, Case())
        if name not in self._verdicts and self._broken is None:
            status, evidence, timeline, _ = self._judge(CHECKS[name])
            fix = CHECKS[name].fix if status in ("fail", "note") else ""
            self._verdicts[name] = Verdict(name, status, evidence, fix, as_text(self._rerun(name)), timeline)
        return self._broken or self._verdicts[name]

    def holds(self, name: str) -> bool:
        """Whether a check applies and does not fail."""
        return self.verdict(name).status in ("pass", "note")

    def run(self, play: Play, case: Case) -> Run:
        if self._broken is not None:
            return Run("fail", "")
        # What an agent leaves behind is for the checks to judge. Other warnings need showing only once.
        ignored = ResourceWarning if self._habits is None else Warning
        with warnings.catch_warnings(action="ignore", category=ignored), collector_paused:
            run = self._run(play, case)
            gc.collect(0)  # the run's garbage is all young. Left for later, it would warn in some other test.
        return run

    def _run(self, play: Play, case: Case) -> Run:
        first = self._habits is None
        trial = None if case.checkpoint is None else Trial(Plan(0, (Pick("i", case.checkpoint, 0),)))
        session, result = self._perform(play, case, trial)
        if not first:
            result = _overrule(session, result)
        timeline = session.harness.timeline
        status = result.status if isinstance(result, Finding) else "pass"
        label = "; ".join(trial.steps) if trial and trial.steps and status != "pass" else case.label
        evidence = f"{label}: {result}" if label and status != "n/a" else str(result)
        broken = isinstance(result, BrokenAdapter) or (first and status != "pass")
        evidence += raised_where(result.__cause__) if isinstance(result, Finding) else ""
        evidence = as_text(timeline._hide_keys(evidence))
        if broken:
            self._broken = Verdict(ADAPTER, "fail", evidence, _ADAPTER_FIX, timeline=timeline)
        return Run(status, evidence, timeline, sum(c.count - 1 for c in trial.choices) if trial else 0)

    def _learn(self, habits: Habits) -> None:
        self._habits = habits
        self._aliases = find_aliases()  # the adapter may have imported the agent only now

    def _judge(self, check: Check) -> Run:
        for name in (*check.needs, *check.after):
            needed = self.verdict(name)
            if needed.status == "fail":
                return Run("n/a", f"{name} must be fixed first")
            if needed.status == "n/a" and name in check.needs:
                return Run("n/a", needed.evidence)
        runs = []
        for case in check.cases(self):
            runs.append(self.run(check.play, case))
            if runs[-1].status == "fail":
                return runs[-1]
        worst = min(
            runs, key=lambda run: STATUSES.index(run.status), default=Run("n/a", "nothing could be tried")
        )
        if worst.status == "pass" and (passes := [run.status for run in runs].count("pass")) > 1:
            return worst._replace(evidence=f"{worst.evidence} ({passes} runs passed)")
        return worst

    def _perform(self, play: Play, case: Case, trial: Trial | None) -> tuple[Session, str | Finding]:
        habits, first = self._habits, self._habits is None
        sessions: list[Session] = []
        results: list[str | Finding] = []

        async def perform(session: Session) -> None:
            try:
                await session.wait_until_open()
                results.append(await play(session, *case.arguments))
            except Finding as finding:
                results.append(finding)
            finally:
                if (stall := session.world.ledger.stall) is not None:
                    results.insert(0, _stuck(stall))
                await session.close()

        async def main() -> None:
            with watching(0, trial) as harness:
                watchdog.guard(harness._world)
                load_certificates_lazily(harness._world)
                with virtual_time(harness, self._aliases, lambda s: sessions[0].note_blocking_sleep(s)):
                    async with hosting(harness):
                        sessions.append(Session(harness, self._open_agent, habits, asyncio=self._asyncio))
                        await perform(sessions[0])

        try:
            with Watchdog(first=first) as watchdog:
                run_trio(main)
        except Exception:
            if not results:  # otherwise it is the harness's own verdict on a run that has been judged
                raise
        return sessions[0], results[0]


def need_asyncio() -> None:
    """Say that the extra is missing before a run begins, where that would pass for a fault of the agent."""
    import_module(".._core.aio", __package__)


def _stuck(stall: Stalled) -> Fail:
    reason = str(stall).split("\n")[0].partition("; the test waits")[0]
    return Fail(f"the agent had to be stopped: {reason}{task_lines(stall)}")


def _overrule(session: Session, result: str | Finding) -> str | Finding:
    """A run proves nothing if the agent's route could not play its script."""
    if isinstance(result, BrokenAdapter):
        return result
    if (blocking := session.blocking_client) and blocking not in str(result):
        return DoesNotApply(blocking)
    for error in session.world.ledger.errors:
        if isinstance(error, ScriptError | UnexpectedRequest):
            return DoesNotApply(f"the fake model could not play this: {str(error).splitlines()[0]}")
    return result


def audit(
    open_agent: OpenAgent,
    *,
    asyncio: bool = False,
    only: Iterable[str] | None = None,
    skip: Iterable[str] = (),
) -> AuditReport:
    """Put an agent through rate limits, broken streams, stalls and interrupts, on virtual time.

    Args:
        open_agent: `open_agent(llm, tool)` is an async context manager. It builds a new agent on `llm`,
            gives it `tool` (`async def lookup(query: str) -> str`), and yields `async def send(prompt)`,
            which runs one turn of one lasting conversation and returns the answer.
        asyncio: Run the adapter and the agent as asyncio code.
        only: The names of the checks to run. By default, all.
        skip: The names of checks to leave out.
    """
    names = select(only, skip)
    call = f"audit({function_name(open_agent)}{', asyncio=True' if asyncio else ''}"
    return Auditor(open_agent, asyncio=asyncio, rerun=lambda name: f'{call}, only=["{name}"])').report(names)
