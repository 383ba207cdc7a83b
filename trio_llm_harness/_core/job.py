"""Jobs: the code under test, running beside the test."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import outcome
import trio

from .._data.failures import JobCancelled, Stalled
from .._data.values import check_function
from .ledger import headline, without_aborts
from .sites import Site, direct_caller, user_caller, where
from .waits import Room, Waiter, notify

if TYPE_CHECKING:
    from .world import World

__tracebackhide__ = True

T = TypeVar("T")


def function_name(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def call_async(
    what: str, async_fn: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any
) -> Awaitable[T]:
    """Call a function that must be async, so that a mistake shows at the line that made it."""
    check_function(what, async_fn)
    pending = async_fn(*args, **kwargs)
    if inspect.isawaitable(pending):
        return pending
    name = function_name(async_fn)
    if isinstance(pending, Job):
        pending._site = user_caller()
        raise TypeError(
            f"{what} must be an async function, but {name} starts a job of its own. Call it directly. "
            f"For a scenario, pass its job: harness.scenario({name}(...))."
        )
    if inspect.isasyncgen(pending):
        raise TypeError(f"{name} is an async generator: pass an async function that iterates over it")
    raise TypeError(
        f"{what} must be an async function, but {name} returned {type(pending).__name__}. "
        "For blocking code, pass trio.to_thread.run_sync and then the function."
    )


class Job(Generic[T]):
    """An async function running in the harness's nursery, in a cancel scope of its own.

    If it fails and nobody reads `result()`, `outcome()` or `error`, its exception fails the test.
    """

    def __init__(self, world: World, name: str, site: Site | None) -> None:
        world.open_nursery()
        world.jobs += 1
        if world.jobs > world.limits.jobs:
            raise world.ledger.stall or world.ledger.record(
                Stalled(
                    f"job {name} (started at {where(site)}) passes limits.jobs ({world.limits.jobs:,}).\n"
                    "Look for a job that is restarted for ever, or raise harness.limits.jobs."
                )
            )
        self._world = world
        self._site = site
        self.label = f"job {world.unique(name)}"
        self._name = name
        self._scope = trio.CancelScope()
        self._result: outcome.Value[T] | outcome.Error | None = None
        self._traceback: Any = None
        self._cancelled = False
        self._room: Room = {}
        self._trio_task: trio.lowlevel.Task | None = None

    @property
    def done(self) -> bool:
        """Whether it has ended, in any way."""
        return self._result is not None

    @property
    def cancelled(self) -> bool:
        """Whether a cancellation ended it. A job that caught one and returned was not cancelled."""
        return self._cancelled

    @property
    def error(self) -> BaseException | None:
        """The exception it failed with. It is `None` for a running, successful or cancelled job."""
        self._world.unread.pop(self, None)
        if isinstance(self._result, outcome.Error) and not self._cancelled:
            return self._result.error.with_traceback(self._traceback)
        return None

    async def result(self) -> T:
        """Wait for the end. Return its value, or raise its very exception, or `JobCancelled`."""
        result = await self.outcome()
        if isinstance(result, outcome.Error):
            raise result.error
        return result.value

    async def outcome(self) -> outcome.Value[T] | outcome.Error:
        """Wait for the end, and return a fresh `outcome.Value` or `outcome.Error`."""
        await self._ended(blames_jobs=True)
        assert self._result is not None
        if isinstance(self._result, outcome.Value):
            return outcome.Value(self._result.value)
        return outcome.Error(self.error or self._result.error)

    def cancel(self) -> None:
        """Cancel it, without waiting. It does nothing to a job that has ended."""
        if not self.done and not self._scope.cancel_called:
            self._world.timeline._add(self, "interrupted")
            self._scope.cancel()

    async def interrupt(self) -> None:
        """Cancel it and wait for its clean-up. It never raises the job's failure."""
        self.cancel()
        await self._ended(blames_jobs=False)

    async def interrupt_anywhere(self, action: Callable[[], object] | None = None) -> bool:
        """Under `explore`: call `action` at one checkpoint of the job or its child tasks, or at none.

        Each run picks another. The default action is `cancel`; an async one is started as a job. It
        returns, once the job has ended, whether the action was called.
        """
        explorer = self._world.need_explorer("job.interrupt_anywhere")
        if action is not None:
            check_function("action", action)
        return await explorer.interrupt(self, action or self.cancel, direct_caller())

    def __repr__(self) -> str:
        return f"<{self.label}, {self._ending() if self.done else 'running'}>"

    def _start(self, pending: Awaitable[T]) -> None:
        self._world.open_nursery().start_soon(self._run, pending, name=f"job {self._name}")
        self._world.running[self] = None
        self._world.timeline._add(self, "started")

    async def _run(self, pending: Awaitable[T]) -> None:
        self._trio_task = trio.lowlevel.current_task()
        try:
            with self._scope:
                self._result = outcome.Value(await pending)
        except Exception as error:
            self._fail(error)
        except BaseException as error:
            # Ctrl-C, pytest.fail and the nursery's own cancellation are not the job's to keep.
            rest = without_aborts(error)
            if isinstance(rest, BaseExceptionGroup):
                own, rest = rest.split(Exception)
                if own is not None:
                    self._fail(own)
            if rest is not None:
                raise rest from rest.__cause__
        finally:
            if self._result is None:
                self._cancelled = True
                self._result = outcome.Error(JobCancelled(f"{self.label} was cancelled, so it has no result"))
            del self._world.running[self]
            self._world.watch.progress()
            self._world.timeline._add(self, self._ending())
            notify(self._room)

    def _fail(self, error: Exception) -> None:
        self._result, self._traceback = outcome.Error(error), error.__traceback__
        self._world.unread[self] = None

    async def _ended(self, *, blames_jobs: bool, within: float | None = None) -> None:
        waiter = Waiter(
            lambda: self._result,
            lambda: f"for {self.label} to {'finish its clean-up' if self._scope.cancel_called else 'end'}",
            passes_time=not blames_jobs,
            blames_jobs=blames_jobs,
        )
        await self._world.watch.wait(waiter, self._room, within)

    def _ending(self) -> str:
        if self._cancelled:
            return "cancelled"
        return "failed" if isinstance(self._result, outcome.Error) else "finished"

    def _foreign_tasks(self) -> list[str]:
        """For a stall report: where it waits, in tasks that are not Trio's."""
        return []

    def _narrate(self, kind: str) -> str:
        if kind == "failed" and isinstance(self._result, outcome.Error):
            return f"failed: {headline(self._result.error)}"
        if kind == "started" and self._site is not None:
            return f"started at {where(self._site)}"
        return kind
