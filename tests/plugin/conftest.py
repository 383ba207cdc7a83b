import asyncio
import textwrap

import pytest

from trio_llm_harness import run, sdk

IMPORTS = "import contextlib, pytest, trio\nfrom trio_llm_harness import *\n"
# Searching every installed package for plugins, and loading the frameworks' own, takes most of a run.
PLUGINS = (
    "_hypothesis_pytestplugin,anyio.pytest_plugin,pytest_asyncio.plugin,pytest_timeout,pytest_trio.plugin,"
    "trio_llm_harness._plugin,xdist.plugin"
)
# pytest 8 warns of a plugin that is named like this and was imported from an editable install.
WARNINGS = ("-W", "error", "-W", "ignore::pytest.PytestAssertRewriteWarning")


@pytest.fixture(scope="session")
def loaded():
    """pytester unloads what a run imports, and neither compiled packages nor trio-asyncio survive that."""

    async def test(harness):
        harness.llm.push("ok")
        messages = [{"role": "user", "content": "hi"}]
        await sdk.openai(harness.llm).chat.completions.create(model="m", messages=messages)
        await harness.start_asyncio(asyncio.sleep, 0).result()

    run(test)


@pytest.fixture
def project(loaded, pytester, monkeypatch):
    """Runs pytest on a user's test file, whose own first line is line 3."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", PLUGINS)
    pytester.makeini("[pytest]\nasyncio_default_fixture_loop_scope = function")

    def run_pytest(source, *args, fresh_process=False):
        pytester.makepyfile(test_user=IMPORTS + textwrap.dedent(source).lstrip("\n"))
        runner = pytester.runpytest_subprocess if fresh_process else pytester.runpytest_inprocess
        return runner(*WARNINGS, "-p", "no:cacheprovider", *args)

    return run_pytest
