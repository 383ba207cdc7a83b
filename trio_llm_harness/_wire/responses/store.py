"""What the server holds: responses to continue from, and the items that it issued."""

from collections.abc import Sequence
from typing import Any

import msgspec

from ..._data.common import Value
from ..history import Entry, Reader, read_one
from ..memory import Memory
from ..reading import Json, get, need
from ..writing import dumps


class Item(Value, frozen=True):
    """What the rules need to know of an item."""

    id: str = ""
    call_id: str = ""
    encrypted: bool = False


NAMELESS = Item()
_UNSEEN = Entry("item_reference", facts=NAMELESS)
"""Stands for history that this fake did not issue, and so cannot judge."""


class Stored(msgspec.Struct, eq=False):
    """One response. It links to the one that it continued, so a chain holds each item once."""

    parent: "Stored | None"
    input: Sequence[Entry]
    output: dict[int, Json] = {}
    """Its finished items, by position. A stream that was cut has only some."""
    entries: list[Entry] = []
    """`output`, as far as it has been decoded."""


class Store:
    __slots__ = ("conversations", "items", "memory", "reasoning_before", "responses")

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.responses: dict[str, Stored | None] = memory.issued["responses"]
        """`None` stands for a response that was made with `store=False`."""
        self.conversations: dict[str, Stored] = memory.issued["conversations"]
        self.items: dict[str, Json] = memory.issued["items"]
        self.reasoning_before: dict[str, str] = memory.issued["reasoning before"]

    def parent(self, options: Json) -> Stored | None:
        """The response that a request with these options continues."""
        if previous := get(options, "previous_response_id", str):
            return self.responses.get(previous) or Stored(None, [_UNSEEN])
        if conversation := conversation_id(options):
            return self.conversations.get(conversation) or Stored(None, [_UNSEEN])
        return None

    def chain(self, last: Stored | None, read: Reader) -> list[Entry]:
        """The whole history up to the end of a response."""
        links = []
        while last is not None:
            links.append(last)
            last = last.parent
        history: list[Entry] = []
        for link in reversed(links):
            if len(link.entries) < len(link.output):
                link.entries = [self.decode(item, read) for _, item in sorted(link.output.items())]
            history += link.input
            history += link.entries
        return history

    def decode(self, item: Any, read: Reader) -> Entry:
        return read_one("a stored item", dumps(item), read, self.memory)


def conversation_id(options: Json) -> str:
    given = options.get("conversation")
    return need(given, "id", str) if isinstance(given, dict) else get(options, "conversation", str)
