"""Checks and copies for the plain values that users hand to the library."""

import math
import re
import reprlib
import types
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

__tracebackhide__ = True

T = TypeVar("T")

ProviderMetadata: TypeAlias = dict[str, dict[str, Any]]

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Repr(reprlib.Repr):
    """Leaves out addresses, which would make two runs' timelines differ."""

    def repr_instance(self, x: object, level: int) -> str:
        try:
            text = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(x))
        except Exception:
            return f"<{type(x).__name__}>"
        half = (self.maxother - 3) // 2
        return text if len(text) <= self.maxother else f"{text[:half]}...{text[-half:]}"


_repr = Repr()
_repr.maxstring = _repr.maxother = 80


def brief(value: object) -> str:
    """A one-line `repr` that stays short however large the value is."""
    return _repr.repr(value).replace("\n", "\\n")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def wrong_type(what: str, expected: str, value: object) -> TypeError:
    return TypeError(f"{what} must be {expected}, not {type(value).__name__} {brief(value)}")


def snapshot(value: T) -> T:
    """Copy nested dicts and lists, so that later changes to the original do not show."""
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}  # type: ignore[return-value]
    if isinstance(value, list):
        return [snapshot(item) for item in value]  # type: ignore[return-value]
    return value


def check_seconds(what: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise wrong_type(what, "a number of seconds", value)
    if not 0 <= value < math.inf:
        raise ValueError(f"{what} must be a finite, non-negative number of seconds, not {value}")
    return value


def check_count(what: str, value: object, *, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise wrong_type(what, "a whole number", value)
    if value < least:
        raise ValueError(f"{what} must be at least {least}, not {value}")
    return value


def check_choice(what: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {brief(value)}")


def check_headers(headers: Mapping[str, object] | None) -> dict[str, str]:
    """The headers with their names in lower case and their values as text."""
    if not isinstance(headers, Mapping | None):
        raise wrong_type("headers", "a dict", headers)
    checked = {str(name).lower(): str(value) for name, value in (headers or {}).items()}
    for name, value in checked.items():
        if not is_header(name, value):
            raise ValueError(f"HTTP cannot carry the header {name!r}: {brief(value)}. Use one line of ASCII.")
    return checked


def is_header(name: str, value: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name)) and value.isascii() and value.isprintable()


def not_async(what: str, value: T) -> T:
    """A predicate's result. A coroutine is always true, so the predicate would always hold."""
    if isinstance(value, types.CoroutineType):
        value.close()
        raise TypeError(f"{what} must be a plain function, not an async one")
    return value


def check_function(what: str, value: object) -> None:
    """Refuse what cannot be called, above all `fn(x)` written where `fn` was meant."""
    if callable(value):
        return
    if hasattr(value, "cr_frame"):
        name = value.__name__  # type: ignore[attr-defined]
        value.close()  # type: ignore[attr-defined]  # or Python adds a "never awaited" warning
        raise TypeError(
            f"{what} must be a function, but got the coroutine that calling {name}(...) made. "
            f"Pass {name} itself, without calling it."
        )
    raise wrong_type(what, "a function", value)
