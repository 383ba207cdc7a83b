import itertools
import linecache
import re
import shlex
from collections import Counter

import pytest

TRANSFER = """
async def transfer(books):
    await trio.sleep(1)
    books["from"] -= 1
    await trio.sleep(2)
    books["to"] += 1

@pytest.mark.explore
@pytest.mark.parametrize("amount", ["one coin"])
async def test_transfer(harness, amount):
    print("a run prints this")
    with open("runs", "a") as runs:
        runs.write("x")
    books = {"from": 1, "to": 0}
    await harness.start(transfer, books).interrupt_anywhere()
    assert books["from"] + books["to"] == 1
"""


def test_a_pass_says_how_much_it_covered(project):
    result = project("""
        @pytest.mark.explore(schedules=5)
        async def test_it(harness):
            harness.choose(1, 2, 3)
    """)
    result.assert_outcomes(passed=1)
    line = "test_user.py::test_it: 8 runs: 3 combinations of choices (exhaustive) and 5 sampled task orders"
    assert line in result.outlines


def test_a_failure_is_a_bug_report_whose_command_replays_it(project, pytester):
    result = project(TRANSFER)
    result.stdout.fnmatch_lines(
        [
            "E * assert (0 + 0) == 1",
            "*- Counterexample -*",
            "run 4 failed: AssertionError*",
            "  1. cancelled job transfer while job transfer was at test_user.py:6: await trio.sleep(2)",
            "Timeline:",
            "*1.000 s*job transfer*cancelled",
            "FAILED test_user.py::test_transfer*",
        ]
    )
    assert result.outlines.count("a run prints this") == 1
    (command,) = [line for line in result.outlines if "--llm-replay=" in line]
    (pytester.path / "runs").unlink()
    project(TRANSFER, *shlex.split(command)[1:]).assert_outcomes(failed=1)
    assert (pytester.path / "runs").read_text() == "x"
    fixed = project(TRANSFER.replace("== 1", "<= 1"), *shlex.split(command)[1:])
    fixed.stdout.fnmatch_lines(["*1 run, replayed; cancelled job transfer*", "*1 passed*"])


@pytest.mark.parametrize("style", ["line", "native", "short"])
def test_other_traceback_styles_still_fail_cleanly(project, style):
    result = project(TRANSFER, f"--tb={style}")
    result.assert_outcomes(failed=1)
    if style != "line" or pytest.version_tuple >= (9,):  # before that, it really is one line
        result.stdout.fnmatch_lines(["*--llm-replay=v1-*"])


def test_a_failing_token_is_tried_first_until_it_passes(project, pytester):
    def rerun(source):
        project(source, "--collect-only")
        linecache.clearcache()
        return pytester.runpytest_inprocess()

    rerun(TRANSFER).stdout.fnmatch_lines(["run 4 failed*"])
    rerun(TRANSFER).stdout.fnmatch_lines(["run 1 failed*"])
    rerun(TRANSFER.replace("sleep(2)", "sleep(3)  ")).stdout.fnmatch_lines(["run 4 failed*"])
    rerun(TRANSFER.replace("== 1", "<= 1 ")).assert_outcomes(passed=1)
    rerun(TRANSFER).stdout.fnmatch_lines(["run 4 failed*"])


def test_a_bad_replay_option_is_a_usage_error(project):
    project(TRANSFER, "--llm-replay=v1-0-i3").stderr.fnmatch_lines(["*--llm-replay: *damaged*"])
    result = project("def test_plain(): pass", "--llm-replay=v1-1-i1.0-3a93945d")
    assert result.ret == pytest.ExitCode.USAGE_ERROR


def test_function_scoped_fixtures_are_rebuilt_and_wider_ones_are_not(project):
    project("""
        import logging, os
        events = []

        @pytest.fixture(scope="module")
        def wide():
            events.append("wide")

        @pytest.fixture(autouse=True)
        def plain(wide, request):
            events.append("up")
            request.addfinalizer(lambda: events.append("down"))
            return []

        @pytest.fixture
        async def in_trio(plain, llm):
            yield plain

        class TestIt:
            def setup_method(self):
                self.items = []

            @pytest.mark.explore
            async def test_it(
                self, harness, plain, in_trio, tmp_path, monkeypatch, caplog, capsys, mock_clock
            ):
                harness.choose(1, 2, 3)
                assert in_trio is plain
                assert not (plain or self.items or [*tmp_path.iterdir()] or caplog.records)
                assert not (hasattr(self, "used") or "EXPLORED" in os.environ or capsys.readouterr().out)
                assert trio.current_time() == 0
                plain.append(1), self.items.append(1), (tmp_path / "file").touch(), mock_clock.jump(1)
                monkeypatch.setenv("EXPLORED", "1"), logging.warning("hi"), print("hi")
                self.used = True

        def test_after():
            assert events == ["wide", *["up", "down"] * 3, "up"]
            assert "EXPLORED" not in os.environ
    """).assert_outcomes(passed=2)


def test_a_check_in_a_fixtures_teardown_fails_the_run_that_it_saw(project):
    result = project("""
        @pytest.fixture
        def pool():
            taken = []
            yield taken
            assert not taken

        @pytest.mark.explore
        async def test_it(harness, pool):
            pool += harness.choose([], ["leak"], [])
    """)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["run 2 failed*", "*chose [[]'leak'[]]*"])


REPORTS = """
import pytest

@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    setattr(item, "rep_" + report.when, report)
    return report
"""
READS_ITS_REPORT = """
outcomes = []

@pytest.fixture
{}:
    yield
    outcomes.append(request.node.rep_call.outcome)
    assert not request.node.rep_call.failed or "KeyError" in request.node.rep_call.longreprtext

def end(outcome):
    if outcome == "skipped":
        pytest.skip()
    if outcome == "failed":
        raise KeyError
"""


