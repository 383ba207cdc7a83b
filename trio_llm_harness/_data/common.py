"""Small values that events, requests and replies share."""

from typing import Any, Literal, get_args

import msgspec
from msgspec.structs import astuple, force_setattr

from .values import ProviderMetadata, check_choice, check_count, snapshot

__tracebackhide__ = True

Normalized = Literal["stop", "length", "tool_calls", "content_filter", "error", "unknown"]
ResultType = Literal["json", "text", "error", "content"]

_NORMALIZED = get_args(Normalized)
_RESULT_TYPES = get_args(ResultType)


class Value(msgspec.Struct, frozen=True, repr_omit_defaults=True):
    """The base of every frozen struct in the library."""


class Word(Value, frozen=True, eq=False):
    """A struct that stands for the word in its first field, and is equal to that word."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, type(self)):
            return astuple(self) == astuple(other)
        return str(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        word: str = astuple(self)[0]
        return word


class FinishReason(Word, frozen=True):
    """Why a turn ended. It equals its `normalized` word, so `reason == "stop"` works."""

    normalized: Normalized
    raw: str | None = None
    """The provider's own word. If given, it is what goes on the wire."""

    def __post_init__(self) -> None:
        check_choice("a finish reason", self.normalized, _NORMALIZED)


class Usage(Value, frozen=True):
    """Token counts. `None` means not reported, which differs from zero.

    `input_tokens` includes cache reads and writes, and `output_tokens` includes reasoning.
    `total_tokens` and `non_cached_input_tokens` are worked out when the others imply them.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    non_cached_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None
    reasoning_tokens: int | None = None
    context_tokens: int | None = None
    provider_metadata: ProviderMetadata | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__[:-1]:
            if (count := getattr(self, name)) is not None:
                check_count(name, count)
        if self.cache_read_input_tokens is not None or self.cache_write_input_tokens is not None:
            self._account_for_cache()
        if self.total_tokens is None and (self.input_tokens is not None or self.output_tokens is not None):
            force_setattr(self, "total_tokens", (self.input_tokens or 0) + (self.output_tokens or 0))

    def _account_for_cache(self) -> None:
        cached = (self.cache_read_input_tokens or 0) + (self.cache_write_input_tokens or 0)
        if self.input_tokens is None:
            if self.non_cached_input_tokens is not None:
                force_setattr(self, "input_tokens", self.non_cached_input_tokens + cached)
        elif self.non_cached_input_tokens is None:
            force_setattr(self, "non_cached_input_tokens", max(0, self.input_tokens - cached))

    @property
    def visible_output_tokens(self) -> int:
        """Output tokens less reasoning tokens, never below zero."""
        return max(0, (self.output_tokens or 0) - (self.reasoning_tokens or 0))


class Result(Value, frozen=True):
    """What a tool gave back. For `"content"`, `value` is a tuple of text and media parts."""

    type: ResultType
    value: Any

    def __post_init__(self) -> None:
        check_choice("a result's type", self.type, _RESULT_TYPES)
        value = tuple(self.value) if self.type == "content" else snapshot(self.value)
        force_setattr(self, "value", value)

    @classmethod
    def of(cls, value: object) -> "Result":
        """Text for a `str`, an error for an exception, JSON for anything else."""
        if isinstance(value, Result):
            return value
        if isinstance(value, BaseException):
            return cls("error", str(value))
        return cls("text" if isinstance(value, str) else "json", value)


def check_compaction(encrypted: str | None, text: str | None) -> None:
    if encrypted is not None and text is not None:
        raise ValueError("a compaction holds either encrypted= or text=, not both")
