"""One explored run: makes the picks that it is given, and records what it was offered."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from random import Random
from typing import TYPE_CHECKING, Any

from trio.lowlevel import Task, in_trio_task

from .._core.sites import Site, quote, user_caller, where
from .._data.reply import Reply
from .._data.values import brief
from .choice import Choice
from .cuts import Cuts
from .plan import Kind, Plan
from .scheduler import Dictated, Scheduler
from .strands import Strands
from .sweep import NOWHERE, Checkpoint, Sweep

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._core.aio import Host
    from .._core.call import Call
    from .._core.endpoint import Endpoint, Pushed
    from .._core.job import Job
    from .._core.world import World
    from .coverage import Coverage
    from .strategies import Sampler

__tracebackhide__ = True

_LEFT_ALONE = 0.25


class Trial:
    """Past the end of its plan it takes option 0. A pick that does not fit is found out afterwards."""

    world: World

    def __init__(self, plan: Plan, sampler: Sampler | None = None) -> None:
        self.given = plan
        self.scheduler: Scheduler | None = None if plan.switches is None else Dictated(plan)
        self.choices: list[Choice] = []
        self.steps: list[str] = []
        self.failure: BaseException | None = None
        self.skip: BaseException | None = None
        self.sweeps: dict[Site, bool] = {}
        """For each `interrupt_anywhere`, whether it had a checkpoint."""
        self.lengths: dict[Site, int] = {}
        self.places: dict[Hashable, tuple[int, int]] = {}
        """Where it could have been interrupted past its plan, each with the first such choice and option."""
        self.endless: set[Site] = set()
        """The sweeps whose job, in the seed's order, did not end by itself."""
        self.left_to_stall = False
        self.pushes: list[tuple[Endpoint[Any], Pushed]] = []
        self.strands: Strands | None = None
        self._sampler = sampler
        self._open: Sweep | None = None
        self._wanted = 0
        self.breakable: list[Reply] = []
        self.broken: list[Reply] = []
        self._batch: list[Task] = []

    @property
    def plan(self) -> Plan:
        """What it really did."""
        picks = tuple(choice.pick(choice.option) for choice in self.choices)
        if self.scheduler is None:
            return Plan(self.given.seed, picks)
        return Plan(self.given.seed, picks, self.scheduler.switches, self.scheduler.strands.host is not None)

    def plan_taking(self, index: int, option: int) -> Plan:
        """Its own plan, up to one of its choices, where it takes another option."""
        plan = self.plan
        return plan._replace(picks=(*plan.picks[:index], self.choices[index].pick(option)))

    def attach(self, world: World) -> Callable[[list[Task]], None]:
        self.world = world
        order: Callable[[list[Task]], None] | None = None
        if (scheduler := self.scheduler) is not None:
            scheduler.attach(world, self.tell)
            self.strands, order, world.watch.order = scheduler.strands, scheduler.on_batch, lambda batch: None
        elif (sampler := self._sampler) is not None:
            self.strands = Strands(world.watch.body)
            order = partial(sampler.study_batch, self.strands)
        count_steps = world.watch.on_batch

        def on_batch(batch: list[Task]) -> None:
            self._batch = batch
            if order is not None:
                order(batch)
            count_steps(batch)

        return on_batch

    def meet_asyncio(self, host: Host) -> None:
        if self.scheduler is not None:
            self.scheduler.meet_asyncio(host)

    def run_newest_task_next(self) -> None:
        if in_trio_task():  # otherwise the loop is idle, and it is the only one
            self.world.watch.loop.hurry(self._batch)

    def tell(self, step: str) -> None:
        self.steps.append(step)
        self.world.timeline._add(None, "explored", step)

    def choose(self, options: Sequence[Any], site: Site) -> Any:
        chosen = options[option := self._decide("c", site, len(options))]
        name = str(chosen) if type(chosen) is Reply else getattr(chosen, "__name__", None) or brief(chosen)
        self.tell(f"chose {name} at {where(site)} (option {option + 1} of {len(options)})")
        return chosen

    def pushed(self, endpoint: Endpoint[Any], pushed: Pushed) -> None:
        self.pushes.append((endpoint, pushed))

    def scripted(self, reply: Reply) -> None:
        self.breakable.append(reply)

    def cut(self, reply: Reply, call: Call) -> Reply:
        cuts = Cuts(reply)
        if any(self._earlier_plays(reply)):
            return cuts.play(0)
        self.broken.append(reply)
        site = user_caller()
        if option := self._decide("b", site, cuts.count):
            sender = f" (sent from {quote(site)})" if site else ""
            self.tell(f"{call.label} had its reply {cuts.describe(option)}{sender}")
        return cuts.play(option)

    def _earlier_plays(self, reply: Reply) -> Iterator[bool]:
        # A reply function builds its reply anew for each retry, and that is still the same reply.
        built = all(reply is not scripted for scripted in self.breakable)
        return (reply is broken or (built and reply.source == broken.source) for broken in self.broken)

    async def interrupt(self, job: Job[Any] | None, action: Callable[[], object], site: Site) -> bool:
        sweep = Sweep(self, job, action, site)
        try:
            return await sweep.run()
        finally:
            self.lengths[site] = max(sweep.points, self.lengths.get(site, 0))

    def takes(self, sweep: Sweep, checkpoint: Checkpoint) -> bool:
        """Whether to interrupt at the sweep's next checkpoint."""
        if self._open is not sweep:
            self._wanted = self._planned("i")
            self.choices.append(Choice("i", sweep.site, 1, 0))
            self._open = sweep
        choice = self.choices[-1]
        option = choice.count
        choice.count += 1
        sweep.points += 1
        taken = self._fires(sweep, option)
        lands = taken
        if len(self.choices) > len(self.given.picks):  # later runs may branch from here
            point = (len(self.choices) - 1, option)
            is_new = self.places.setdefault((sweep.site, checkpoint.place()), point) == point
            lands = taken or is_new or self.scheduler is None
        if lands:
            choice.landings[option] = checkpoint.site()
        if taken:
            choice.option = option
        return taken

    def rescues(self, sweep: Sweep) -> bool:
        """Whether to interrupt a job that has stalled.

        A stall that only some task orders show is a deadlock, so in those it takes a pick like any other.
        """
        if self.scheduler is None:
            self.endless.add(sweep.site)
            return True
        sweep.stalls = True
        self.left_to_stall = not self.takes(sweep, NOWHERE)
        return not self.left_to_stall

    def _decide(self, kind: Kind, site: Site | None, count: int) -> int:
        option = self._option(kind, count)
        self.choices.append(Choice(kind, site, count, option))
        self._open = None
        return option

    def _planned(self, kind: Kind) -> int:
        picks, index = self.given.picks, len(self.choices)
        return picks[index].option if index < len(picks) and picks[index].kind == kind else 0

    def _option(self, kind: Kind, count: int) -> int:
        option = self._planned(kind)
        return option if option < count else 0

    def _fires(self, sweep: Sweep, option: int) -> bool:
        return option == self._wanted


class SampledTrial(Trial):
    """Draws its picks and its task order."""

    def __init__(self, seed: int, sampler: Sampler, known: Coverage) -> None:
        super().__init__(Plan(seed))
        self.scheduler = sampler.draw()
        self._random: Random = sampler.random
        self._known = known

    def _option(self, kind: Kind, count: int) -> int:
        return self._random.randrange(count)

    def _fires(self, sweep: Sweep, option: int) -> bool:
        if sweep.stalls:
            return sweep.site in self._known.endless
        if sweep.target is None:
            # Only a run that is left alone shows all that its order leads to.
            most = self._known.lengths.get(sweep.site, 0)
            sweep.target = 0 if self._random.random() < _LEFT_ALONE else self._random.randint(0, most)
        return sweep.points == sweep.target
