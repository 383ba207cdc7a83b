"""What the plugin costs a test that uses it, and a pytest run that does not."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .timing import best, compare, row, timed_call

TESTS = 1_000
CONFTEST = """
import pytest, time
import trio_llm_harness._api

@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    start = time.perf_counter()
    result = yield
    print("\\nseconds", time.perf_counter() - start)
    return result
"""
OURS = "async def test_{}(harness, llm): pass\n"
EMPTY = "@pytest.mark.trio\nasync def test_{}(): pass\n"


def run_pytest(folder, file, *, plugin):
    plugins = ["-p", "pytest_trio.plugin", *(["-p", "trio_llm_harness._plugin"] if plugin else [])]
    command = [sys.executable, "-m", "pytest", "-q", *plugins, file]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True, text=True
    ).stdout


def loop_seconds(folder, name, test, plugin):
    (folder / name).write_text("import pytest\n" + "".join(test.format(n) for n in range(TESTS)))
    return lambda: float(run_pytest(folder, name, plugin=plugin).partition("\nseconds ")[2].split()[0])


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "test_plain.py").write_text("def test(): pass\n")
        starts = {
            plugin: lambda plugin=plugin: timed_call(
                lambda: run_pytest(folder, "test_plain.py", plugin=plugin)
            )
            for plugin in (True, False)
        }
        ms = {plugin: seconds * 1e3 for plugin, seconds in best(starts).items()}
        yield row("a pytest start", ms[True], "one without the plugin", ms[False], "ms", 1 + 20 / ms[False])

        (folder / "conftest.py").write_text(CONFTEST)
        others = {"an empty pytest-trio test": (loop_seconds(folder, "test_empty.py", EMPTY, False), 1.5)}
        ours = loop_seconds(folder, "test_ours.py", OURS, True)
        yield from compare("a test that uses both fixtures", ours, others, per=TESTS, rounds=5)
