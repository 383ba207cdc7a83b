"""A block of a reply while it is being written."""

from typing import Any, Literal

import msgspec

from .._data.common import Result
from .._data.values import ProviderMetadata
from .reading import Json, arguments

Kind = Literal["text", "refusal", "reasoning", "call", "hosted", "compaction"]


class Block(msgspec.Struct, eq=False):
    kind: Kind
    id: str
    index: int
    """Its place among the reply's blocks."""
    name: str = ""
    metadata: ProviderMetadata | None = None
    chunks: list[str] = []
    signature: str | None = None
    result: Result | None = None
    closed: bool = False
    position: int = 0
    """Its index on the wire, which also counts what is not a block."""
    prefix: bytes = b""
    """The bytes of one of its deltas, up to the text."""

    @property
    def text(self) -> str:
        return "".join(self.chunks)

    @property
    def input(self) -> Json | None:
        """A call's arguments, if they are a JSON object."""
        value = arguments(self.text)
        return value if isinstance(value, dict) else None


def hint(metadata: ProviderMetadata | None, provider: str, key: str) -> Any:
    """A setting that the script gave for one provider."""
    given = metadata and metadata.get(provider)
    return given.get(key) if isinstance(given, dict) else None
