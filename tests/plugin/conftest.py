import textwrap

import pytest

from trio_llm_harness import run, sdk

IMPORTS = "import contextlib, pytest, trio\nfrom trio_llm_harness import *\n"


@pytest.fixture(scope="session")
def loaded():
    """pytester unloads what a run imports, and compiled packages do not survive a second import."""

    async def test(harness):
        harness.llm.push("ok")
        messages = [{"role": "user", "content": "hi"}]
        await sdk.openai(harness.llm).chat.completions.create(model="m", messages=messages)

    run(test)


@pytest.fixture
def project(loaded, pytester):
    """Runs pytest on a user's test file, whose own first line is line 3."""
    pytester.makeini("[pytest]\nasyncio_default_fixture_loop_scope = function")

    def run_pytest(source, *args, fresh_process=False):
        pytester.makepyfile(test_user=IMPORTS + textwrap.dedent(source).lstrip("\n"))
        runner = pytester.runpytest_subprocess if fresh_process else pytester.runpytest_inprocess
        return runner("-W", "error", "-p", "no:cacheprovider", *args)

    return run_pytest
