"""Notes for failures that are the usual signs of a newcomer's slip."""

from __future__ import annotations

from collections.abc import Iterator
from traceback import walk_tb
from typing import TYPE_CHECKING

from .ledger import headline, leaves
from .threads import module

if TYPE_CHECKING:
    from .world import World


def hints(world: World, failure: BaseException) -> Iterator[str]:
    errors = leaves(failure)
    if any(_needs_asyncio(error) and not _ran_on_asyncio(error) for error in errors):
        yield (
            "This code needs asyncio, and ran on Trio. Run it with harness.start_asyncio(...).\n"
            "For an `async with` that lasts the whole test, use harness.enter_asyncio(...)."
        )
    if any(map(_awaited_a_job, errors)):
        yield "A job is not awaited itself. To wait for its end, use `await job.result()`."
    if not world.requests and any(map(_could_not_connect, errors)):
        yield (
            "No request reached the fake model. Build the client with sdk.openai(llm) or its like, or run "
            "the code inside `with sdk.intercept(llm):`."
        )


def _needs_asyncio(error: BaseException) -> bool:
    if isinstance(error, AttributeError):  # with trio-asyncio imported, `get_event_loop()` gives None
        return error.obj is None and error.name in ("create_future", "create_task", "run_in_executor")
    signs = ("no running event loop", "received unrecognized yield message")
    return isinstance(error, RuntimeError | TypeError) and any(sign in headline(error) for sign in signs)


def _ran_on_asyncio(error: BaseException) -> bool:
    return any(module(frame).startswith(f"{__package__}.aio.") for frame, _ in walk_tb(error.__traceback__))


def _awaited_a_job(error: BaseException) -> bool:
    signs = ("Job can't be used in 'await'", "Job' object can't be awaited")  # the second is from Python 3.14
    return isinstance(error, TypeError) and any(sign in headline(error) for sign in signs)


def _could_not_connect(error: BaseException) -> bool:
    """Or did connect, to a real provider that refused a dummy key."""
    return type(error).__name__ in ("APIConnectionError", "ConnectError", "AuthenticationError")
