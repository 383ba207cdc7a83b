"""Tears a test's function-scoped fixtures down and sets them up again, for a test that runs many times.

pytest has no public way to do that, so the private names that it takes are all here.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pytest

from . import deferred

__tracebackhide__ = True

_OURS = f"{deferred.__package__}.fixtures"


class Refresher:
    def __init__(self, item: pytest.Function, *, new_instance: bool) -> None:
        self._item: Any = item
        self._new_instance = new_instance and item.instance is not None
        self._used = False
        # Ours are only recipes, which each run follows afresh anyway.
        self._needed = (
            self._new_instance
            or "request" in item.fixturenames
            or any(definition.func.__module__ != _OURS for definition in self._function_scoped())
        )

    @contextmanager
    def fresh(self) -> Iterator[None]:
        """One run. Its teardown is part of it, so that a fixture's last check fails the run that it saw."""
        try:
            if self._used:
                self._forget_output()
                if self._needed:
                    self._set_up()
            self._used = True
            yield
        finally:
            if self._needed:
                self._tear_down()

    def _function_scoped(self) -> list[Any]:
        return [d for d in self._item._request._fixture_defs.values() if d.scope == "function"]

    def _set_up(self) -> None:
        item = self._item
        if self._new_instance:
            item._instance = item._getinstance()
        item._initrequest()
        item._request._fillfixtures()

    def _tear_down(self) -> None:
        item = self._item
        finalizers = item.session._setupstate.stack[item][0]
        stashed = dict(item.stash._storage)
        with ExitStack() as stack:
            stack.callback(self._tidy, stashed)
            for finalizer in finalizers[1:]:  # the first is the item's own
                stack.callback(finalizer)
            del finalizers[1:]

    def _tidy(self, stashed: dict[Any, Any]) -> None:
        item, ended = self._item, self._function_scoped()
        for key, value in stashed.items():  # tmp_path takes out an entry that its next teardown needs
            item.stash.setdefault(key, value)
        # A wider fixture remembers each of its users, and would keep every run's.
        for definition in item._request._fixture_defs.values():
            finalizers = getattr(definition, "_finalizers", [])
            while finalizers and getattr(getattr(finalizers[-1], "func", None), "__self__", None) in ended:
                finalizers.pop()

    def _forget_output(self) -> None:
        """So that `caplog` and the failure report hold the output of one run."""
        plugins = self._item.config.pluginmanager
        if (logging := plugins.getplugin("logging-plugin")) is not None:
            logging.caplog_handler.clear()
            logging.report_handler.clear()
        if (capture := plugins.getplugin("capturemanager")) is not None:
            capture.read_global_capture()
