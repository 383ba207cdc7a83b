"""Keeps the garbage collector away from the async generators inside SDKs.

SDKs leave generators behind on any early exit, even a correct one. Trio would warn about each, and close
it at a moment that differs from run to run, hiding a leaked response. Here they are kept until the leak
check is over. The user's own generators go to Trio as usual.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import AsyncGeneratorType
from typing import Any

from .sites import SDK_MODULES


def belongs_to_sdk(generator: Any) -> bool:
    module: str = generator.ag_frame.f_globals.get("__name__", "")
    return module.startswith(SDK_MODULES)


@contextmanager
def keep_sdk_generators() -> Iterator[None]:
    # Unpacked, since the collector cannot free a cycle that goes through the named tuple of the hooks.
    firstiter, finalizer = sys.get_asyncgen_hooks()
    kept: list[AsyncGeneratorType[Any, Any]] | None = []

    def finalize(generator: Any) -> None:
        assert finalizer is not None
        if not belongs_to_sdk(generator):
            finalizer(generator)
        elif kept is not None:
            kept.append(generator)
        else:
            with warnings.catch_warnings(action="ignore", category=ResourceWarning):
                finalizer(generator)

    sys.set_asyncgen_hooks(firstiter, finalize)
    try:
        yield
    finally:
        sys.set_asyncgen_hooks(firstiter, finalizer)
        while kept:
            # Their clean-up only closes our in-process streams, which never blocks.
            with suppress(StopIteration, Exception):
                kept.pop().aclose().send(None)
        kept = None
