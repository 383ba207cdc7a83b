"""Running async work to its end for a caller that blocks Trio's own thread."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from .._core.sites import quote, user_caller
from .._core.world import World
from .._data.failures import HarnessError

__tracebackhide__ = True

T = TypeVar("T")

USE_A_THREAD = (
    "Run the blocking code with `await trio.to_thread.run_sync(function)`, or asyncio's `to_thread`."
)


class Unwaiting:
    """The side of a caller that blocks Trio's own thread, so that nothing it waited for could happen."""

    def __init__(self, world: World, *, closing: bool = False, collected: bool = False) -> None:
        self._world = world
        self._closing = closing
        self._collected = collected

    async def checkpoint(self) -> None:
        pass

    async def run(self, trio_fn: Callable[[], Awaitable[Any]]) -> Any:
        if self._closing:
            return None  # what was told to stop does so by itself
        self._closing = True
        raise self._world.ledger.record(
            HarnessError(
                "a blocking client was called on Trio's own thread, and its reply has to wait (for a gate, "
                "for time or for the test). Nothing else can run until it returns, so it never would.\n"
                f"  sent from {quote(user_caller())}\n{USE_A_THREAD}"
            )
        )

    async def shielded(self, async_fn: Callable[[], Awaitable[T]]) -> T:
        return await async_fn()

    def in_garbage_collection(self) -> bool:
        return self._collected


def finish(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("work on a side that never waits was suspended")
