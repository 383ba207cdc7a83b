"""The plugin among the other things that a real repository has."""

import sys
from importlib import import_module

import pytest

MIXED = """
    import asyncio, sniffio

    @pytest.fixture
    async def library():
        yield sniffio.current_async_library()

    @pytest.mark.parametrize("n", [1, 2])
    async def test_ours(harness, library, n):
        await trio.sleep(100)
        assert (library, harness.now) == ("trio", 100)

    async def test_theirs(library):
        assert library == sniffio.current_async_library()
        assert not (library == "trio" and isinstance(trio.lowlevel.current_clock(), trio.testing.MockClock))

    async def test_ours_again(llm, library):
        assert library == "trio"
    """


@pytest.mark.parametrize(
    ("option", "theirs"), [("asyncio_mode=auto", 1), ("anyio_mode=auto", 2), ("trio_mode=true", 1)]
)
def test_other_plugins_in_auto_mode(project, option, theirs):
    project(MIXED, "-o", option).assert_outcomes(passed=3 + theirs)


@pytest.mark.parametrize(("marker", "theirs"), [("anyio", 2), ("trio", 1)])
def test_other_plugins_markers(project, marker, theirs):
    project(MIXED + f"pytestmark = pytest.mark.{marker}").assert_outcomes(passed=3 + theirs)


def test_pytest_asyncio_keeps_its_own_fixtures(project):
    project("""
        import asyncio, pytest_asyncio
        pytestmark = pytest.mark.asyncio

        @pytest_asyncio.fixture(autouse=True)
        async def database():
            await asyncio.sleep(0)
            yield "db"

        async def test_ours(harness, database):
            await trio.sleep(1)
            assert database == "db"
        """).assert_outcomes(passed=1)


def test_a_failure_on_asyncio_names_the_fixture_whose_loop_stands_still(project):
    import_module("trio_llm_harness._core.aio")  # pytester would unload it after the run
    result = project("""
        import asyncio, pytest_asyncio

        @pytest_asyncio.fixture
        async def server():
            yield asyncio.Event()

        async def test_waits_for_it(harness, server):
            await harness.start_asyncio(asyncio.wait_for, server.wait(), 10).result()

        async def test_fails_by_itself(harness, server):
            raise KeyError
        """)
    result.assert_outcomes(failed=2)
    noted, other = result.stdout.str().split("_ test_fails_by_itself _")
    assert "The fixture 'server' is on pytest-asyncio's loop" in noted
    assert "pytest-asyncio's loop" not in other.partition("short test summary")[0]


def test_a_projects_own_fixtures_are_left_alone(project):
    source = """
        import asyncio

        @pytest.fixture
        def llm():
            return "mine"

        @pytest.fixture
        def harness():
            return "mine too"

        async def test_theirs(llm, harness):
            await asyncio.sleep(0)
            assert (llm, harness) == ("mine", "mine too")

        async def test_both(llm, fake_llm, llm_harness):
            assert llm == "mine" and fake_llm is llm_harness.llm

        @pytest.mark.parametrize("fake_llm", ["a parameter"])
        def test_parameter(fake_llm):
            assert fake_llm == "a parameter"
        """
    project(source, "-o", "asyncio_mode=auto").assert_outcomes(passed=3)


def test_fixtures_that_build_on_ours(project):
    project("""
        @pytest.fixture
        def llm(llm):
            llm.always("scripted")
            return llm

        class TestChat:
            @pytest.fixture(autouse=True)
            async def connect(self, llm):
                self.client = llm.client

            async def test_method(self):
                assert (await self.client.generate("hi")).text == "scripted"
        """).assert_outcomes(passed=1)


def test_trio_fixtures_nest_round_the_jobs(project):
    project("""
        import pytest_trio
        order = []

        @pytest.fixture
        async def database(nursery):
            nursery.start_soon(trio.sleep_forever)
            yield
            await trio.sleep(1)
            order.append("database")

        @pytest_trio.trio_fixture
        def started():
            return trio.current_time()

        @pytest.fixture
        def session(harness):
            yield
            order.append("session")

        async def work():
            try:
                await trio.sleep_forever()
            finally:
                order.append("job")

        @pytest.mark.usefixtures("database")
        @pytest.mark.xfail(strict=True, raises=KeyError)
        async def test_fails(session, harness, started, nursery):
            nursery.start_soon(trio.sleep_forever)
            harness.start(work)
            raise KeyError(started + 1)

        def test_order():
            assert order == ["session", "job", "database"]
        """).assert_outcomes(passed=1, xfailed=1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("with trio.move_on_after(1): yield", "*cut the test short*"),
        ("with trio.fail_after(1): yield", "*TooSlowError*"),
        ("nursery.start_soon(crash); yield", "E*KeyError: 'boom'"),
        ("yield await crash()", "E*KeyError: 'boom'"),
        ("yield; await crash()", "E*KeyError: 'boom'"),
        ("yield await trio.sleep_forever()", "E*Stalled*"),
        ("yield; await trio.sleep_forever()", "E*Stalled*"),
    ],
)
def test_a_fixture_that_goes_wrong_fails_the_test(project, body, message):
    result = project(f"""
        async def crash():
            raise KeyError("boom")

        @pytest.fixture
        async def broken(nursery):
            {body}

        async def test(harness, broken):
            await trio.sleep(5)
        """)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([message])


