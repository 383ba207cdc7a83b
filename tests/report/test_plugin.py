import pytest

from .conftest import read_page

SUITE = """
@pytest.fixture
def bad_setup():
    raise OSError("no database")

@pytest.fixture
def bad_teardown():
    yield
    raise OSError("still locked")

async def test_passes(llm, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    llm.push("lone \\ud800")
    await llm.client.generate("hi")

async def test_fails(llm):
    llm.push("no")
    assert (await llm.client.generate("hi")).text == "yes"

async def test_group(llm):
    raise ExceptionGroup("both", [KeyError("first"), KeyError("second")])

@pytest.mark.skip(reason="not today")
async def test_skipped(llm): ...

@pytest.mark.xfail(reason="known")
async def test_known(llm):
    assert False

async def test_setup(llm, bad_setup): ...

async def test_teardown(llm, bad_teardown): ...

def test_of_something_else(): ...
"""


def rows(pytester):
    tests = read_page(pytester.path / "out" / "r.html")["tests"]
    return {test["name"].removeprefix("test_user.py::"): test for test in tests}


@pytest.mark.parametrize("workers", [0, 2])
def test_one_page_with_failures_first(project, pytester, workers):
    result = project(SUITE, "--llm-report=out/r.html", f"-n{workers}", "--color=yes", fresh_process=workers)
    result.assert_outcomes(passed=3, failed=2, errors=2, skipped=1, xfailed=1)
    result.stdout.fnmatch_lines(["*timeline (virtual time)*", "*timelines: file:*/out/r.html*"])
    tests = rows(pytester)
    assert [(name, test["status"]) for name, test in tests.items()] == [
        ("test_fails", "failed"),
        ("test_group", "failed"),
        ("test_setup", "failed"),
        ("test_teardown (teardown)", "failed"),
        ("test_known", "note"),
        ("test_passes", "passed"),
        ("test_teardown", "passed"),
        ("test_skipped", "skipped"),
    ]
    message = tests["test_fails"]["message"]
    assert message.startswith("AssertionError: assert 'no' == 'yes'")
    assert message.endswith("at test_user.py:19")
    assert "\x1b" not in message
    assert "KeyError: 'second'" in tests["test_group"]["message"]
    assert tests["test_setup"]["message"].startswith("OSError: no database")
    assert tests["test_skipped"]["message"] == "not today"
    assert ["reply", "lone \\ud800"] in tests["test_passes"]["blocks"]


def test_any_item_with_a_timeline_is_drawn(project, pytester):
    source = """
    def test_own(request):
        async def test(harness):
            harness.timeline.note("mine")
            request.node.timeline = harness.timeline
        run(test)
    """
    project(source, "--llm-report=out/r.html").assert_outcomes(passed=1)
    assert rows(pytester)["test_own"]["steps"] == [[0, 0, "note", "mine"]]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("import no_such_module", [], "no_such_module"),
        ("import os\nasync def test_dies(llm): os._exit(1)", ["-n1"], "crashed"),
    ],
)
def test_a_run_that_broke_does_not_look_green(project, pytester, source, options, message):
    project(source, "--llm-report=out/r.html", *options, fresh_process=bool(options))
    [test] = rows(pytester).values()
    assert test["status"] == "failed"
    assert message in test["message"]


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("test_user.py", "must end in .html, and 'test_user.py' does not"),
        ("", "must end in .html"),
        ("folder.html", "cannot write the report to 'folder.html'"),
        ("test_user.py/r.html", "cannot write the report to 'test_user.py/r.html'"),
    ],
)
def test_a_bad_path_is_refused_before_any_test_runs(project, pytester, path, why):
    pytester.mkdir("folder.html")
    result = project("def test_it(): open('ran', 'w').close()", "--llm-report", path)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert why in result.stderr.str()
    assert not (pytester.path / "ran").exists()
    assert "def test_it" in (pytester.path / "test_user.py").read_text()


def test_a_page_that_cannot_be_written_at_the_end_fails_the_run(project):
    result = project("import os\ndef test_it(): os.mkdir('r.html')", "--llm-report=r.html")
    assert result.ret != 0
    result.stdout.fnmatch_lines(["*--llm-report failed: cannot write the report to*", "*1 passed*"])


def test_collecting_leaves_the_last_page_alone(project, pytester):
    page = pytester.makefile(".html", r="old")
    assert project(SUITE, "--llm-report=r.html", "--collect-only").ret == 0
    assert page.read_text() == "old"
