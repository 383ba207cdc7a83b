"""The checks at the end of a test."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import TYPE_CHECKING

from .._data.failures import HarnessError, StreamLeak, UnusedReply
from .._data.values import plural
from .hints import hints
from .ledger import headline, leaves
from .sites import quote, where

if TYPE_CHECKING:
    from .world import World

_MOST_SHOWN = 5
_NOTE = "[harness] "


def stream_leak(world: World, ignored: Container[object] = ()) -> StreamLeak | None:
    leaks = [(call, site, "was never closed") for call, site in world.open_streams.items()]
    leaks += [
        (c, site, "was closed only by the garbage collector") for c, site in world.collected_streams.items()
    ]
    leaks = [leak for leak in leaks if leak[0] not in ignored]
    if not leaks:
        return None
    lines = [f"the stream of {c.label} {how}.\n  opened at {quote(s)}" for c, s, how in leaks[:_MOST_SHOWN]]
    return StreamLeak(
        "\n".join(lines + _more(len(leaks)))
        + "\nIn production this holds a connection. Open the stream with `async with`, and if a generator "
        "of yours wraps it, close that with `contextlib.aclosing`."
    )


def unused_reply(world: World) -> UnusedReply | None:
    unused = [(endpoint, pushed) for endpoint in world.endpoints for pushed in endpoint._unused()]
    if not unused:
        return None
    count = sum(len(pushed.items) for _, pushed in unused)
    endpoint = unused[0][0]
    lines = [
        f"{count:,} pushed {'reply was' if count == 1 else 'replies were'} never used: "
        f"the code made {plural(len(endpoint._calls), endpoint._noun)}.",
        *(f"  {owner._describe_pushed(pushed)}" for owner, pushed in unused[:_MOST_SHOWN]),
        *_more(len(unused)),
        "Wait for the code that should use it, or push it with optional=True.",
    ]
    return UnusedReply("\n".join(lines))


def _more(count: int) -> list[str]:
    return [f"  ... and {count - _MOST_SHOWN:,} more"] if count > _MOST_SHOWN else []


def _causes(world: World) -> Iterator[BaseException]:
    """What went wrong while the test ran."""
    yield from world.ledger.errors
    for job in list(world.unread):
        error = job.error
        if error is not None and not world.ledger.is_forgiven(error):
            if not isinstance(error, HarnessError):
                add_note(
                    error,
                    f"{job.label} (started at {where(job._site)}) failed, and the test never read its "
                    "result. If the failure is meant, check it with job.result() or job.error.",
                )
            yield error


def verdict(world: World, failure: BaseException | None) -> BaseException | None:
    """What the test fails with: the body's own failure first. Other causes are added to it as notes."""
    causes = list({id(error): error for error in _causes(world)}.values())
    first = failure or next(iter(causes), None) or stream_leak(world)
    if first is None and world.explorer is None:  # an explorer judges all its runs together
        first = unused_reply(world)
    if first is not None:
        for hint in hints(world, first):
            add_note(first, hint)
        shown = {id(error) for leaf in leaves(first) for error in (leaf, leaf.__cause__)}
        others = [error for error in causes if id(error) not in shown and error is not first]
        for index, other in enumerate(others[:_MOST_SHOWN]):
            whole = index == 0 and isinstance(other, HarnessError)
            add_note(first, "Also: " + (f"{type(other).__name__}: {other}" if whole else headline(other)))
    return first


def add_note(error: BaseException, text: str) -> None:
    # A scripted exception may be raised by many runs, and must not collect the same note from each.
    if _NOTE + text not in getattr(error, "__notes__", ()):
        error.add_note(_NOTE + text)
