"""Keeping the requests of a long conversation without keeping its history once for each turn."""

from __future__ import annotations

from collections import UserList
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from .._data.http import HttpRequest
from .._data.request import Message, Request

if TYPE_CHECKING:
    from .call import Call

MESSAGES_PER_BLOCK = 32
BYTES_PER_BLOCK = 4096

MessageBlocks = tuple[tuple[Message, ...], ...]


class Archive:
    """Cuts histories and bodies into blocks. Turns that begin alike share those blocks."""

    def __init__(self) -> None:
        self._messages: dict[tuple[int, str], tuple[Message, ...]] = {}
        self._bytes: dict[bytes, bytes] = {}

    def pack_request(self, request: Request) -> tuple[Request, MessageBlocks]:
        blocks = []
        for start in range(0, len(request.messages), MESSAGES_PER_BLOCK):
            block = request.messages[start : start + MESSAGES_PER_BLOCK]
            key = (start, block[0].text)  # a message may hold dicts, so it has no hash
            if not _same(self._messages.get(key), block):
                self._messages[key] = block
            blocks.append(self._messages[key])
        return replace(request, messages=()), tuple(blocks)

    def pack_http(self, http: HttpRequest) -> tuple[HttpRequest, tuple[bytes, ...]]:
        blocks = [http.body[i : i + BYTES_PER_BLOCK] for i in range(0, len(http.body), BYTES_PER_BLOCK)]
        return replace(http, body=b""), tuple(map(self._bytes.setdefault, blocks, blocks))


def _same(left: object, right: object) -> bool:
    try:
        return left == right
    except Exception:  # a message's `native` is the user's object, and may refuse to be compared
        return False


def unpack_request(request: Request, blocks: MessageBlocks) -> Request:
    return replace(request, messages=tuple(chain.from_iterable(blocks)))


def unpack_http(http: HttpRequest, blocks: tuple[bytes, ...]) -> HttpRequest:
    return replace(http, body=b"".join(blocks))


class Requests(UserList[Request]):
    """A list of the requests so far. Its length and one item cost nothing, however many there are."""

    def __init__(self, requests: Iterable[Request] | None = None, calls: list[Call] | None = None) -> None:
        self._calls = calls or []
        self._count = len(self._calls)
        if calls is None:
            super().__init__(requests)

    def __getattr__(self, name: str) -> Any:
        if name != "data":
            raise AttributeError(name)
        self.data = [call.request for call in self._calls[: self._count]]
        return self.data

    def __len__(self) -> int:
        return len(self.data) if "data" in vars(self) else self._count

    def __getitem__(self, index: Any) -> Any:
        if "data" in vars(self):
            return self.data[index]
        if isinstance(index, slice):
            return [self._calls[number].request for number in range(self._count)[index]]
        if not -self._count <= index < self._count:
            raise IndexError(f"there is no request at index {index}: {self._count} arrived")
        return self._calls[index % self._count].request
