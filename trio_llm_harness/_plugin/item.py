"""The pytest item for a test that uses the harness."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import time  # bound here, so that patch_time does not reach it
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


def claims(item: pytest.Function) -> bool:
    """Whether a test is async, and is explored or uses the harness."""
    if not (_uses_our_fixtures(item) or is_marked(item)):
        return False
    hypothesis = getattr(item.obj, "hypothesis", None)
    return inspect.iscoroutinefunction(hypothesis.inner_test if hypothesis else item.obj)


def _uses_our_fixtures(item: pytest.Function) -> bool:
    for name in RECIPES.keys() & item.fixturenames:
        for definition in reversed(private.definitions(item).get(name, ())):
            if is_ours(definition):
                return True
            if name not in definition.argnames:
                break
    return False


class HarnessTest(private.Function):
    timeline: Timeline | None = None
    """That of the latest run."""
    _is_early = False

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
        """Ours are constants. Taking each through pytest would cost a fifth of an empty test."""
        if not self.config.getoption("setupshow", False):
            for name in self.fixturenames:
                if name in RECIPES and is_ours(private.definitions(self)[name][-1]):
                    self.funcargs[name] = RECIPES[name]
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

    @contextmanager
    def reporting_early(self) -> Iterator[None]:
        """Pass the block's outcome to `pytest_runtest_makereport`, as that of the call. It is not logged.

        Fixtures learn a test's outcome from that hook, and some are torn down before the call has ended.
        """
        began = time()
        try:
            yield
        except BaseException as error:
            self._report_early(began, error)
            raise
        self._report_early(began, None)

    def _report_early(self, began: float, error: BaseException | None) -> None:
        __tracebackhide__ = False  # pytest needs one frame to show for a skip
        if error is not None and type(error).__module__ == "hypothesis.errors":
            with pytest.raises(pytest.skip.Exception) as skipped:
                pytest.skip("Hypothesis gave up this example")
            error = skipped.value
        call = pytest.CallInfo.from_call(lambda: None, "call")
        call.start, call.duration = began, call.stop - began
        call.excinfo = None if error is None else pytest.ExceptionInfo.from_exception(error)
        self._is_early = True
        try:
            self.ihook.pytest_runtest_makereport(item=self, call=call)
        finally:
            self._is_early = False

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        """For a failed exploration: the test's own exception first, and then the explorer's report."""
        from .._explore import Counterexample

        if self._is_early:  # pytest's own style takes longer than many runs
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
        if self._is_early:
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
