"""Token counts: estimated where the script gives none, and written and read under each format's names."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from .._data.common import Usage

Counts: TypeAlias = dict[str, int | None]
"""Counts under the names of `Usage`'s attributes."""
UsageNames: TypeAlias = Mapping[str, tuple[str | None, str]]
"""For each attribute of `Usage` that a format carries: the object that holds it, if any, and its key."""

_COUNT = re.compile(r"([0-9]{1,18})(?:\.0)?")


def plain_counts(input: int, output: int, reasoning: int | None = None) -> Counts:
    return {
        "input_tokens": input,
        "non_cached_input_tokens": input,
        "output_tokens": output,
        "visible_output_tokens": max(0, output - (reasoning or 0)),
        "reasoning_tokens": reasoning,
        "total_tokens": input + output,
    }


def scripted_counts(usage: Usage) -> Counts:
    """Every format needs an input and an output count. One that is not given is the least it can be."""
    read, written = usage.cache_read_input_tokens, usage.cache_write_input_tokens
    cached, fresh = (read or 0) + (written or 0), usage.non_cached_input_tokens
    input = cached + (fresh or 0) if usage.input_tokens is None else usage.input_tokens
    output = (usage.reasoning_tokens or 0) if usage.output_tokens is None else usage.output_tokens
    counts = plain_counts(input, output, usage.reasoning_tokens)
    counts["non_cached_input_tokens"] = max(0, input - cached) if fresh is None else fresh
    counts["cache_read_input_tokens"], counts["cache_write_input_tokens"] = read, written
    if usage.total_tokens not in (None, (usage.input_tokens or 0) + (usage.output_tokens or 0)):
        counts["total_tokens"] = usage.total_tokens
    return counts


def write_usage(counts: Counts, names: UsageNames, absent: int | None = None) -> dict[str, Any]:
    """A format's usage object. A count that was not reported is left out, or written as `absent`."""
    written: dict[str, Any] = {}
    for name, (holder, key) in names.items():
        if (count := counts.get(name)) is None and (count := absent) is None:
            continue
        if holder is None:
            written[key] = count
        else:
            written.setdefault(holder, {})[key] = count
    return written


def read_usage(written: object, names: UsageNames) -> dict[str, int]:
    """The counts in a format's usage object. Hosts put anything there, so what is no count is left out."""
    counts = {}
    for name, (holder, key) in names.items():
        place = written.get(holder) if holder and isinstance(written, dict) else written
        count = place.get(key) if isinstance(place, dict) else None
        if count is not None and (found := _COUNT.fullmatch(str(count))):
            counts[name] = int(found[1])
    return counts


def usage_of(counts: Mapping[str, int]) -> Usage | None:
    """Counts that were read, with the sums that their format leaves out."""
    given: dict[str, Any] = dict(counts)
    if "output_tokens" not in given and given.keys() & {"visible_output_tokens", "reasoning_tokens"}:
        given["output_tokens"] = given.pop("visible_output_tokens", 0) + given.get("reasoning_tokens", 0)
    if "non_cached_input_tokens" in given:
        kinds = ("non_cached", "cache_read", "cache_write")
        given["input_tokens"] = sum(given.get(f"{kind}_input_tokens", 0) for kind in kinds)
    return Usage(**given) if given else None
