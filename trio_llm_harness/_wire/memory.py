"""What one fake model keeps between requests."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .history import Entry


class Memory:
    __slots__ = ("decoded", "issued", "latest")

    def __init__(self) -> None:
        self.decoded: defaultdict[object, dict[Any, Any]] = defaultdict(dict)
        """For each reader, what it made of each input. History repeats, and is decoded and stored once."""
        self.latest: dict[object, tuple[bytes, Sequence[Entry]]] = {}
        """For each reader, the last list that it was given, and its entries."""
        self.issued: defaultdict[str, dict[Any, Any]] = defaultdict(dict)
        """For each kind of thing that the server hands out, such as signatures, what it knows of each."""
