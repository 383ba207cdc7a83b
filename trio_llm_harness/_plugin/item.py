"""The pytest item for a test that uses the harness."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from .marker import is_marked

if TYPE_CHECKING:
    from .._core.timeline import Timeline
    from .._explore.trial import Trial

__tracebackhide__ = True

_FIXTURES = ("harness", "llm", "llm_harness", "fake_llm")
_RUNNER_MARKERS = ("asyncio", "anyio", "trio")


def claims(item: pytest.Function) -> bool:
    """Whether a test is async, and is explored or uses the harness."""
    if not (_uses_our_fixtures(item) or is_marked(item)):
        return False
    hypothesis = getattr(item.obj, "hypothesis", None)
    return inspect.iscoroutinefunction(hypothesis.inner_test if hypothesis else item.obj)


def _uses_our_fixtures(item: pytest.Function) -> bool:
    """A fixture that only has the same name does not count."""
    definitions = item._fixtureinfo.name2fixturedefs
    for name in _FIXTURES:
        for definition in reversed(definitions.get(name, ())):
            if definition.func.__module__ == f"{__package__}.fixtures":
                return True
            if name not in definition.argnames:
                break
    return False


class HarnessTest(pytest.Function):
    timeline: Timeline | None = None
    """That of the latest run."""

    @classmethod
    def take_over(cls, item: pytest.Function) -> HarnessTest:
        assert item.parent is not None
        return cls.from_parent(
            item.parent,
            name=item.name,
            callspec=getattr(item, "callspec", None),
            fixtureinfo=item._fixtureinfo,
            keywords={item.callspec.id: True} if hasattr(item, "callspec") else None,
            originalname=item.originalname,
        )

    def iter_markers_with_node(self, name: str | None = None) -> Iterator[tuple[Any, pytest.Mark]]:
        """Other async plugins ask for their marker by name, and would run the test as well."""
        return iter(()) if name in _RUNNER_MARKERS else super().iter_markers_with_node(name)

    @property
    def hypothesis(self) -> Any:
        return getattr(self.obj, "hypothesis", None)

    def setup(self) -> None:
        super().setup()
        if self.hypothesis:
            from .runner import allow_function_scoped_fixtures

            allow_function_scoped_fixtures(self.obj)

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
        timeline, self.timeline = self.timeline, None  # pytest keeps every item until it exits
        if report.failed and timeline:
            from .._core.lifecycle import MOST_TIMELINE_LINES

            section = ("timeline (virtual time)", timeline.render(MOST_TIMELINE_LINES))
            if add_section := getattr(report.longrepr, "addsection", None):
                add_section(*section)
            else:
                report.sections.append(section)

    def _traceback_filter(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:
        from .._core.sites import is_plumbing, is_sdk

        entries = super()._traceback_filter(excinfo)
        if self.config.getoption("fulltrace", False):
            return entries
        shown = entries.filter(lambda entry: not (is_plumbing(entry.frame.raw) or is_sdk(entry.frame.raw)))
        # pytest 8 crashes on an exception group that has no entry left.
        return shown or (excinfo.traceback[-1:] if isinstance(excinfo.value, BaseExceptionGroup) else shown)
