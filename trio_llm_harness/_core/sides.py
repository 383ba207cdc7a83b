"""The event loop that a caller of the fake model, a stub or a gate is running on."""

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

import trio

from .trio_internals import in_garbage_collection

__tracebackhide__ = True

T = TypeVar("T")


class Side(Protocol):
    def checkpoint(self) -> Awaitable[None]:
        """Let other tasks run, and notice a cancellation."""

    def run(self, trio_fn: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Wait for something that blocks on Trio. Cancelling the caller cancels it."""

    async def shielded(self, async_fn: Callable[[], Awaitable[T]]) -> T:
        """Run code of the caller's own side to its end, even if the caller is cancelled."""

    def in_garbage_collection(self) -> bool:
        """Whether the caller is the finaliser of an abandoned async generator."""


class TrioSide:
    checkpoint = staticmethod(trio.lowlevel.checkpoint)
    in_garbage_collection = staticmethod(in_garbage_collection)

    def run(self, trio_fn: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        return trio_fn()

    async def shielded(self, async_fn: Callable[[], Awaitable[T]]) -> T:
        with trio.CancelScope(shield=True):
            result = await async_fn()
        return result  # noqa: RET504 (mypy does not know that this scope is never cancelled)


TRIO: Side = TrioSide()
