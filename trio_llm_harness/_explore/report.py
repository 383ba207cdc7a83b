"""The text of an exploration's failures."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from .._core.lifecycle import MOST_TIMELINE_LINES
from .._core.sites import quote
from .._data.values import plural
from .choice import Choice
from .failures import BadToken, Counterexample, NotRepeatable, raised_at, signature, summary
from .plan import VERBS, write_token
from .trial import Trial

_MOST_STEPS = 20
_MOST_GROUPS = 5
_MOST_WAYS = 3


class Group:
    """The runs that failed in one way. It keeps only the first."""

    def __init__(self, trial: Trial) -> None:
        assert trial.failure is not None
        self.trial = trial
        self.signature = signature(trial.failure)
        self.ending = ending(trial)  # now, since a scripted exception is raised again by later runs
        self.count = 1
        self.other_ways: dict[str, None] = {}

    def add(self, trial: Trial) -> None:
        self.count += 1
        if len(self.other_ways) < _MOST_WAYS and trial.steps != self.trial.steps:
            self.other_ways["; ".join(trial.steps[:_MOST_STEPS])] = None


def ending(trial: Trial) -> str:
    if trial.failure is None:
        return "passed"
    site = raised_at(trial.failure)
    return summary(trial.failure) + (f"\n  at {quote(site)}" if site else "")


def counterexample(
    groups: Sequence[Group], first: int, made: int, command: Callable[[str], str]
) -> Counterexample:
    tokens = [write_token(group.trial.plan) for group in groups]
    trial, failed = groups[0].trial, sum(group.count for group in groups)
    lines = [f"run {first:,} failed: {groups[0].ending}", "", *_steps(trial)]
    if trial.scheduler is not None:
        lines.append("Apart from that, each task ran until it blocked.")
    if timeline := _timeline(trial):
        lines += ["", "Timeline:", timeline]
    if made > first:
        ways = f", in {len(groups)} different ways" if len(groups) > 1 else ""
        lines += ["", f"{failed:,} of {plural(made, 'run')} failed{ways}."]
    if groups[0].other_ways:
        lines += ["Some other runs with the same failure:", *(f"  {way}" for way in groups[0].other_ways)]
    for group, token in zip(groups[1:_MOST_GROUPS], tokens[1:], strict=False):
        lines += ["", f"Also, in {plural(group.count, 'run')}: {group.ending}"]
        lines += [f"  {line}" for line in (*_steps(group.trial), f"Replay: {command(token)}")]
    lines += ["", f"Replay run {first:,} with:", f"  {command(tokens[0])}"]
    text = "\n".join(lines)
    for group in groups:
        text = group.trial.world.timeline._hide_keys(text)
    error = Counterexample(text)
    error.timeline = trial.world.timeline
    error.token, error.tokens, error.runs, error.steps = (
        tokens[0],
        tuple(tokens),
        first,
        tuple(map(error.timeline._hide_keys, trial.steps)),
    )
    error.__cause__ = trial.failure
    return error


def _steps(trial: Trial) -> list[str]:
    if not trial.steps:
        return ["It fails with no interrupt, no cut and no forced task switch."]
    more = [f"  ... and {len(trial.steps) - _MOST_STEPS:,} more"] if len(trial.steps) > _MOST_STEPS else []
    return ["In that run:", *(f"  {n}. {step}" for n, step in enumerate(trial.steps[:_MOST_STEPS], 1)), *more]


def _timeline(trial: Trial) -> str:
    timeline = trial.world.timeline
    return timeline.render(MOST_TIMELINE_LINES) if any(e.kind != "explored" for e in timeline) else ""


def parted_choices(expected: Sequence[Choice], trial: Trial) -> tuple[str, str] | None:
    """What an earlier run met, and what this one met in its place."""
    for index, choice in enumerate(expected):
        if index == len(trial.choices):
            return str(choice), f"ended before it: {ending(trial)}"
        if not choice.repeats(trial.choices[index]):
            return str(choice), str(trial.choices[index])
    return None


def parted_runs(earlier: Group | Trial, later: Trial) -> tuple[str, str]:
    """The first difference between two whole runs."""
    first = earlier.trial if isinstance(earlier, Group) else earlier
    endings = earlier.ending if isinstance(earlier, Group) else ending(earlier), ending(later)
    for one, other in zip_longest(_events(first), _events(later), fillvalue="nothing more"):
        if one != other:
            return f"{one}\n  and in the end: {endings[0]}", f"{other}\n  and in the end: {endings[1]}"
    return parted_choices(first.choices, later) or endings


def _events(trial: Trial) -> list[str]:
    entries = (entry for entry in trial.world.timeline if entry.kind != "explored")
    return [f"at {entry.time:g} s, {entry.lane}: {entry.text}" for entry in entries]


def not_repeatable(parting: tuple[str, str], trial: Trial, last_sound: list[str]) -> NotRepeatable:
    """`last_sound` holds the steps of the last run that went as it should, which may have left something."""
    earlier, later = (text.replace("\n", "\n    ") for text in parting)
    suspect = f"The last run that passed: {'; '.join(last_sound[:_MOST_STEPS])}\n" if last_sound else ""
    text = (
        "the test does not repeat: two runs with the same choices went differently. They parted here:\n"
        f"  earlier run: {earlier}\n"
        f"  later run:   {later}\n{suspect}"
        "Look for state that outlives a run (a global, a cache, a lock or semaphore made at import, a "
        "fixture of wider scope), or for real time, threads, processes, sockets, uuid4 or the order of a set."
    )
    error = NotRepeatable(trial.world.timeline._hide_keys(text))
    error.__cause__ = trial.failure
    return error


def misfit(trial: Trial) -> BadToken | None:
    """Why a replayed run was not the one that its token describes."""
    given, made = trial.given, trial.plan
    for index, pick in enumerate(given.picks):
        if made.picks[index : index + 1] != (pick,):
            found = str(trial.choices[index]) if index < len(made.picks) else "the run ended before it"
            reason = (
                f"its choice {index + 1} (option {pick.option} of {VERBS[pick.kind]}) does not fit: {found}"
            )
            break
    else:
        if (given.switches, given.asyncio_tasks) == (made.switches, made.asyncio_tasks):
            return None
        reason = "the tasks no longer reach its task switches"
    error = BadToken(
        f"the token is outdated, or is another test's: {reason}.\n"
        "Explore the test without a token, which covers the code as it is now."
    )
    error.__cause__ = trial.failure
    return error
