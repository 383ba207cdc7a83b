"""The parts that a message is made of. Each copies the dicts and lists that it is given."""

from typing import Any, ClassVar

import msgspec
from msgspec.structs import force_setattr

from .common import Result, Value, check_compaction
from .values import ProviderMetadata, snapshot

__tracebackhide__ = True


class Part(Value, frozen=True):
    """The base of all message parts."""

    kind: ClassVar[str]
    """The part's name in snake case, such as `"tool_call"`."""


class _Annotated(Part, frozen=True, kw_only=True):
    cache: Any = None
    metadata: dict[str, Any] | None = None
    provider_metadata: ProviderMetadata | None = None


class TextPart(_Annotated, frozen=True):
    """Text."""

    kind = "text"
    text: str


class ReasoningPart(_Annotated, frozen=True):
    """Earlier reasoning. `encrypted` is its signature."""

    kind = "reasoning"
    text: str
    encrypted: str | None = None


class MediaPart(_Annotated, frozen=True):
    """An image or a file. `data` is its bytes, or the URL or file id that stands for it."""

    kind = "media"
    media_type: str
    data: bytes | str
    filename: str | None = None


class ToolCallPart(_Annotated, frozen=True):
    """An earlier call. Arguments that were not valid JSON are kept as their `str`."""

    kind = "tool_call"
    id: str
    name: str
    input: Any
    provider_executed: bool = False
    namespace: str | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "input", snapshot(self.input))


class ToolResultPart(_Annotated, frozen=True):
    """The answer to the call `id`. A plain value for `result` goes through `Result.of`."""

    kind = "tool_result"
    id: str
    name: str
    result: Result
    provider_executed: bool = False
    namespace: str | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "result", Result.of(self.result))

    @property
    def is_error(self) -> bool:
        """Whether it is flagged as an error. Not every wire format has such a flag."""
        return self.result.type == "error"

    @property
    def text(self) -> str:
        """The result as the model reads it, whatever its type."""
        value = self.result.value
        if self.result.type == "content":
            return text_of(value)
        return value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode()


class CompactionPart(Part, frozen=True):
    """A provider's summary that stands for earlier history."""

    kind = "compaction"
    provider: str
    id: str | None = None
    encrypted: str | None = None
    text: str | None = None

    def __post_init__(self) -> None:
        check_compaction(self.encrypted, self.text)


def text_of(parts: tuple[Part, ...]) -> str:
    return "".join([part.text for part in parts if type(part) is TextPart])
