"""Every combination of choices, once each, and how shards divide them.

The tree is known only by running it: each run shows the choices that follow the picks it was given.
"""

from collections.abc import Iterator
from typing import NamedTuple

from .choice import Choice


class Shard(NamedTuple):
    number: int = 0
    total: int = 1


class Branch(NamedTuple):
    choices: list[Choice]
    """What the run must repeat. It takes option 0 from there on."""
    own: bool = True
    """If not, another shard answers for it, and this one runs it only to see what lies below."""
    width: int = 0
    """If every shard runs it: about how many such runs there are beside it. Otherwise 0."""


class Tree:
    """Depth first, so that it holds one path at a time, and the simplest run of each failure comes first."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._dealt = -1
        self._path: list[Iterator[Branch]] = [iter([Branch([], self._deal(), 1)])]

    def __iter__(self) -> Iterator[Branch]:
        while self._path:
            if (branch := next(self._path[-1], None)) is None:
                self._path.pop()
            else:
                yield branch

    def grow(self, branch: Branch, choices: list[Choice]) -> None:
        """Add what the latest branch's run was offered."""
        self._path.append(self._below(branch, choices))

    def _below(self, parent: Branch, choices: list[Choice]) -> Iterator[Branch]:
        first = len(parent.choices)
        widths = [parent.width]
        for choice in choices[first:]:
            widths.append(widths[-1] * choice.count if widths[-1] <= self._shard.total * 2 else 0)
        for index in reversed(range(first, len(choices))):
            choice, width = choices[index], widths[index - first + 1]
            # A few large subtrees cannot be dealt evenly, so all shards go down into them.
            shared = index < len(choices) - 1 and 0 < width <= self._shard.total * 2
            for option in range(1, choice.count):
                own = not parent.width or self._deal()
                if own or shared:
                    yield Branch([*choices[:index], choice.taking(option)], own, width if shared else 0)

    def _deal(self) -> bool:
        self._dealt += 1
        return self._dealt % self._shard.total == self._shard.number
