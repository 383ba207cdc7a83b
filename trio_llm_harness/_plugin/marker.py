"""`@pytest.mark.explore` at collection and in the summary. It imports nothing heavy."""

from contextlib import suppress
from typing import Any

import pytest

HELP = (
    "explore(schedules=0, seed=0, max_runs=None, shards=1, replay=None): run an async test once for each "
    "combination of its choose, interrupt_anywhere and break_anywhere, then in sampled task orders"
)
PROPERTY = "explored"
SHARD = "_llm_shard"

_OPTIONS = ("schedules", "seed", "max_runs", "shards", "replay")
_MOST_SHARDS = 1_000
_MOST_LISTED = 20


def is_marked(item: pytest.Item) -> bool:
    return item.get_closest_marker("explore") is not None


def options_of(item: pytest.Item) -> dict[str, Any]:
    """The marker's arguments. A test's own win over those of its class and its module."""
    options: dict[str, Any] = {}
    for marker in item.iter_markers("explore"):
        wrong = [*map(repr, marker.args), *(f"{name}=" for name in marker.kwargs if name not in _OPTIONS)]
        if wrong:
            refuse(item, f"it takes only the keywords {', '.join(_OPTIONS)}, not {wrong[0]}")
        options = {**marker.kwargs, **options}
    shards = options.get("shards", 1)
    if type(shards) is not int or not 1 <= shards <= _MOST_SHARDS:
        refuse(item, f"shards must be a whole number from 1 to {_MOST_SHARDS:,}, not {shards!r}")
    return options


def refuse(item: pytest.Item, reason: str) -> None:
    pytest.fail(f"@pytest.mark.explore on {item.name}: {reason}", pytrace=False)


def make_shards(metafunc: pytest.Metafunc) -> None:
    total = 1
    with suppress(pytest.fail.Exception):  # it fails that test when it runs, and not its whole file now
        total = options_of(metafunc.definition).get("shards", 1)
    if total > 1:
        metafunc.fixturenames.append(SHARD)
        metafunc.parametrize(SHARD, range(total), ids=lambda number: f"shard{number + 1}of{total}")


def summarise(terminal: pytest.TerminalReporter) -> None:
    lines = sorted(
        f"{report.nodeid}: {text}"
        for report in terminal.stats.get("passed", ())
        for name, text in getattr(report, "user_properties", ())
        if name == PROPERTY
    )
    if lines:
        terminal.section("explored")
        shown = lines if terminal.verbosity > 0 else lines[:_MOST_LISTED]
        for line in shown:
            terminal.line(line)
        if len(shown) < len(lines):
            terminal.line(f"... and {len(lines) - len(shown):,} more, which -v lists")
