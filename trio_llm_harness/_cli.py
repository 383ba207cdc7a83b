"""The command line."""

import argparse
import json
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from typing import Any

from . import _report
from ._audit import Auditor, AuditReport, select
from ._audit.auditor import need_asyncio
from ._audit.checks import CHECKS
from ._audit.evidence import describe_error, raised_where
from ._audit.verdicts import ADAPTER, Verdict, as_text

FAILED, USAGE, BROKEN_ADAPTER, INTERRUPTED = 1, 2, 3, 130

_PROGRAM = "python -m trio_llm_harness"
_PICTURED: dict[str, _report.Status] = {"pass": "passed", "fail": "failed", "note": "note", "n/a": "skipped"}
_ABOUT = """\
Put an agent through rate limits, broken streams, stalls and interrupts, on virtual time.
You write the adapter:

  @contextlib.asynccontextmanager
  async def open_agent(llm, tool):      # tool is `async def lookup(query: str) -> str`
      agent = MyAgent(client=sdk.openai(llm), tools=[tool])
      yield agent.send                  # `async def send(prompt: str) -> str`
"""
_STATUSES = f"""\
exit status:
  0  no check failed
  {FAILED}  a check failed
  {USAGE}  the command line is wrong, an extra is missing, or the report cannot be written
  {BROKEN_ADAPTER}  the adapter is broken
"""


def _parsers() -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    parser = argparse.ArgumentParser(prog=_PROGRAM, description="Test code that calls language models.")
    width = max(map(len, CHECKS))
    checks = "".join(f"  {name:<{width}}  {check.summary}\n" for name, check in CHECKS.items())
    audit = parser.add_subparsers(dest="command", required=True).add_parser(
        "audit",
        help="run ready-made checks on an agent",
        description=_ABOUT,
        epilog=f"checks:\n{checks}\n{_STATUSES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = audit.add_argument
    add(
        "adapter",
        metavar="MODULE:FUNCTION",
        help="such as tests.adapter:open_agent; a path to a .py file works too",
    )
    add("--asyncio", action="store_true", help="run the adapter and the agent as asyncio code")
    add("--only", action="append", metavar="CHECK", help="run only this check (repeatable)")
    add("--skip", action="append", default=[], metavar="CHECK", help="leave out this check (repeatable)")
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--llm-report", metavar="FILE.html", help="draw each check's timeline in one HTML page")
    add("-q", "--quiet", action="store_true", help="show no progress")
    return parser, audit


def main(arguments: Sequence[str] | None = None) -> int:
    parser, audit = _parsers()
    options = parser.parse_args(arguments)
    try:
        names = select(options.only, options.skip)
        page = None if options.llm_report is None else _report.check_path(options.llm_report)
        module, function = _locate(options.adapter)
        if options.asyncio:
            need_asyncio()
    except ModuleNotFoundError as error:
        audit.exit(USAGE, f"--asyncio: {error}\n")
    except ValueError as error:
        audit.error(as_text(str(error)))
    try:
        with redirect_stdout(sys.stderr):  # what the agent prints must not get into the JSON
            report = _audit(module, function, names, options)
    except KeyboardInterrupt:
        return INTERRUPTED
    columns = shutil.get_terminal_size((120, 24)).columns
    text = json.dumps(report.to_dict(), indent=2) if options.json else report.render(columns)
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    if page is not None:
        pictures = [_report.picture(v.name, _PICTURED[v.status], v.timeline, str(v)) for v in report.verdicts]
        try:
            _report.write_page(page, pictures, title=f"Audit of {options.adapter}")
        except (OSError, ValueError) as error:
            audit.error(as_text(str(error)))
        print(f"timelines: {page.as_uri()}", file=sys.stderr)
    return BROKEN_ADAPTER if report.adapter_broken else 0 if report.ok else FAILED


def _locate(adapter: str) -> tuple[str, str]:
    module, _, function = adapter.rpartition(":")
    if not (module and function):
        raise ValueError(f"name the adapter as MODULE:FUNCTION, such as my_app:open_agent, not {adapter!r}")
    if module.endswith(".py") and not os.path.isfile(module):
        raise ValueError(f"there is no file {module!r}")
    return module, function


def _load(module: str, function: str) -> Any:
    sys.path.insert(0, os.getcwd())
    if not module.endswith(".py"):
        return attrgetter(function)(import_module(module))
    sys.path.insert(0, os.path.dirname(os.path.abspath(module)))  # as for a script
    spec = spec_from_file_location("audited_adapter", os.path.abspath(module))
    assert spec is not None
    assert spec.loader is not None
    sys.modules[spec.name] = loaded = module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return attrgetter(function)(loaded)


def _audit(module: str, function: str, names: list[str], options: argparse.Namespace) -> AuditReport:
    command = [*_PROGRAM.split(), "audit", options.adapter, *["--asyncio"] * options.asyncio, "--only"]
    try:
        auditor = Auditor(
            _load(module, function), asyncio=options.asyncio, rerun=lambda n: shlex.join([*command, n])
        )
    except (Exception, SystemExit) as error:
        evidence = as_text(f"loading {options.adapter} raised {describe_error(error)}{raised_where(error)}")
        return AuditReport([Verdict(ADAPTER, "fail", evidence)])

    def progress(check: str) -> None:
        if not options.quiet:
            print(f"[{names.index(check) + 1}/{len(names)}] {check}", file=sys.stderr)

    return auditor.report(names, progress)
