"""The checks. Each scripts only what the agent's route can carry, and judges only what it could see."""

from collections.abc import Iterable
from difflib import get_close_matches

from ..check import CHECKS
from . import plain, retries, streams, tools, unwinding, whole_history  # noqa: F401

__all__ = ["CHECKS", "select"]


def select(only: Iterable[str] | None = None, skip: Iterable[str] = ()) -> list[str]:
    """The names of the checks to run, in their usual order."""
    wanted, unwanted = (_known(names) for names in (CHECKS if only is None else only, skip))
    if not (names := [name for name in CHECKS if name in wanted and name not in unwanted]):
        raise ValueError("no check is left to run")
    return names


def _known(given: Iterable[str]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if name not in CHECKS:
            near = get_close_matches(str(name), CHECKS)
            hint = f"Did you mean {' or '.join(near)}?" if near else f"The checks: {', '.join(CHECKS)}."
            raise ValueError(f"there is no check named {name!r}. {hint}")
    return names
