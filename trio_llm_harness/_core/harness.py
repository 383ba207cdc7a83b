"""The harness: the verbs of a test."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, ParamSpec, TypeVar, overload

import trio

from .._data.failures import HarnessError
from .._data.values import check_function, check_seconds, not_async, wrong_type
from .entered import Entered
from .expect import Expectation
from .gate import Gate
from .job import Job, call_async, function_name
from .limits import Limits
from .llm import FakeLLM
from .patch_time import patch_time
from .scenario import Scenario
from .sites import direct_caller
from .stub import Stub, make_stub
from .timeline import Timeline
from .waits import Waiter
from .world import World

__tracebackhide__ = True

T = TypeVar("T")
E = TypeVar("E", bound=HarnessError)
P = ParamSpec("P")


class Harness:
    """Owns one test's nursery, clock, fake models, gates and stubs.

    Get one from the `harness` fixture, `run` or `open_harness`.
    """

    llm: FakeLLM
    """The fake model."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.llm = FakeLLM(world)

    @property
    def limits(self) -> Limits:
        """The settable bounds behind `Stalled`."""
        return self._world.limits

    @property
    def timeline(self) -> Timeline:
        """Everything that has happened, with virtual times."""
        return self._world.timeline

    @property
    def now(self) -> float:
        """Virtual seconds since the harness opened."""
        return self._world.clock.since_open(self._world.clock.read())

    @property
    def nursery(self) -> trio.Nursery:
        """For code that needs a nursery. Its tasks are cancelled at the end; a crash fails the test."""
        return self._world.open_nursery()

    def new_llm(self, name: str) -> FakeLLM:
        """Another fake model, with a script of its own."""
        if not isinstance(name, str):
            raise wrong_type("a model's name", "a str", name)
        return FakeLLM(self._world, name)

    def start(self, async_fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> Job[T]:
        """Run `async_fn(*args, **kwargs)` beside the test. It begins at the test's next `await`."""
        job: Job[T] = Job(self._world, function_name(async_fn), direct_caller())
        job._start(call_async("what start runs", async_fn, *args, **kwargs))
        return job

    def start_asyncio(
        self, async_fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Job[T]:
        """Like `start`, for code that needs asyncio. It runs on the same virtual clock."""
        from .aio import start_job  # imports asyncio, which other tests should not pay for

        return start_job(self._world, direct_caller(), async_fn, args, kwargs)

    @overload
    def scenario(self, job: Job[T], /) -> Scenario[T]: ...
    @overload
    def scenario(
        self, async_fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Scenario[T]: ...
    def scenario(
        self, async_fn: Job[T] | Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any
    ) -> Scenario[T]:
        """`async with` this to start a job whose unscripted requests wait for `llm.next_call()`.

        Leaving waits for the job and raises its failure; an exception in the block cancels it. A request
        that is left unanswered, or made later, raises `UnhandledRequest`.

        For asyncio code, pass the job itself: `harness.scenario(harness.start_asyncio(agent, "hi"))`.
        """
        self._world.check_open()
        site = direct_caller()
        if isinstance(async_fn, Job):
            if args or kwargs:
                raise TypeError(f"{async_fn.label} has been started, so scenario takes no arguments for it")
            return Scenario(self._world, lambda: async_fn, site)
        check_function("what scenario runs", async_fn)

        def start() -> Job[T]:
            job = self.start(async_fn, *args, **kwargs)
            job._site = site
            return job

        return Scenario(self._world, start, site)

    async def enter(self, async_cm: AbstractAsyncContextManager[T]) -> T:
        """Enter an async context manager for the rest of the test, and return its value.

        It is left after the jobs have ended, newest first, with no exception. If leaving takes more than
        60 virtual seconds, it is cancelled.
        """
        return await Entered(self._world, async_cm, direct_caller()).value()

    async def enter_asyncio(self, async_cm: AbstractAsyncContextManager[T]) -> T:
        """Like `enter`, for one that needs asyncio, such as an application's lifespan.

        Use its value from jobs of `start_asyncio`, which share its loop.
        """
        return await Entered(self._world, async_cm, direct_caller(), on_asyncio=True).value()

    async def settle(self) -> None:
        """Wait until every other task is blocked and no thread or subprocess is busy. No time passes."""
        self._world.check_open()
        await self._world.watch.advance(0)

    async def advance(self, seconds: float) -> None:
        """Settle, move the clock by `seconds`, firing timers in order, and settle again.

        A timer within 1 ns of the target is due.
        """
        self._world.check_open()
        check_seconds("the time to advance", seconds)
        self._world.timeline._add(None, "advance", f"advances the clock by {seconds:g} s")
        await self._world.watch.advance(seconds)

    async def until(self, predicate: Callable[[], T], *, within: float | None = None) -> T:
        """Wait until `predicate()` is true, and return its value. It is tried after every task step.

        Virtual time passes, up to `within` seconds.
        """
        self._world.check_open()
        check_function("the predicate (such as `lambda: job.done`)", predicate)

        waiter = Waiter(
            lambda: not_async("the predicate", predicate()) or None,
            lambda: "for a predicate that never came true",
        )
        return await self._world.watch.wait(waiter, None, within)

    def gate(self) -> Gate[Any]:
        """A free gate, for `Reply.pause(gate)` or for `await gate.hold()` in any code."""
        return Gate(self._world, direct_caller())

    @overload
    def stub(  # type: ignore[overload-overlap]
        self, async_fn: Callable[P, Awaitable[T]], *, name: str | None = None, shield: bool = False
    ) -> Stub[P, T]: ...
    @overload
    def stub(
        self,
        async_fn: Callable[..., Awaitable[Any]] | None = None,
        *,
        name: str | None = None,
        shield: bool = False,
        spec: object = None,
    ) -> Stub: ...
    def stub(
        self,
        async_fn: Callable[..., Awaitable[Any]] | None = None,
        *,
        name: str | None = None,
        shield: bool = False,
        spec: object = None,
    ) -> Stub:
        """A recorded, gateable async function: a tool, a store, a whole agent loop.

        Args:
            async_fn: Answers the calls that the script does not. The stub takes its name and signature.
            name: The stub's name, in reports and to frameworks.
            shield: A call that has begun outlasts its caller's cancellation.
            spec: A function, method or callable Protocol to take the name and signature from.
        """
        return make_stub(self._world, async_fn, name, shield, spec)

    def patch_time(self) -> AbstractContextManager[None]:
        """In this block `time.time`, `time.monotonic` and `time.perf_counter` follow the virtual clock.

        A function that was imported earlier with `from time import ...` is not reached.
        """
        self._world.check_open()
        return self._world.block("patch_time()", patch_time(self._world.clock), direct_caller())

    def expect(self, error_type: type[E]) -> Expectation[E]:
        """The `with` block must produce this `HarnessError`, raised or only recorded. It is then forgiven.

        For `StreamLeak`, `TaskLeak` and `UnusedReply`, the end of the block counts as that of the test.
        """
        self._world.check_open()
        return Expectation(self._world, error_type, direct_caller())

    def choose(self, *options: T) -> T:
        """Under `explore`: each option, one per run."""
        explorer = self._world.need_explorer("harness.choose")
        if not options:
            raise ValueError("choose needs at least one option")
        return explorer.choose(options, direct_caller())

    async def interrupt_anywhere(self, action: Callable[[], object]) -> bool:
        """Under `explore`: call `action` at one checkpoint of any task but the test's, or at none.

        Each run picks another. An async `action` is started as a job. It returns, once everything has
        settled, whether `action` was called.
        """
        explorer = self._world.need_explorer("harness.interrupt_anywhere")
        check_function("action", action)
        return await explorer.interrupt(None, action, direct_caller())

    def __repr__(self) -> str:
        return f"<Harness at {self.now:g} s>"
