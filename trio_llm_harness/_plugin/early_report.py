"""A report for fixtures that are torn down before the test's call has ended.

Fixtures learn a test's outcome from `pytest_runtest_makereport`. That hook is called, and nothing is logged.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from time import time  # bound here, so that patch_time does not reach it
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .item import HarnessTest


@contextmanager
def reporting_early(item: HarnessTest) -> Iterator[None]:
    """Report the block's outcome as that of the call."""
    __tracebackhide__ = True
    began = time()
    try:
        yield
    except BaseException as error:
        _report(item, began, error)
        raise
    _report(item, began, None)


def _report(item: HarnessTest, began: float, error: BaseException | None) -> None:
    if error is not None and type(error).__module__ == "hypothesis.errors":
        with pytest.raises(pytest.skip.Exception) as skipped:  # a skip needs a traceback
            pytest.skip("Hypothesis gave up this example")
        error = skipped.value
    call = pytest.CallInfo.from_call(lambda: None, "call")
    call.start, call.duration = began, call.stop - began
    call.excinfo = None if error is None else pytest.ExceptionInfo.from_exception(error)
    item.reports_early = True
    try:
        item.ihook.pytest_runtest_makereport(item=item, call=call)
    finally:
        item.reports_early = False
