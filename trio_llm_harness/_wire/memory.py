"""What one fake model keeps between requests."""

from collections import defaultdict
from typing import Any


class Memory:
    __slots__ = ("decoded", "issued", "latest")

    def __init__(self) -> None:
        self.decoded: defaultdict[object, dict[Any, Any]] = defaultdict(dict)
        """For each reader, what it made of each input. History repeats, and is decoded and stored once."""
        self.latest: dict[object, tuple[bytes, Any]] = {}
        """For each reader, the last list that it was given, and its entries."""
        self.issued: defaultdict[str, dict[Any, Any]] = defaultdict(dict)
        """For each kind of thing that the server hands out, such as signatures, what it knows of each."""
