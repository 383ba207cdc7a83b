"""What no single run can tell: a reply that no run used, a sweep or a line that none interrupted."""

from collections.abc import Hashable

from .._core.sites import Site, quote
from .._data.failures import HarnessError, Misuse, UnusedReply
from .._data.reply import Reply
from .plan import Plan
from .trial import Trial

_MOST_SHOWN = 5


class Coverage:
    def __init__(self) -> None:
        self._replies: dict[Hashable, tuple[int, str]] = {}  # the fewest left over, and which those are
        self._sweeps: dict[Site, bool] = {}
        self.lengths: dict[Site, int] = {}
        """The most checkpoints that each sweep has had."""
        self._unbroken: Reply | None = None  # one with break_anywhere, while no run has played any
        self._broke = False
        self.endless: set[Site] = set()
        self.swept: set[Hashable] = set()
        """The places that some run has been, or will be, interrupted at."""

    def add(self, trial: Trial) -> None:
        self.endless |= trial.endless
        self._unbroken = self._unbroken or next(iter(trial.breakable), None)
        self._broke |= bool(trial.broken)
        for site, had_points in trial.sweeps.items():
            self._sweeps[site] = had_points or self._sweeps.get(site, False)
        for site, length in trial.lengths.items():
            self.lengths[site] = max(length, self.lengths.get(site, 0))
        seen: dict[Site, int] = {}
        for endpoint, pushed in trial.pushes:
            seen[pushed.site] = seen.get(pushed.site, 0) + 1
            key, left = (pushed.site, seen[pushed.site]), 0 if pushed.optional else len(pushed.items)
            if key not in self._replies or left < self._replies[key][0]:
                self._replies[key] = (left, endpoint._describe_pushed(pushed) if left else "")

    def unswept(self, trial: Trial) -> list[Plan]:
        """Plans that repeat a sampled run up to each place that only it has shown, and interrupt there."""
        new = [point for place, point in trial.places.items() if place not in self.swept]
        self.swept.update(trial.places)
        return [trial.plan_taking(*point) for point in new if trial.choices[point[0]].option != point[1]]

    def gap(self) -> HarnessError | None:
        for site, had_points in self._sweeps.items():
            if not had_points:
                return Misuse(
                    f"interrupt_anywhere had nothing to interrupt in any run, so it proved nothing.\n"
                    f"  called at {quote(site)}\n"
                    "The work had ended or settled before the call, or it never reaches a checkpoint. "
                    "Call it right after starting the work, with no `await` in between."
                )
        if unused := [text for left, text in self._replies.values() if left]:
            lines = ["a pushed reply was never used, in any run.", *unused[:_MOST_SHOWN]]
            advice = "Wait for the code that should use it, or push it with optional=True."
            return UnusedReply("\n  ".join(lines) + "\n" + advice)
        if self._unbroken is not None and not self._broke:
            return Misuse(
                f"break_anywhere had nothing to cut, so it proved nothing: no run asked for {self._unbroken}."
            )
        return None
