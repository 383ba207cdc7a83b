"""The record of one choice that a run made."""

import linecache
import zlib

from .._core.sites import Site, where
from .._data.values import plural
from .plan import VERBS, Kind, Pick


class Choice:
    """For an interrupt it covers a stretch of checkpoints, up to the run's next other choice.

    So what it offers never depends on a later pick, and the choices of all runs form a tree.
    """

    __slots__ = ("count", "kind", "landings", "option", "site")

    def __init__(self, kind: Kind, site: Site | None, count: int, option: int) -> None:
        self.kind = kind
        self.site = site
        self.count = count
        """How many options it has. For an interrupt: one for none, and one for each checkpoint so far."""
        self.option = option
        self.landings: dict[int, Site | None] = {}
        """The line of each checkpoint that may be needed, by option."""

    def pick(self, option: int) -> Pick:
        if self.kind != "i":
            return Pick(self.kind, option, self.count)
        site = self.landings.get(option)
        line = linecache.getline(*site).strip() if site else ""
        return Pick("i", option, zlib.crc32(line.encode()) % 1000)

    def __str__(self) -> str:
        if self.kind != "i":
            detail = f"with {plural(self.count, 'option')}"
        elif self.option:
            detail = f"with checkpoint {self.option} at {where(self.landings.get(self.option))}"
        else:
            detail = f"with {plural(self.count - 1, 'checkpoint')}"
        return f"{VERBS[self.kind]} at {where(self.site)}, {detail}"

    def taking(self, option: int) -> "Choice":
        """What a run that takes another option here should record."""
        other = Choice(self.kind, self.site, option + 1 if self.kind == "i" else self.count, option)
        other.landings[option] = self.landings.get(option)
        return other

    def repeats(self, other: "Choice") -> bool:
        mine = (self.kind, self.site, self.count, self.option, self.landings.get(self.option))
        return mine == (other.kind, other.site, other.count, other.option, other.landings.get(other.option))
