"""Failing clearly when a private name of another library has moved."""

import sys
from operator import attrgetter
from types import CodeType

__tracebackhide__ = True

PYTHON = f"Python {sys.version.split()[0]}"


def moved(library: str, name: str) -> RuntimeError:
    """`library` includes its version, where that is known."""
    return RuntimeError(
        f"trio_llm_harness does not work with {library}, which lacks the private name {name!r}. "
        "Upgrade trio_llm_harness, or use another version."
    )


def require(library: str, owner: object, *paths: str) -> None:
    for path in paths:
        try:
            attrgetter(path)(owner)
        except AttributeError:
            raise moved(library, path) from None


def require_variables(library: str, code: CodeType, *names: str) -> None:
    """In a frame, a variable that was renamed would look just like one that has no value yet."""
    for name in names:
        if name not in code.co_varnames and name not in code.co_cellvars:
            raise moved(library, f"{code.co_qualname}.<locals>.{name}")
