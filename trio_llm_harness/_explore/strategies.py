"""Ways to draw a task order, and what they learn from earlier runs. No one way finds every bug.

- A walk weighted by each task's remaining steps makes all interleavings about equally likely, so a task
  that starts far behind still catches up (URW: Zhao et al., ASPLOS 2025).
- Holding one task at one line, while the others run on, opens the window at that line wide. The lines take
  turns, so a loop of a thousand steps gets no more attention than the one `await` after it.
- Fixed priorities with a few drops find bugs that need several things in order (PCT: Burckhardt et al.,
  ASPLOS 2010).
- A plain walk stays close to what Trio does. It leaves asyncio's tasks in their own order and lets only their
  I/O lag, so that several waits can end in one turn of the loop.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from math import log
from random import Random

from trio.lowlevel import Task

from .drawn import Drawn, Strategy
from .strands import Key, Strand, Strands, lines_of

_MOST_PLACES = 1_000
_MOST_VISITS = 32
_UNTIL_ALL_BLOCK = 1e6
_ROTA = (
    "weighted",
    "hold",
    "hold",
    "weighted",
    "hold",
    "priority",
    "holds",
    "hold",
    "plain",
    "holds",
    "priority",
)
_STUDY_EVERY = 23


class Walk:
    """Each task's next step comes after an exponential wait, at a rate of its remaining steps."""

    def __init__(self, random: Random, lengths: dict[Key, int], holds: dict[Key, dict[int, float]]) -> None:
        self._random = random.random
        self._lengths = lengths
        self._holds = holds

    def meet(self, strand: Strand) -> None:
        strand.expected = self._lengths.get(strand.key, 0)
        strand.holds = self._holds.get(strand.key)

    def due(self, strand: Strand, now: float) -> float:
        left = strand.expected - strand.steps
        due = now - log(1 - self._random()) / (left if left > 0 else 1)
        return due + strand.holds.get(strand.steps, 0) if strand.holds else due


class Priorities:
    def __init__(self, random: Random, steps: int) -> None:
        self._random = random.random
        self._drops = {random.randrange(steps + 1) for _ in range(random.randint(1, 3))}
        self._ranked = 0

    def meet(self, strand: Strand) -> None:
        strand.priority = self._random()

    def due(self, strand: Strand, now: float) -> float:
        self._ranked += 1
        if self._ranked in self._drops:
            strand.priority = 1 + self._random()
        return strand.priority


class Sampler:
    """Draws the orders of one exploration. What it remembers is bounded by the test, not by the runs."""

    def __init__(self, seed: str) -> None:
        self.random = Random(seed)
        self._lengths: dict[Key, int] = {}
        self._steps = self._patience = 0
        self._places: dict[Hashable, list[tuple[Key, int]]] = {}
        self._untried: list[list[tuple[Key, int]]] = []
        self._drawn = 0
        self._has_asyncio = False

    def study(self, strands: Iterable[Strand]) -> None:
        """Note where tasks wait while they compete to run."""
        for strand in strands:
            stack = (strand.key[0], *lines_of(strand.frames()))
            if stack in self._places or len(self._places) < _MOST_PLACES:
                visits = self._places.setdefault(stack, [])
                if len(visits) < _MOST_VISITS:
                    visits.append((strand.key, strand.steps))
                else:
                    visits[self.random.randrange(1, _MOST_VISITS)] = (strand.key, strand.steps)

    def study_batch(self, strands: Strands, batch: list[Task]) -> None:
        """The same, for a run in the seed's order."""
        own = [strand for task in batch if (strand := strands[task]) is not None]
        if len(own) > 1:
            self.study(own)
        for strand in own:
            strand.steps += 1

    def learn(self, strands: Strands, *, has_asyncio: bool) -> None:
        self._has_asyncio |= has_asyncio
        if has_asyncio and strands.host is None and self._patience:
            return  # its asyncio tasks took no steps of their own
        self._lengths = {strand.key: strand.steps for strand in strands.numbered}
        self._steps = sum(self._lengths.values())
        # Only the first run sets it: a task that polls for a held one stretches a run to any limit.
        self._patience = self._patience or 1_000 + 4 * self._steps

    def draw(self) -> Drawn:
        name = _ROTA[self._drawn % len(_ROTA)]
        self._drawn += 1
        # Other choices and orders lead to other places, so some runs look for them.
        # asyncio's tasks show theirs only in a sampled run.
        studies = not self._drawn % _STUDY_EVERY or (self._has_asyncio and self._drawn == 1)
        study = self.study if studies and name != "plain" else None
        return Drawn(self._strategy(name), self._patience, study, asyncio_tasks=name != "plain")

    def _strategy(self, name: str) -> Strategy:
        random = self.random
        if name == "priority":
            return Priorities(random, self._steps)
        holds: dict[Key, dict[int, float]] = {}
        if self._places and name == "hold":
            key, steps = random.choice(self._next_place())
            holds[key] = {steps: _UNTIL_ALL_BLOCK}
        elif self._places and name == "holds":
            for visits in random.choices([*self._places.values()], k=random.randint(2, 3)):
                key, steps = random.choice(visits)
                delay = random.choice((_UNTIL_ALL_BLOCK, 1)) * random.expovariate(1)
                holds.setdefault(key, {})[steps] = delay
        return Walk(random, {} if name == "plain" else self._lengths, holds)

    def _next_place(self) -> list[tuple[Key, int]]:
        if not self._untried:
            self._untried = self.random.sample([*self._places.values()], len(self._places))
            # The last goes first: lines that are passed once, then loops, then starts, which walks cover.
            self._untried.sort(key=lambda visits: (visits[0][1] > 0, len(set(visits)) == len(dict(visits))))
        return self._untried.pop()
