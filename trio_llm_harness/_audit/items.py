"""An audit as pytest items, one for each check."""

import shlex
from collections.abc import Callable, Iterable
from typing import Any

from .._core.lifecycle import MOST_TIMELINE_LINES
from .adapter import OpenAgent
from .auditor import Auditor
from .checks import select
from .verdicts import as_text

__tracebackhide__ = True


def audit_tests(
    open_agent: OpenAgent,
    *,
    asyncio: bool = False,
    only: Iterable[str] | None = None,
    skip: Iterable[str] = (),
) -> Callable[..., None]:
    """`test_agent = audit_tests(open_agent)` in a test module gives one test for each check of `audit`.

    A note passes, and a check that does not apply is skipped.
    """
    import pytest  # `run` and `audit` should not pay for it

    auditor = Auditor(open_agent, asyncio=asyncio, rerun=lambda name: "")

    def test(request: Any, check: str) -> None:
        verdict, item = auditor.verdict(check), request.node
        item.timeline = verdict.timeline
        item.user_properties += [("audit_status", verdict.status), ("audit_evidence", verdict.evidence)]
        if verdict.status == "n/a":
            pytest.skip(f"does not apply: {verdict.evidence}")
        if verdict.status == "note":
            print(f"Note: {verdict}")
        if verdict.status == "fail":
            timeline = verdict.timeline.render(MOST_TIMELINE_LINES) if verdict.timeline else ""
            item.add_report_section("call", "timeline (virtual time)", as_text(timeline))
            rerun = shlex.join(["pytest", request.config.cwd_relative_nodeid(item.nodeid)])
            broken = "" if verdict.name == check else "The adapter is broken: "
            pytest.fail(f"{broken}{verdict}\nRerun: {as_text(rerun)}", pytrace=False)

    parametrized: Callable[..., None] = pytest.mark.parametrize("check", select(only, skip))(test)
    return parametrized
