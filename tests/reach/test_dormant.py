"""A helper process that waits for input does not make timers real. One that may yet act is waited for."""

import asyncio
import contextlib
import shutil
import socket
import subprocess
import sys
import threading
import time

import pytest
import trio

from trio_llm_harness import Stalled, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what a process waits for")

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def python(work, setup=""):
    """An echo server that does `work` before each answer."""
    code = f"import os, select, signal, socket, subprocess, sys, threading, time\n{setup}\n"
    return [sys.executable, "-S", "-c", code + f"while line := os.read(0, 9):\n {work}\n os.write(1, line)"]


ON_ASYNCIO = """
import asyncio, os
async def main():
    while line := await asyncio.to_thread(os.read, 0, 9):
        await asyncio.sleep(0.02)
        os.write(1, line)
asyncio.run(main())
"""
ON_NODE = "process.stdin.on('data', data => setTimeout(() => process.stdout.write(data), 20))"

SERVERS = {
    "cat": ["cat"],
    "a pipeline": ["sh", "-c", "cat | cat"],
    "a sleep": python("time.sleep(0.02)"),
    "a timed lock": python("threading.Event().wait(0.02)"),
    "a timed select": python("select.select([], [], [], 0.02)"),
    "a timed poll": python("select.poll().poll(20)"),
    "a thread": python("t = threading.Timer(0.02, int); t.start(); t.join()"),
    "a spare worker": python(
        "pass", "threading.Thread(target=threading.Event().wait, args=[60], daemon=True).start()"
    ),
    "a child": python("subprocess.run(['sleep', '0.02'])"),
    "asyncio": [sys.executable, "-S", "-c", ON_ASYNCIO],
    "node": ["node", "-e", ON_NODE],
}


@pytest.fixture
def real_waits(harness, polls):
    """The virtual times at which the clock was held for as long as it can be."""
    harness.limits.real_seconds = 10
    return lambda: [time for time in set(polls) if polls.count(time) > 2_500]


@contextlib.asynccontextmanager
async def serving(command, **options):
    """Yields a function that makes one round trip, in no virtual time."""
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    async with trio.open_nursery() as nursery:
        process = await nursery.start(
            lambda **started: trio.run_process(command, **PIPES, **options, **started)
        )

        async def ask():
            with trio.fail_after(5):
                await process.stdin.send_all(b"x")
                assert await process.stdout.receive_some() == b"x"

        yield ask
        await process.stdin.aclose()


@pytest.mark.parametrize("name", SERVERS)
async def test_timers_are_virtual_beside_an_idle_server_and_its_work_is_waited_for(harness, real_waits, name):
    async with serving(SERVERS[name]) as ask:
        for _ in range(2):
            await ask()
            await trio.sleep(100)
    assert (harness.now, real_waits()) == (200, [])


async def test_an_asyncio_job_with_an_idle_server(harness, real_waits):
    async def agent():
        process = await asyncio.create_subprocess_exec(*SERVERS["a sleep"], **PIPES)
        answer = asyncio.create_task(process.stdout.read(9))
        await asyncio.sleep(100)
        process.stdin.write(b"x")
        assert await asyncio.wait_for(answer, 5) == b"x"
        await process.communicate(b"")

    await harness.start_asyncio(agent).result()
    assert (harness.now, real_waits()) == (100, [])


async def test_a_thread_that_reads_from_an_idle_server(harness, real_waits):
    with subprocess.Popen(SERVERS["a sleep"], **PIPES, bufsize=0) as process:
        answer = harness.start(trio.to_thread.run_sync, process.stdout.read, 1)
        await harness.advance(100)
        process.stdin.write(b"x")
        with trio.fail_after(5):
            assert await answer.result() == b"x"
    assert (harness.now, real_waits()) == (100, [])


async def test_a_tool_that_hangs_times_out_in_virtual_time(harness, real_waits):
    async with serving(python("os.read(0, 9)")) as ask:
        with pytest.raises(trio.TooSlowError):
            await ask()
    assert (harness.now, real_waits()) == (5, [])


async def test_a_server_that_waits_for_an_alarm_is_not_dormant(harness):
    setup = "r, w = os.pipe(); signal.signal(signal.SIGALRM, lambda *_: os.write(w, b'.'))"
    async with serving(python("signal.setitimer(0, 0.05); os.read(r, 1)", setup)) as ask:
        await ask()
    assert harness.now == 0


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_a_server_that_waits_for_a_database_is_not_dormant(family, tmp_path, monkeypatch):
    def database():
        with listener.accept()[0] as connection:
            time.sleep(0.05)
            connection.send(b".")

    async def test(harness):
        connect = f"s = socket.socket(socket.{family}); s.connect({listener.getsockname()!r}); s.recv(1)"
        async with serving(python(connect)) as ask:
            await ask()
        return harness.now

    monkeypatch.chdir(tmp_path)
    address = ("127.0.0.1", 0) if family == "AF_INET" else "db"
    with socket.create_server(address, family=getattr(socket, family)) as listener:
        (older_than_the_test := threading.Thread(target=database, daemon=True)).start()
        assert run(test) == 0
        older_than_the_test.join()


def test_a_stall_names_the_idle_server():
    async def test(harness):
        async with serving(["cat"]) as ask:
            await ask()
            await trio.sleep(100)
            harness.limits.real_seconds = 0.05
            await trio.sleep_forever()

    with pytest.RaisesGroup(pytest.RaisesExc(Stalled, match="a subprocess that waits for input")):
        run(test)
