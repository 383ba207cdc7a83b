"""How an exploration fails, and what makes two failed runs the same failure."""

import traceback
from collections.abc import Hashable
from types import FrameType

import pytest

from .._core.ledger import headline, leaves
from .._core.sites import Site, is_library, is_plumbing
from .._core.timeline import Timeline
from .._data.failures import HarnessError, Misuse


class Counterexample(HarnessError):
    """An explored run failed. The test's own exception is its `__cause__`."""

    token: str = ""
    """Pass it as `replay=` or `--llm-replay` to repeat that run."""
    runs: int = 0
    """How many runs were made, up to and including the first that failed."""
    tokens: tuple[str, ...] = ()
    """One token for each distinct failure. `token` is the first."""
    timeline: Timeline | None = None
    """That of the run that `token` repeats."""
    steps: tuple[str, ...] = ()
    """What the run did, in words: options chosen, streams cut, interrupts and task switches."""


class NotRepeatable(HarnessError):
    """Two runs with the same choices went differently, so exploring the test proves nothing."""


class BadToken(Misuse, ValueError):
    """A replay token is damaged, comes from a newer release, or no longer fits its test."""


def is_failure(error: BaseException) -> bool:
    """Whether an exception fails one run. Ctrl-C, pytest-timeout and the like end the whole exploration."""
    return all(map(_fails_a_run, leaves(error)))


def is_skip(error: BaseException) -> bool:
    return all(type(leaf) is pytest.skip.Exception for leaf in leaves(error))


def _fails_a_run(error: BaseException) -> bool:
    if type(error) is pytest.fail.Exception:
        return all(frame.f_globals.get("__name__") != "pytest_timeout" for frame, _ in _frames(error))
    # These are `Exception`s that steer a tool: `assume`, quitting the debugger, `pytest.exit`.
    steers = type(error).__module__ in ("hypothesis.errors", "bdb") or type(error) is pytest.exit.Exception
    return isinstance(error, Exception) and not steers


def raised_at(error: BaseException) -> Site | None:
    """The user's innermost line in the traceback."""
    frames = [(frame, line) for frame, line in _frames(leaves(error)[0]) if not is_plumbing(frame)]
    sites = [(frame.f_code.co_filename, line) for frame, line in reversed(frames)]
    return next((site for site in sites if not is_library(site[0])), next(iter(sites), None))


def signature(error: BaseException | None) -> Hashable:
    """Type and line. The message is left out, since it tends to hold the values of one run."""
    if error is None:
        return None
    return frozenset((type(e).__qualname__, getattr(e, "rule", None), raised_at(e)) for e in leaves(error))


def summary(error: BaseException) -> str:
    first, *others = leaves(error)
    return headline(first) + (f" (and {len(others):,} more in its group)" if others else "")


def _frames(error: BaseException) -> list[tuple[FrameType, int]]:
    return list(traceback.walk_tb(error.__traceback__))
