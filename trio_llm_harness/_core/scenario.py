"""Scenarios: a job whose requests the test answers one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Generic, TypeVar

import trio

from .._data.failures import Misuse, UnhandledRequest
from .._data.request import describe_request
from .call import Call
from .endpoint import StaleAnswer
from .job import Job
from .sites import Site, where

if TYPE_CHECKING:
    from .world import World

__tracebackhide__ = True

T = TypeVar("T")


class Scenario(Generic[T]):
    """What `harness.scenario` returns. It can be entered once."""

    def __init__(self, world: World, start: Callable[[], Job[T]], site: Site) -> None:
        self._world = world
        self._start = start
        self._site = site
        world.unentered[self] = (
            "a scenario was made and never entered, so it ran nothing. Use `async with`.",
            site,
        )
        self._job: Job[T] | None = None
        self._leaving = False
        self._failure: UnhandledRequest | None = None

    async def __aenter__(self) -> Job[T]:
        if self._job is not None:
            raise Misuse("a scenario cannot be entered twice: call harness.scenario(...) again")
        self._world.unentered.pop(self, None)
        await trio.lowlevel.checkpoint_if_cancelled()
        self._earlier = {endpoint: len(endpoint._calls) for endpoint in self._world.endpoints}
        self._job = self._start()
        self._world.scenarios.append(self)
        return self._job

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        assert self._job is not None
        try:
            if error is None:
                await self._finish(self._job)
        finally:
            with trio.CancelScope(shield=True):
                try:
                    await self._job.interrupt()
                finally:
                    self._world.scenarios.remove(self)
        if self._failure is not None and error is None:
            raise self._failure
        # An answer is refused when its caller has died, and then the death is the news.
        stands_in = error is None or isinstance(error, StaleAnswer)
        if stands_in and self._job in self._world.unread and (failure := self._job.error) is not None:
            raise failure

    async def _finish(self, job: Job[T]) -> None:
        self._leaving = True
        await self._world.watch.advance(0)
        if job in self._world.unread:
            return
        if all(scenario._leaving for scenario in self._world.scenarios):
            for call in self._calls():
                # A request that its caller gave up on is no fault if the test took it, or interrupted it.
                unseen = call._awaiting is not None and call._taken_at is None and call._end == "abandoned"
                if call._awaiting or (unseen and not call._delivered and not job._scope.cancel_called):
                    self._unhandled(call)
                    return
        await job._ended(blames_jobs=True)

    def _calls(self) -> Iterator[Call]:
        """The model requests made since the scenario began."""
        for endpoint in self._world.endpoints:
            yield from (c for c in endpoint._calls[self._earlier.get(endpoint, 0) :] if isinstance(c, Call))

    def _unhandled(self, call: Call) -> UnhandledRequest:
        begun = call._player is not None and call._player.feed is not None and call._player.feed.begun
        fix = "End it with call.end()" if begun else "Answer it with (await llm.next_call()).respond(...)"
        error = UnhandledRequest(
            f"{call.label} was not handled by the scenario at {where(self._site)}.\n"
            f"  it asks: {describe_request(call.request)}\n"
            f"{fix} before the block ends, or find out why the code made it."
        )
        self._failure = self._failure or error
        assert self._job is not None
        self._job.cancel()
        return self._world.ledger.record(error)