def test_a_failed_teardown_does_not_hide_the_tests_failure(project):
    result = project("""
        @pytest.fixture
        async def broken():
            yield
            raise KeyError("teardown")

        async def test(harness, broken):
            raise ValueError("body")
        """)
    result.stdout.fnmatch_lines(["*ValueError: body", "*KeyError: 'teardown'"])


def test_skip_and_xfail(project):
    project("""
        async def test_skip(llm, nursery):
            llm.push("unused")
            pytest.skip()

        async def test_xfail(harness):
            pytest.xfail()

        @pytest.mark.xfail(strict=True, raises=UnusedReply)
        async def test_marked(llm):
            llm.push("unused")
        """).assert_outcomes(skipped=1, xfailed=2)


def test_hypothesis_gets_a_fresh_harness_for_each_example(project):
    source = """
        from hypothesis import given, settings, strategies as st

        @pytest.fixture
        def client(llm):
            return llm.client

        @pytest.mark.parametrize("prefix", ["a", "b"])
        @settings(max_examples=10, database=None, deadline=None)
        @given(text=st.text())
        async def test_echo(harness, llm, client, prefix, text):
            llm.push(prefix + text)
            assert (await client.generate("hi")).text == prefix + text
            assert len(llm.requests) == 1

        class TestShrinks:
            @settings(database=None, deadline=None)
            @given(count=st.integers(0, 50))
            async def test_unused(self, llm, count):
                llm.push("x", optional=count < 7)
        """
    result = project(source, "-o", "asyncio_mode=auto", fresh_process=True)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*UnusedReply*", "*count=7*"])


def test_xdist_carries_the_timeline(project):
    source = """
        async def test(harness):
            await harness.advance(3)
            assert False
        """
    project(source, "-n", "1", fresh_process=True).stdout.fnmatch_lines(["*advances the clock by 3 s"])


@pytest.mark.parametrize(
    "stuck",
    [
        "while True: pass",
        "await trio.to_thread.run_sync(threading.Event().wait, abandon_on_cancel=True)",
    ],
)
def test_pytest_timeout_fails_one_test_only(project, stuck):
    source = f"""
        import threading, time
        real = time.time

        @pytest.mark.timeout(0.1, func_only=True)
        async def test_stuck(harness):
            with harness.patch_time():
                {stuck}

        async def test_next(harness):
            await trio.sleep(1)
            assert time.time is real
        """
    result = project(source, fresh_process=True)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E*Failed: Timeout*"])
    assert "TrioInternalError" not in result.stdout.str()


def test_a_breakpoint_stops_in_the_test_and_costs_no_virtual_time(pytester):
    pytester.makepyfile("""
        import trio

        async def test(harness):
            with trio.fail_after(0.001):
                secret = 6 * 7
                breakpoint()
                await harness.settle()
            assert harness.now == 0
        """)
    command = [sys.executable, "-m", "pytest", "-p", "no:asyncio"]
    result = pytester.run(*command, stdin=b"p secret\nc\n")
    result.stdout.fnmatch_lines(["*(Pdb) 42", "*1 passed*"])


def test_the_seed_option_changes_the_jitter(project):
    source = """
        async def test(harness):
            import random
            print("drew", random.random())
        """
    draws = [
        project(source, "-s", f"--llm-seed={seed}").stdout.get_lines_after("collected*")[1] for seed in "112"
    ]
    assert draws[0] == draws[1] != draws[2]


def test_a_run_that_does_not_use_it_loads_almost_none_of_it(project):
    source = """
        def test():
            import subprocess, sys
            code = "import sys, trio_llm_harness._plugin; print(*sys.modules)"
            modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
            assert not {"msgspec", "trio_llm_harness._core"} & set(modules)
            code = "import sys; from trio_llm_harness import *; print(*sys.modules)"
            modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
            assert not {"openai", "anthropic", "google.genai", "httpx", "httpx2", "yaml"} & set(modules)
        """
    project(source).assert_outcomes(passed=1)


def test_a_private_name_that_pytest_has_moved_fails_only_the_tests_that_need_it(project, monkeypatch):
    monkeypatch.delattr("_pytest.capture.CaptureManager.global_and_fixture_disabled")
    monkeypatch.setattr("trio_llm_harness._explore.runner.PROGRESS_SECONDS", -1)
    result = project("""
        @pytest.mark.explore
        async def test_shows_progress(harness): pass

        async def test_plain(harness): pass
        """)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E*not work with pytest *lacks the private name 'global_and_fixture_*"])
