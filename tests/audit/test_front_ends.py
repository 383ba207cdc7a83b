"""The command line, the pytest form, and the page that lists the checks."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from trio_llm_harness import audit, audit_tests
from trio_llm_harness._audit import select
from trio_llm_harness._cli import main

ROOT = Path(__file__).parents[2]
ADAPTERS = r"""
from contextlib import asynccontextmanager
import trio

@asynccontextmanager
async def open_agent(llm, tool):
    async def send(prompt):
        print("thinking")
        for _ in range(2):
            try:
                return (await llm.client.generate(prompt)).text
            except Exception:
                await trio.sleep(1)
        raise RuntimeError("\x1b[2J\x07gave up\r\u202e<script>")
    yield send

@asynccontextmanager
async def broken(llm, tool):
    yield None
"""
TARGET = "my_adapters:open_agent"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    (tmp_path / "my_adapters.py").write_text(ADAPTERS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments):
        try:
            status = main(["audit", *arguments])
        except SystemExit as exit:
            status = exit.code
        sys.modules.pop("my_adapters", None)
        return status, *capsys.readouterr()

    return run


def test_the_table(command):
    status, table, progress = command(TARGET)
    assert status == 1
    assert re.search(
        r"^FAIL  does-not-resend-400 +it sent the same request 2 times\n +Fix: Retry only", table, re.M
    )
    assert re.search(r"^n/a   ends-stall-with-pings ", table, re.M)
    assert re.search(r"\n\d+ failed, \d+ noted, \d+ passed, \d+ did not apply\. .*\n$", table)
    assert re.search(r"The tool never ran \(\d\d checks\): is the agent given `tool`\?\n$", table)
    assert f"[1/{len(select())}] joins-text\n" in progress


def test_the_agents_text_stays_text(command):
    _, table, _ = command(TARGET, "--only", "reports-failure")
    assert r"\x1b[2J\x07gave" in table
    assert table.replace("\n", "").isprintable()


def test_json_is_all_that_is_printed(command):
    status, printed, rest = command(
        TARGET, "--json", "--quiet", "--only", "joins-text", "--only", "keeps-history"
    )
    report = json.loads(printed)
    assert (status, report["ok"], report["adapter_broken"]) == (0, True, False)
    assert [(v["name"], v["status"]) for v in report["verdicts"]] == [
        ("joins-text", "pass"),
        ("keeps-history", "note"),
    ]
    assert set(rest.split()) == {"thinking"}


def test_the_rerun_line_reruns_one_check(command, pytester):
    folder = pytester.mkdir("it's $HOME; ok")
    (folder / "my_adapters.py").write_text(ADAPTERS)
    _, printed, _ = command(f"{folder}/my_adapters.py:open_agent", "--json", "--skip", "joins-text")
    failed = next(v for v in json.loads(printed)["verdicts"] if v["status"] == "fail")
    _, *arguments = shlex.split(failed["rerun"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        again = pytester.run(sys.executable, *arguments, "--json")
    assert again.ret == 1
    assert json.loads(again.stdout.str())["verdicts"] == [failed]


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("my_adapters:broken", "must yield"),
        ("my_adapters:absent", "no attribute 'absent'"),
        ("my_adapters:trio", "must be a function"),
        ("absent:open_agent", "No module named 'absent'"),
    ],
)
def test_a_broken_adapter_has_its_own_status(command, target, words):
    status, printed, _ = command(target, "--json")
    [verdict] = json.loads(printed)["verdicts"]
    assert (status, verdict["name"]) == (3, "adapter")
    assert words in verdict["evidence"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["my_adapters"], "MODULE:FUNCTION"),
        (["absent.py:open_agent"], "no file 'absent.py'"),
        ([TARGET, "--only", "backoff"], "Did you mean backs-off"),
        ([TARGET, "--llm-report", "my_adapters.py"], "must end in .html"),
    ],
)
def test_a_wrong_command_line(command, arguments, words):
    status, printed, complaint = command(*arguments)
    assert (status, printed) == (2, "")
    assert words in complaint


def test_a_missing_extra_is_named(command, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("trio_llm_harness._core.aio")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "trio_asyncio", None)
    status, printed, complaint = command(TARGET, "--asyncio")
    assert (status, printed, complaint.count("\n")) == (2, "", 1)
    assert "trio-llm-harness[asyncio]" in complaint
    for front_end in (audit, audit_tests):
        with pytest.raises(ModuleNotFoundError, match=r"trio-llm-harness\[asyncio]"):
            front_end(print, asyncio=True)


def test_a_file_is_not_mistaken_for_a_module_of_its_name(command):
    Path("json.py").write_text(ADAPTERS)
    assert command("json.py:open_agent", "--only", "joins-text")[0] == 0
    assert sys.modules["json"] is json


def test_the_picture(command):
    command(TARGET, "--only", "does-not-resend-400", "--llm-report=audit.html")
    page = Path("audit.html").read_text()
    assert "it sent the same request 2 times" in page
    assert "request #2" in page


def test_help_and_the_docs_list_every_check(command):
    status, printed, _ = command("--help")
    assert status == 0
    assert re.findall(r"^  ([a-z]+-\S+) ", printed, re.M) == select()
    assert re.findall(r"^\| `([a-z]+-\S+)` \|", (ROOT / "docs/how-to/audit.md").read_text(), re.M) == select()


def test_one_pytest_item_for_each_check(pytester):
    checks = ["joins-text", "keeps-history", "does-not-resend-400", "joins-tool-input"]
    pytester.makepyfile(
        test_mine=f"""{ADAPTERS}
from trio_llm_harness import audit_tests
test_agent = audit_tests(open_agent, only={checks})
test_broken = audit_tests(broken, only=["joins-text"])
"""
    )
    pytester.makeini("[pytest]\nasyncio_default_fixture_loop_scope = function")
    result = pytester.runpytest("--llm-report=report.html")
    result.assert_outcomes(passed=2, failed=2, skipped=1)
    result.stdout.fnmatch_lines(
        [
            "it sent the same request 2 times",
            "Fix: Retry only*",
            "Rerun: pytest 'test_mine.py::test_agent[[]does-not-resend-400]'",
            "*request #2*failed: InvalidRequestError*",
            "The adapter is broken: *must yield*",
        ]
    )
    assert "request #2" in (pytester.path / "report.html").read_text()
