"""How asyncio code waits for the fake model, a stub or a gate."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any, TypeVar

import trio

from .generators import finalising
from .loop import Loop

__tracebackhide__ = True

T = TypeVar("T")


class AsyncioSide:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def checkpoint(self) -> Awaitable[None]:
        return self._loop.lag.io()

    async def run(self, trio_fn: Callable[[], Awaitable[T]]) -> T:
        """Unlike `trio_as_future`, it never loses a cancellation that races with the result."""
        scope = trio.CancelScope()
        result: asyncio.Future[T] = self._loop.create_future()
        ended: asyncio.Future[None] = self._loop.create_future()

        async def helper() -> None:
            try:
                with scope:
                    value = await trio_fn()
                    if not result.done():
                        result.set_result(value)
            except Exception as error:
                if not result.done():
                    result.set_exception(error)
            finally:
                ended.set_result(None)

        self._loop.start_helper(helper)
        try:
            return await result
        except asyncio.CancelledError:
            scope.cancel()
            await _outlast(ended)
            raise

    async def shielded(self, async_fn: Callable[[], Awaitable[T]]) -> T:
        callee = asyncio.ensure_future(async_fn())
        cancellation = await _outlast(callee)
        if cancellation is not None:  # asyncio would not raise it again at the next await, as Trio does
            raise cancellation from None if callee.cancelled() else callee.exception()
        return callee.result()

    def in_garbage_collection(self) -> bool:
        return finalising.get()


async def _outlast(future: asyncio.Future[Any]) -> asyncio.CancelledError | None:
    """Wait for a future to its end. Returns the cancellation that came meanwhile."""
    cancellation = None
    # A cancelled anyio scope cancels again on every turn of the loop, so that time would never pass.
    anyio = sys.modules.get("anyio")
    with anyio.CancelScope(shield=True) if anyio and not future.done() else nullcontext():
        while not future.done():
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError as error:
                cancellation = error
    return cancellation
