"""Runs one test, with its Trio fixtures, in a Trio run of its own.

Fixtures follow pytest-trio's rules, but nest in one task instead of racing in several. So their order is
the same in every run, and a job ends before the fixtures that it may be using.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import trio

from .._core.harness import Harness
from .._core.lifecycle import hosting, lone_failure_nursery, raise_as_is, run_trio, watching
from .._core.verdict import add_note
from .._data.failures import HarnessError, Misuse
from .deferred import HARNESS, Deferred
from .early_report import reporting_early
from .private import active_fixtures, is_asyncio_fixture, nursery_placeholder

if TYPE_CHECKING:
    from .._explore.trial import Trial
    from .item import HarnessTest

__tracebackhide__ = True

_NURSERY = nursery_placeholder()


def run_test(
    item: HarnessTest, test: Callable[..., Awaitable[Any]], kwargs: dict[str, Any], trial: Trial | None
) -> Any:
    values = item.funcargs.values()
    clocks = {id(value): value for value in values if isinstance(value, trio.abc.Clock)}
    if len(clocks) > 1:
        raise Misuse(f"a test can have one clock, but its fixtures give {len(clocks)}")
    instruments = [value for value in values if isinstance(value, trio.abc.Instrument)]
    opened: list[Harness] = []

    async def main() -> Any:
        with watching(trial.given.seed if trial else item.config.getoption("llm_seed"), trial) as harness:
            item.timeline = harness.timeline
            opened.append(harness)
            return await _Fixtures(harness).run(item, test, kwargs)

    try:
        return run_trio(main, next(iter(clocks.values()), None), instruments)
    except Exception as error:
        if opened and opened[0]._world.asyncio is not None:
            _note_other_loops(item, error)
        raise


def _note_other_loops(item: HarnessTest, error: Exception) -> None:
    for definition in active_fixtures(item):
        if is_asyncio_fixture(definition.func):
            add_note(
                error,
                f"The fixture {definition.argname!r} is on pytest-asyncio's loop, which stands still during "
                "the test. If it has tasks of its own, open it with harness.enter_asyncio(...) instead.",
            )


class _Fixtures:
    """The Trio fixtures of one run."""

    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._values: dict[Deferred, Any] = {HARNESS: harness}
        self._stack = AsyncExitStack()

    async def run(
        self, item: HarnessTest, test: Callable[..., Awaitable[Any]], kwargs: dict[str, Any]
    ) -> Any:
        recipes = [value for value in item.funcargs.values() if type(value) is Deferred]
        sees_item = any("request" in recipe._kwargs for recipe in recipes)
        results = []
        async with self._stack:
            with reporting_early(item) if sees_item else nullcontext():
                for recipe in recipes:
                    if not _uses_harness(recipe):
                        await self._build(recipe)
                await self._stack.enter_async_context(hosting(self._harness))
                for recipe in recipes:
                    await self._build(recipe)
                results.append(await test(**await self._resolve(kwargs)))
        if not results and not self._harness._world.ledger.errors:
            raise HarnessError("a fixture's cancel scope cut the test short, and raised no error")
        return next(iter(results), None)

    async def _resolve(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        resolved = {}
        for name, value in kwargs.items():
            if type(value) is Deferred:
                value = await self._build(value)
            if value is _NURSERY:  # each user gets a nursery of its own
                value = await self._stack.enter_async_context(lone_failure_nursery())
            resolved[name] = value
        return resolved

    async def _build(self, recipe: Deferred) -> Any:
        if recipe not in self._values:
            value = recipe._function(**await self._resolve(recipe._kwargs))
            if inspect.isasyncgen(value) or inspect.isgenerator(value):
                value = await self._stack.enter_async_context(_yielded(recipe._name, value))
            elif inspect.iscoroutine(value):
                value = await value
            self._values[recipe] = value
        return self._values[recipe]


def _uses_harness(recipe: Deferred) -> bool:
    return recipe is HARNESS or any(type(v) is Deferred and _uses_harness(v) for v in recipe._kwargs.values())


@asynccontextmanager
async def _yielded(name: str, generator: Any) -> AsyncIterator[Any]:
    """A yield fixture. It never sees the test's failure, only a cancellation, which its scopes must."""
    manager: Any = asynccontextmanager if inspect.isasyncgen(generator) else contextmanager
    failure: BaseException | None = None
    try:
        async with AsyncExitStack() as stack:
            block = manager(lambda: generator)()
            is_async = manager is asynccontextmanager
            value = await stack.enter_async_context(block) if is_async else stack.enter_context(block)
            try:
                yield value
            except BaseException as error:
                cancelled, failure = _split_cancellation(error)
                if cancelled is not None and is_async:
                    raise cancelled from None
                failure = error
    except BaseException as error:
        if failure is None:
            raise
        if _split_cancellation(error)[1] is not None:
            message = f"the test failed, and so did the teardown of the fixture {name!r}"
            raise BaseExceptionGroup(message, [failure, error]) from None
    if failure is not None:
        raise_as_is(failure)


def _split_cancellation(error: BaseException) -> tuple[BaseException | None, BaseException | None]:
    if isinstance(error, BaseExceptionGroup):
        return error.split(trio.Cancelled)
    return (error, None) if isinstance(error, trio.Cancelled) else (None, error)
