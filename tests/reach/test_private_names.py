"""What we rely on inside other libraries is there, and is missed loudly when it moves."""

import subprocess
import sys
from operator import attrgetter

import anthropic
import openai
import pytest
import tenacity
from google.genai import _api_client as gemini
from hypercorn.trio import tcp_server

from trio_llm_harness import sdk
from trio_llm_harness.sdk._private import SELF_BUILT_GEMINI


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (openai, "_base_client"),
        (openai._base_client, "asyncify"),
        (anthropic, "_base_client"),
        (anthropic._base_client.BaseClient, "_make_connection_error"),
        (tenacity, "nap"),
    ],
)
async def test_a_name_that_has_moved_is_named(llm, monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    with pytest.raises(RuntimeError, match=f"installed version of .* lacks the private name .*{name}"):
        sdk.transport(llm)


def test_geminis_optional_names_are_there():
    [changes] = SELF_BUILT_GEMINI.values()
    assert all(callable(attrgetter(path)(gemini)) for path in changes)


async def test_a_hypercorn_that_has_changed_is_named(llm, monkeypatch):
    monkeypatch.setattr(tcp_server, "TCPServer", lambda app, stream: None)
    with pytest.raises(RuntimeError, match=r"installed version of hypercorn: .*unexpected keyword argument"):
        sdk.listen(llm)


RENAMED = """
import asyncio, concurrent.futures.thread, threading, trio

def rename(names):
    return tuple("renamed" if name == {name!r} else name for name in names)

code = {function}.__code__
{function}.__code__ = code.replace(co_varnames=rename(code.co_varnames), co_cellvars=rename(code.co_cellvars))

from trio_llm_harness import run

async def test(harness):
    threading.Thread(target=asyncio.new_event_loop().run_forever, daemon=True).start()
    await trio.sleep(1)

run(test)
"""


@pytest.mark.parametrize(
    ("function", "name"),
    [
        ("trio.to_thread.run_sync", "task_register"),
        ("concurrent.futures.thread._worker", "work_item"),
        ("threading.Condition.wait", "waiter"),
        ("asyncio.BaseEventLoop._run_once", "timeout"),
    ],
)
def test_a_variable_that_is_read_from_a_stack_is_missed_loudly(function, name):
    script = RENAMED.format(function=function, name=name)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1
    assert f".<locals>.{name}'. Upgrade trio_llm_harness" in done.stderr