@pytest.mark.parametrize("fixture", ["def log(request)", "def log(request, llm)", "async def log(request)"])
def test_a_fixtures_teardown_finds_the_report_of_its_own_run(project, pytester, fixture):
    pytester.makeconftest(REPORTS)
    result = project(
        READS_ITS_REPORT.format(fixture)
        + """
@pytest.mark.explore
async def test_explored(harness, log):
    end(harness.choose("passed", "skipped", "failed", "passed"))

async def test_plain(harness, log):
    await harness.advance(3)
    end("failed")

def test_outcomes():
    assert outcomes[:4] == ["passed", "skipped", "failed", "passed"]
    assert outcomes[-1] == "failed"
"""
    )
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["run 3 failed: KeyError*", "*advances the clock by 3 s"])
    assert "AttributeError" not in result.stdout.str()


def test_each_of_hypothesiss_examples_gets_fresh_fixtures_and_a_report(project, pytester):
    pytester.makeconftest(REPORTS)
    source = """
from hypothesis import assume, given, settings, strategies

@pytest.fixture
def seen():
    return []

@pytest.mark.parametrize("verb", ["plain", pytest.param("choose", marks=pytest.mark.explore)])
@settings(max_examples=5, deadline=None, database=None)
@given(number=strategies.integers())
async def test_it(harness, seen, log, tmp_path, verb, number):
    assume(number)
    seen.append(harness.choose(1, 2) if verb == "choose" else number)
    assert len(seen) == 1

def test_outcomes():
    assert set(outcomes) == {"passed", "skipped"}
"""
    project(READS_ITS_REPORT.format("def log(request)") + source, fresh_process=True).assert_outcomes(
        passed=3
    )


def test_a_marked_test_is_explored_even_with_none_of_our_fixtures(project):
    result = project("""
        @pytest.mark.explore(schedules=50)
        async def test_it():
            log = []

            async def work(lag):
                for _ in range(lag):
                    await trio.sleep(0)
                log.append(lag)

            async with trio.open_nursery() as nursery:
                nursery.start_soon(work, 0)
                nursery.start_soon(work, 5)
            assert log == [0, 5]
    """)
    result.stdout.fnmatch_lines(["*ran work #2 while work #1 had yet to start", "*1 failed*"])


@pytest.mark.parametrize(
    ("marker", "definition", "message"),
    [
        ("explore", "def test_it()", "only an `async def` test"),
        ("explore(50)", "async def test_it(harness)", "only the keywords"),
        ("explore(schedule=5)", "async def test_it(harness)", "not schedule="),
        ("explore(shards=0)", "async def test_it(harness)", "shards must be"),
        ("explore(schedules='5')", "async def test_it(harness)", "schedules must be"),
        ("explore(max_runs=2)", "async def test_it(harness)", "more than max_runs (2)"),
        ("filterwarnings('error')", "async def test_it(harness)", "Mark it with @pytest.mark.explore"),
    ],
)
def test_a_mistake_with_the_marker_fails_that_test_alone(project, marker, definition, message):
    result = project(f"@pytest.mark.{marker}\n{definition}: harness.choose(1, 2, 3)\ndef test_other(): pass")
    result.assert_outcomes(passed=1, failed=1)
    assert message in result.stdout.str()


def test_a_sweep_that_is_far_too_long_is_refused_after_one_run(project, pytester):
    result = project("""
        @pytest.mark.explore
        async def test_it(harness):
            with open("runs", "a") as runs:
                runs.write("x")
            harness.choose(*range(20_000))
    """)
    result.stdout.fnmatch_lines(["*more than max_runs (10,000)*"])
    assert (pytester.path / "runs").read_text() == "x"


def test_the_html_report_draws_the_run_that_failed(project, pytester):
    project(TRANSFER, "--llm-report=page.html").assert_outcomes(failed=1)
    assert "cancelled job transfer" in (pytester.path / "page.html").read_text()


SHARDED = """
@pytest.mark.explore(shards=3, schedules=SCHEDULES)
async def test_it(harness, llm, request):
    llm.push("used by one run")
    picks = (harness.choose(0, 1), harness.choose(*range(20)), harness.choose(0, 1, 2))
    if picks == USER:
        await llm.client.generate("hi")
    with open("runs", "a") as runs:
        print(picks, file=runs)
"""


def sharded(schedules=0, user=(0, 0, 0)):
    return SHARDED.replace("SCHEDULES", str(schedules)).replace("USER", str(user))


def test_shards_cover_what_one_item_would_and_share_it_evenly(project, pytester):
    result = project(sharded())
    result.assert_outcomes(passed=3)
    counts = [int(n) for n in re.findall(r"shard\dof3\]: (\d+) runs", result.stdout.str())]
    assert sum(counts) == 120
    assert max(counts) - min(counts) <= 4
    runs = Counter((pytester.path / "runs").read_text().splitlines())
    assert set(runs) == {str(picks) for picks in itertools.product(range(2), range(20), range(3))}
    assert runs.total() <= 126


def test_shards_run_under_xdist_and_agree_on_unused_replies(project):
    result = project(sharded(schedules=10, user=(0, 7, 1)), "-n", "2", fresh_process=True)
    result.assert_outcomes(passed=3)
    assert sum(int(n) for n in re.findall(r"\]: (\d+) runs", result.stdout.str())) == 130
    project(sharded(user=None)).assert_outcomes(failed=3)
