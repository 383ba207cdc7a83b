"""`--llm-report`: draws each test where it ran, and writes one page where the results arrive."""

import re
import traceback
from collections.abc import Generator
from pathlib import Path

import msgspec
import pytest

from .._core.timeline import Timeline
from .data import Picture, Status
from .drawing import picture
from .page import check_path, write_page

_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class ReportPlugin:
    def __init__(self, config: pytest.Config, path: str) -> None:
        try:
            self._path = check_path(path)
        except ValueError as error:
            raise pytest.UsageError(f"--llm-report: {error}") from None
        self._root = config.rootpath
        self._writes = not (hasattr(config, "workerinput") or config.getoption("collectonly"))
        self._pictures: list[tuple[tuple[str, int], Picture]] = []
        self._timeline: Timeline | None = None
        self._summary = ""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        # Other wrappers clear it on their way out, and a failed teardown still needs it.
        if call.when != "teardown":
            self._timeline = getattr(item, "timeline", None)
        report = yield
        if hasattr(item, "timeline") and (report.when == "call" or not report.passed):
            name = report.nodeid + (" (teardown)" if report.when == "teardown" else "")
            status, message = _verdict(report, call, self._root)
            drawn = picture(name, status, self._timeline, _COLOUR.sub("", message))
            # pytest-xdist sends a report's attributes along, if they are plain values.
            vars(report)["llm_picture"] = msgspec.json.encode(drawn).decode()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not self._writes:
            return
        if data := vars(report).pop("llm_picture", None):
            drawn = msgspec.json.decode(data, type=Picture)
        elif report.when not in ("setup", "call", "teardown"):  # its worker crashed
            drawn = picture(report.nodeid, "failed", None, report.longreprtext)
        else:
            return
        self._pictures.append(((report.location[0], report.location[1] or 0), drawn))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """A file that cannot be imported must not leave a page that is all green."""
        if report.failed:
            message = _COLOUR.sub("", report.longreprtext)
            self._pictures.append((("", 0), picture(report.nodeid, "failed", None, message)))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._writes:
            return
        self._pictures.sort(key=lambda pair: (pair[0], pair[1].name))  # workers finish in any order
        try:
            write_page(self._path, [drawn for _, drawn in self._pictures])
        except (OSError, ValueError) as error:
            self._summary = f"--llm-report failed: {error}"
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR
        else:
            self._summary = f"timelines: {self._path.as_uri()}"

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary:
            terminalreporter.write_sep("-", self._summary)


def _verdict(report: pytest.TestReport, call: pytest.CallInfo[None], root: Path) -> tuple[Status, str]:
    if report.passed:
        return "passed", ""
    if isinstance(report.longrepr, tuple):
        return "skipped", report.longrepr[2].removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is None or call.excinfo is None:
        message = report.longreprtext
    else:
        path = Path(crash.path)
        place = path.relative_to(root) if path.is_relative_to(root) else path
        errors = "".join(traceback.format_exception(call.excinfo.value, limit=0))
        message = f"{errors}\nat {place}:{crash.lineno}"
    if hasattr(report, "wasxfail"):
        return "note", f"Expected to fail. {report.wasxfail}\n{message}"
    return "failed", message
