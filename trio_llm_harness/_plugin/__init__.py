"""The pytest plugin's hooks. pytest loads this at every start, so it imports only what collection needs."""

from collections.abc import Generator
from typing import Any

import pytest

from . import marker
from .claims import claims, drop_anyio_backends
from .deferred import defer_fixture
from .fixtures import fake_llm, harness, llm, llm_harness
from .item import HarnessTest

__all__ = ["fake_llm", "harness", "llm", "llm_harness"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("llm-harness", "trio_llm_harness")
    group.addoption(
        "--llm-seed",
        type=int,
        default=0,
        metavar="N",
        help="seed for task order and retry jitter (default: 0)",
    )
    group.addoption("--llm-replay", metavar="TOKEN", help="make only the explored run that a failure names")
    group.addoption("--llm-report", metavar="FILE.html", help="draw each test's timeline in one HTML page")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", marker.HELP)
    if (token := config.getoption("llm_replay")) is not None:
        from .._explore import BadToken
        from .._explore.plan import read_token

        try:
            read_token(token)
        except BadToken as error:
            raise pytest.UsageError(f"--llm-replay: {error}") from None
    if (path := config.getoption("llm_report")) is not None:
        from .._report.plugin import ReportPlugin

        config.pluginmanager.register(ReportPlugin(config, path))


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker.is_marked(metafunc.definition):
        marker.make_shards(metafunc)
    drop_anyio_backends(metafunc)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_pycollect_makeitem() -> Generator[None, Any, Any]:
    """Take over the async tests that use our fixtures, after other plugins have had their say."""
    found = yield
    if not isinstance(found, list):
        return found
    return [HarnessTest.take_over(n) if isinstance(n, pytest.Function) and claims(n) else n for n in found]


def pytest_collection_finish(session: pytest.Session) -> None:
    if (
        session.config.getoption("llm_replay")
        and session.items
        and not any(map(marker.is_marked, session.items))
    ):
        raise pytest.UsageError(
            "--llm-replay: none of the selected tests has @pytest.mark.explore. For a test that calls "
            "explore(test), pass the token there, as replay=."
        )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    if not isinstance(item, HarnessTest) and marker.is_marked(item):
        marker.refuse(
            item,
            "only an `async def` test function can be explored. Make it one, or drop the marker and call "
            "trio_llm_harness.explore(test) from it.",
        )


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    marker.summarise(terminalreporter)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[Any], request: Any) -> Generator[None, Any, Any]:
    if not isinstance(request.node, HarnessTest):
        return (yield)
    with defer_fixture(fixturedef, request):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if isinstance(item, HarnessTest) and report.when == "call":
        item.finish_report(report)
    return report
