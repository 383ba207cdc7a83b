"""Verbs that did nothing because the test forgot an `await` or a `with`. That must not pass."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._data.failures import Misuse
from .sites import quote, user_caller

if TYPE_CHECKING:
    from .world import World

_VERBS = ("Harness.", "Job.result", "Job.outcome", "Job.interrupt", "Endpoint.", "Gate.started")


@contextmanager
def catch_missing_awaits(world: World) -> Iterator[None]:
    # CPython looks this function up whenever it drops a coroutine that never ran.
    module: Any = warnings
    warn = module._warn_unawaited_coroutine

    def record(coroutine: Any) -> None:
        ours = coroutine.cr_frame.f_globals.get("__package__") == __package__
        if world.closed or not (ours and coroutine.__qualname__.startswith(_VERBS)):
            warn(coroutine)
            return
        message = f"{coroutine.__name__}() was called without `await`, so it did nothing."
        world.ledger.record(Misuse(f"{message}\n  near {quote(user_caller())}"))

    module._warn_unawaited_coroutine = record
    try:
        yield
    finally:
        module._warn_unawaited_coroutine = warn


def record_unentered(world: World) -> None:
    for message, site in world.unentered.values():
        world.ledger.record(Misuse(f"{message}\n  made at {quote(site)}"))
