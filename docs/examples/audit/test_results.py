"""Keeps docs/audit-results.md true."""

import re
from importlib import import_module, metadata
from pathlib import Path

import pytest

from trio_llm_harness import audit

from . import test_reproductions

PAGE = (Path(__file__).parents[2] / "audit-results.md").read_text()
FRAMEWORKS = ["pydantic_ai", "openai_agents", "langgraph", "anthropic_runner"]
ADAPTERS = ["open_agent", "open_streaming_agent"]


def column(framework, adapter):
    """The page's status for each check that it lists."""
    rows = re.findall(r"^\| `([a-z0-9-]+)` \| (.* / .*) \|$", PAGE, re.MULTILINE)
    cells = {check: row.split(" | ")[FRAMEWORKS.index(framework)] for check, row in rows}
    return {check: cell.split(" / ")[ADAPTERS.index(adapter)].strip("*") for check, cell in cells.items()}


@pytest.mark.parametrize("adapter", ADAPTERS)
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_table(framework, adapter):
    listed = column(framework, adapter)
    report = audit(getattr(import_module(f"{__package__}.on_{framework}"), adapter), asyncio=True)
    shown = [v for v in report.verdicts if v.name in listed or v.status in ("fail", "note")]
    assert {verdict.name: verdict.status for verdict in shown} == listed, str(report)


def test_each_failure_has_a_reproduction():
    failures = {
        f"test_{framework}_{check.replace('-', '_')}"
        for framework in FRAMEWORKS
        for adapter in ADAPTERS
        for check, status in column(framework, adapter).items()
        if status == "fail"
    }
    assert failures == {name for name in vars(test_reproductions) if name.startswith("test_")}


def test_the_versions():
    versions = dict(re.findall(r"`([a-z-]+)==([\d.]+)`", PAGE))
    assert len(versions) > len(FRAMEWORKS)
    assert versions == {package: metadata.version(package) for package in versions}
