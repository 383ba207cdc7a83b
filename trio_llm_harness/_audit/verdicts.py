"""What an audit finds, and how it reads."""

import textwrap
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from .._core.timeline import Timeline
from .._data.values import plural

Status = Literal["fail", "note", "pass", "n/a"]
"""From the one that matters most."""
STATUSES: tuple[Status, ...] = get_args(Status)

ADAPTER = "adapter"
NO_TOOL = "it does not run the tool"
OTHER_STAGE = "the tool is offered only in requests whose answer send does not return"


@dataclass(frozen=True)
class Verdict:
    """The result of one check."""

    name: str
    status: Status
    """`"pass"`, `"fail"`, `"note"` where sound agents differ, or `"n/a"` if the check does not apply."""
    evidence: str
    """What the agent was seen to do."""
    fix: str = ""
    """The usual fix, for a failure or a note."""
    rerun: str = ""
    """How to run this check alone."""
    timeline: Timeline | None = field(default=None, repr=False, compare=False)
    """That of the run that decided it."""

    def __str__(self) -> str:
        labelled = {"Fix": self.fix, "Rerun": self.rerun}
        return "\n".join([self.evidence, *(f"{label}: {text}" for label, text in labelled.items() if text)])


@dataclass(frozen=True)
class AuditReport:
    """All the verdicts. `str()` gives a table, and `report["backs-off"]` one verdict."""

    verdicts: list[Verdict]

    @property
    def ok(self) -> bool:
        """Whether the adapter worked and no check failed."""
        return all(verdict.status != "fail" for verdict in self.verdicts)

    @property
    def adapter_broken(self) -> bool:
        """Whether the audit had to stop. The last verdict is then named `"adapter"`, and says why."""
        return any(verdict.name == ADAPTER for verdict in self.verdicts)

    def __getitem__(self, name: str) -> Verdict:
        return {verdict.name: verdict for verdict in self.verdicts}[name]

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for JSON."""
        verdicts = [{k: v for k, v in vars(one).items() if k != "timeline"} for one in self.verdicts]
        return {"ok": self.ok, "adapter_broken": self.adapter_broken, "verdicts": verdicts}

    def render(self, width: int = 110) -> str:
        """A row for each check. A failure also has its fix and how to rerun it."""
        names = max((len(verdict.name) for verdict in self.verdicts), default=0)
        rows = []
        for verdict in self.verdicts:
            failed = verdict.status == "fail"
            head = f"{'FAIL' if failed else verdict.status:<4}  {verdict.name:<{names}}  "
            lines = []
            for line in (str(verdict) if failed else verdict.evidence).split("\n"):
                whole = line.startswith(("Rerun: ", " "))  # commands and source lines are for copying
                lines += [line] if whole else textwrap.wrap(line, max(40, width - len(head)))
            rows.append(head + ("\n" + " " * len(head)).join(lines))
        return "\n".join([*rows, "", self._summary()])

    __str__ = render

    def __repr__(self) -> str:
        failed = [verdict.name for verdict in self.verdicts if verdict.status == "fail"]
        return f"<AuditReport: {self._summary()}{f' {failed}' if failed else ''}>"

    def _summary(self) -> str:
        if self.adapter_broken:
            return "The adapter is broken, so the audit stopped."
        counts = Counter(verdict.status for verdict in self.verdicts)
        words = ("failed", "noted", "passed", "did not apply")
        summary = ", ".join(f"{counts[status]} {word}" for status, word in zip(STATUSES, words, strict=True))
        if untried := sum(verdict.evidence.startswith(NO_TOOL) for verdict in self.verdicts):
            summary += f". The tool never ran ({plural(untried, 'check')}): is the agent given `tool`?"
        if any(verdict.evidence == OTHER_STAGE for verdict in self.verdicts):
            summary += ". The stage with the tool was not judged: give it an adapter of its own."
        return summary


def as_text(text: str) -> str:
    """With escapes for whatever a terminal would obey. Only line breaks are kept."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class Finding(Exception):
    """Ends a run of a check with something other than a pass. Its message is the evidence."""

    status: Status


class Fail(Finding):
    status = "fail"


class Note(Finding):
    status = "note"


class DoesNotApply(Finding):
    status = "n/a"


class BrokenAdapter(Fail):
    """No check can be run."""
