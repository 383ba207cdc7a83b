"""Finalising the async generators that asyncio code abandons, and knowing whose fault each is."""

import sys
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from ..asyncgens import belongs_to_sdk
from ..sites import is_library
from .loop import Loop
from .tasks import inherited

__tracebackhide__ = True

finalising = ContextVar("finalising", default=False)
"""Whether the current task closes a generator that the user's code abandoned."""


class Generators:
    """A generator that only a framework could have closed is closed as asyncio would, with no blame."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._keep: Any = sys.get_asyncgen_hooks().finalizer
        self._alive: WeakKeyDictionary[Any, None] = WeakKeyDictionary()
        self._users: set[int] = set()  # by id, since weak references die before the finaliser runs
        self.closers: WeakSet[Any] = WeakSet()
        loop.generator_hooks = (self._begin, self._finalize)

    def finalize_oldest(self) -> bool:
        """Close the generator that began first, which may wrap others. False if none is left."""
        for generator in list(self._alive):
            del self._alive[generator]
            if generator.ag_frame is not None and not generator.ag_running:
                self._finalize(generator)
                if not belongs_to_sdk(generator):
                    return True
        return False

    def _begin(self, generator: Any) -> None:
        self._alive[generator] = None
        if is_library(generator.ag_code.co_filename) and is_library(sys._getframe(1).f_code.co_filename):
            self._users.discard(id(generator))
        else:
            self._users.add(id(generator))

    def _finalize(self, generator: Any) -> None:
        if self._loop.is_closed():
            with suppress(StopIteration, Exception):
                generator.aclose().send(None)
        elif belongs_to_sdk(generator):
            self._keep(generator)
        else:
            context = copy_context()
            context.run(finalising.set, finalising.get() or id(generator) in self._users)
            context.run(inherited.set, None)  # whichever job the collector interrupted has no part in it
            self._loop.call_soon_threadsafe(self._close, generator, context=context)

    def _close(self, generator: Any) -> None:
        self.closers.add(self._loop.create_task(_aclose(generator), name="a generator's clean-up"))


async def _aclose(generator: Any) -> None:
    await generator.aclose()
