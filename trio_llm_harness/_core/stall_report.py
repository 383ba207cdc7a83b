"""The text of a `Stalled`: who waits, at which line, and for what."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from .._data.values import plural
from .sites import descendants, quote, task_site

if TYPE_CHECKING:
    from .world import World

_MOST_LINES = 12


def stall_report(world: World, reason: str, advice: str) -> str:
    calls = [f"{call.label} {call._status()}" for e in world.endpoints for call in e._calls if not call._end]
    calls += [f"{hold.label} {hold._status()}" for gate in world.gates for hold in gate._free_holds()]
    if world.watch.outside.ending:
        reason = f"the test's body has ended, but its tasks will not: {reason}"
    sections = [reason, _listing("Tasks:", _tasks(world)), _listing("Unfinished calls:", calls), advice]
    return "\n".join(section for section in sections if section)


def _tasks(world: World) -> list[str]:
    lines: Counter[str] = Counter()
    for task in descendants(world.watch.body):
        if (site := task_site(task)) is not None:
            name = "the test" if task is world.watch.body else task.name.rpartition(".")[2]
            lines[f"{name}, at {quote(site)}"] += 1
    for job in world.running:
        lines.update(job._foreign_tasks())
    if world.asyncio is not None:
        lines.update(world.asyncio.describe(None))
    return [line if count == 1 else f"{line}  ({plural(count, 'task')})" for line, count in lines.items()]


def _listing(title: str, lines: list[str]) -> str:
    if len(lines) > _MOST_LINES:
        lines = [*lines[:_MOST_LINES], f"... and {len(lines) - _MOST_LINES:,} more"]
    return "\n  ".join([title, *lines]) if lines else ""
