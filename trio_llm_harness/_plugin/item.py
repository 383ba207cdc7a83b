"""The pytest item for a test that uses the harness."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from . import private
from .deferred import RECIPES, is_ours
from .marker import is_marked

if TYPE_CHECKING:
    from .._core.timeline import Timeline
    from .._explore.trial import Trial

__tracebackhide__ = True

_RUNNER_MARKERS = ("asyncio", "anyio", "trio")


class HarnessTest(private.Function):
    timeline: Timeline | None = None
    """That of the latest run."""
    reports_early = False
    """Whether the report that is being made is only for fixtures to read."""

    def iter_markers_with_node(self, name: str | None = None) -> Iterator[tuple[Any, pytest.Mark]]:
        """Other async plugins ask for their marker by name, and would run the test as well."""
        return iter(()) if name in _RUNNER_MARKERS else super().iter_markers_with_node(name)

    @property
    def hypothesis(self) -> Any:
        return getattr(self.obj, "hypothesis", None)

    def setup(self) -> None:
        self.fill_fixtures()
        if self.hypothesis:
            private.allow_function_scoped_fixtures(self.obj)

    def fill_fixtures(self) -> None:
        """Ours, and the `request` that they name, are known already. Through pytest they are slow to get."""
        if not self.config.getoption("setupshow", False):
            for name in self.fixturenames:
                if name in RECIPES and is_ours(private.definitions(self)[name][-1]):
                    self.funcargs[name] = RECIPES[name]
                elif name == "request":
                    self.funcargs[name] = private.request_of(self)
        super().setup()

    def runtest(self) -> None:
        owner, attribute = (self.hypothesis, "inner_test") if self.hypothesis else (self, "obj")
        test = getattr(owner, attribute)
        setattr(owner, attribute, functools.wraps(test)(self._runner(test)))
        try:
            super().runtest()
        finally:
            setattr(owner, attribute, test)

    def _runner(self, test: Callable[..., Any]) -> Callable[..., Any]:
        """A plain function that takes the async test's arguments."""
        from .runner import run_test

        if not (self.hypothesis or is_marked(self)):
            return lambda **kwargs: run_test(self, test, kwargs, None)
        from .refresh import Refresher

        rebinds = not self.hypothesis and inspect.ismethod(test) and test.__self__ is self.instance
        refresher = Refresher(self, new_instance=rebinds)

        def run(*args: Any, **kwargs: Any) -> Any:
            def once(trial: Trial | None) -> Any:
                with refresher.fresh():
                    function = test.__func__.__get__(self.instance) if rebinds else test  # type: ignore[attr-defined]
                    fresh = {name: self.funcargs.get(name, value) for name, value in kwargs.items()}
                    return run_test(self, functools.partial(function, *args), fresh, trial)

            if not is_marked(self):
                return once(None)
            from .exploring import explore_item

            return explore_item(self, once)

        return run

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        """For a failed exploration: the test's own exception first, and then the explorer's report."""
        from .._explore import Counterexample

        if self.reports_early:  # pytest's own style takes longer than many runs
            return excinfo.getrepr(style="native")
        error = excinfo.value
        if not isinstance(error, Counterexample) or error.__cause__ is None:
            return super().repr_failure(excinfo)
        shown: Any = super().repr_failure(pytest.ExceptionInfo.from_exception(error.__cause__))
        if not hasattr(shown, "addsection"):
            return super().repr_failure(excinfo)
        shown.addsection("Counterexample", str(error))
        self.timeline = None  # the section has it
        return shown

    def finish_report(self, report: pytest.TestReport) -> None:
        if self.reports_early:
            return
        timeline, self.timeline = self.timeline, None  # pytest keeps every item until it exits
        if report.failed and timeline:
            from .._core.lifecycle import MOST_TIMELINE_LINES

            section = ("timeline (virtual time)", timeline.render(MOST_TIMELINE_LINES))
            if add_section := getattr(report.longrepr, "addsection", None):
                add_section(*section)
            else:
                report.sections.append(section)

    def trim(self, entries: Any, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:
        from .._core.sites import is_plumbing, is_sdk

        if self.config.getoption("fulltrace", False):
            return entries
        shown = entries.filter(lambda entry: not (is_plumbing(entry.frame.raw) or is_sdk(entry.frame.raw)))
        # pytest 8 crashes on an exception group that has no entry left.
        return shown or (excinfo.traceback[-1:] if isinstance(excinfo.value, BaseExceptionGroup) else shown)
