"""Tears a test's function-scoped fixtures down and sets them up again, for a test that runs many times."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from . import private
from .deferred import is_ours
from .early_report import reporting_early

if TYPE_CHECKING:
    from .item import HarnessTest

__tracebackhide__ = True


class Refresher:
    def __init__(self, item: HarnessTest, *, new_instance: bool) -> None:
        self._item = item
        self._new_instance = new_instance
        self._used = False
        # Ours are only recipes, which each run follows afresh anyway.
        theirs = [d for d in private.active_fixtures(item) if d.scope == "function" and not is_ours(d)]
        self._sees_item = any(
            "request" in names for names in (private.parameters(item), *(d.argnames for d in theirs))
        )
        self._needed = new_instance or self._sees_item or bool(theirs)

    @contextmanager
    def fresh(self) -> Iterator[None]:
        """One run. Its teardown is part of it, so that a fixture's last check fails the run that it saw."""
        try:
            with reporting_early(self._item) if self._sees_item else nullcontext():
                if self._used:
                    self._set_up()
                self._used = True
                yield
        finally:
            if self._needed:
                private.tear_down_fixtures(self._item)

    def _set_up(self) -> None:
        private.forget_output(self._item.config)
        if self._new_instance:
            private.renew_instance(self._item)
        if self._needed:
            private.forget_fixtures(self._item)
            self._item.fill_fixtures()
