"""Failures that must be reported even if the code under test swallows them."""

from typing import TypeVar

import pytest

from .._data.failures import Stalled
from .timeline import Timeline

E = TypeVar("E", bound=BaseException)

FAILED_CHECKS = (AssertionError, pytest.fail.Exception)
FAILURES = (Exception, pytest.fail.Exception)
"""What fails a test. `pytest.fail` and an unmet `pytest.raises` raise something that is no `Exception`."""


class Aborted(BaseException):
    """Unwinds tasks that went on waiting after a stall was reported. `except Exception` misses it."""

    def __init__(self, stall: Stalled) -> None:
        super().__init__("the test stalled, and the harness is ending it")
        self.stall = stall


def without_aborts(error: BaseException) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):
        aborts, rest = error.split(Aborted)
        return rest if aborts else error
    return None if isinstance(error, Aborted) else error


def leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for member in error.exceptions for leaf in leaves(member)]
    return [error]


def headline(error: BaseException) -> str:
    try:
        first = str(error).partition("\n")[0]
    except Exception:  # a report must survive the user's broken __str__
        first = ""
    first = first if len(first) <= 160 else first[:157] + "..."
    return f"{type(error).__name__}: {first}" if first else type(error).__name__


class Ledger:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self.errors: list[BaseException] = []
        self._forgiven: dict[int, BaseException] = {}

    def record(self, error: E) -> E:
        self.errors.append(error)
        self._timeline._add(None, "error", headline(error))
        return error

    def forgive(self, errors: list[BaseException]) -> None:
        self._forgiven.update({id(error): error for error in errors})
        self.errors = [error for error in self.errors if id(error) not in self._forgiven]

    def is_forgiven(self, error: BaseException) -> bool:
        """Whether an exception is only a forgiven error, or an SDK's wrapping of one."""
        return all(
            id(leaf) in self._forgiven or id(leaf.__cause__) in self._forgiven for leaf in leaves(error)
        )

    @property
    def stall(self) -> Stalled | None:
        return next((error for error in self.errors if isinstance(error, Stalled)), None)
