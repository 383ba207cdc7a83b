"""What a check is made of."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from .auditor import Auditor

Play: TypeAlias = Callable[..., Awaitable[str]]
"""Takes a `Session` and a case's arguments. It returns the evidence of a pass, or raises a `Finding`."""


class Case(NamedTuple):
    """One run of a check, on a fresh agent."""

    label: str = ""
    arguments: tuple[Any, ...] = ()
    checkpoint: int | None = None
    """Where `interrupt_anywhere` acts. At 0 it only counts the checkpoints."""


Cases: TypeAlias = Callable[["Auditor"], Iterable[Case]]


class Check(NamedTuple):
    name: str
    play: Play
    fix: str
    cases: Cases
    needs: tuple[str, ...]
    """Checks that must apply and not fail. Otherwise this one could only repeat what they found."""
    after: tuple[str, ...]
    """Checks that must not fail, but need not apply."""

    @property
    def summary(self) -> str:
        return (self.play.__doc__ or "").partition("\n")[0]


CHECKS: dict[str, Check] = {}


def check(
    *,
    fix: str,
    cases: Cases | Mapping[str, object] | None = None,
    needs: tuple[str, ...] = (),
    after: tuple[str, ...] = (),
) -> Callable[[Play], Play]:
    """Register a check under its function's name. A mapping gives each case's label and its one argument."""

    def listed(auditor: Auditor) -> Iterable[Case]:
        if callable(cases):
            return cases(auditor)
        return [Case(label, (value,)) for label, value in cases.items()] if cases else [Case()]

    def register(play: Play) -> Play:
        name = play.__name__.replace("_", "-")
        CHECKS[name] = Check(name, play, fix, listed, needs, after)
        return play

    return register
