"""Wording errors and stalls for a verdict's evidence."""

from .._core.ledger import headline, leaves
from .._core.sites import quote
from .._explore.failures import raised_at


def describe_error(error: BaseException) -> str:
    return headline(leaves(error)[0])


def raised_where(error: BaseException | None) -> str:
    site = raised_at(error) if error else None
    return f"\n  at {quote(site)}" if site and not site[0].startswith("<frozen") else ""


def task_lines(report: BaseException) -> str:
    """The indented lines of a stall report, which say who waits where."""
    lines = [line for line in str(report).split("\n") if line.startswith("  ")]
    return "".join([f"\n{line}" for line in lines if not line.startswith("  job adapter, from")][:4])
