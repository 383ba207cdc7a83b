"""Which rules are in force for one fake model."""

from difflib import get_close_matches

from ..request import Request
from ..values import wrong_type
from .catalog import ADVICE
from .pairing import unpaired
from .violation import Violation

__tracebackhide__ = True


class RuleSet:
    """Sure rules are on and unsure ones off, until a test says otherwise. The last word wins."""

    __slots__ = ("_overrides",)

    def __init__(self) -> None:
        self._overrides: dict[str, bool] = {}

    def ignore(self, *names: str) -> None:
        self._overrides |= dict.fromkeys(map(_known, names), False)

    def enable(self, *names: str) -> None:
        self._overrides |= dict.fromkeys(map(_known, names), True)

    def in_force(self, name: str, *, sure: bool = True) -> bool:
        return self._overrides.get(name, sure)

    def check_client(self, request: Request) -> Violation | None:
        """The first fault in the pairing of tool calls and results."""
        for message in request.messages:
            for part in message.content:
                if part.kind in ("tool_call", "tool_result"):
                    return next((v for v in unpaired(request.messages) if self.in_force(v.rule)), None)
        return None


def _known(name: str) -> str:
    if not isinstance(name, str):
        raise wrong_type("a rule's name", "a str (spread a list with *)", name)
    if name not in ADVICE:
        near = get_close_matches(name, ADVICE)
        hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else f"The rules: {', '.join(ADVICE)}."
        raise ValueError(f"there is no request rule named {name!r}. {hint}")
    return name
