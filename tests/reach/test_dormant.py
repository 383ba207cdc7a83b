"""A helper that waits for input does not make timers real. One that may yet act is waited for."""

import asyncio
import contextlib
import queue
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

from trio_llm_harness import Stalled, run
from trio_llm_harness._core import outside, procfs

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


FORK_SERVER = """
import concurrent.futures, multiprocessing
pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))
pool.submit(int).result()
"""


async def test_a_fork_server_is_dormant_although_it_listens(harness, real_waits):
    """From Python 3.14, any use of `multiprocessing` leaves one running."""
    async with serving(python("pool.submit(time.sleep, 0.02).result()", FORK_SERVER)) as ask:
        for _ in range(2):
            await ask()
            await trio.sleep(100)
    assert (harness.now, real_waits()) == (200, [])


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
        # The pair's inodes are next to the connection's, which must not pass for one of its ends.
        connect = f"pair = socket.socketpair(); s = socket.socket(socket.{family}); "
        connect += f"s.connect({listener.getsockname()!r}); s.recv(1)"
        async with serving(python(connect)) as ask:
            await ask()
        return harness.now

    monkeypatch.chdir(tmp_path)
    address = ("127.0.0.1", 0) if family == "AF_INET" else "db"
    with socket.create_server(address, family=getattr(socket, family)) as listener:
        (older_than_the_test := threading.Thread(target=database, daemon=True)).start()
        assert run(test) == 0
        older_than_the_test.join()


@pytest.mark.parametrize("seconds", [0, 0.001])
async def test_a_server_that_is_running_is_waited_for_by_settle_and_advance(harness, monkeypatch, seconds):
    grace = outside._grace
    monkeypatch.setattr(
        outside, "_grace", lambda kind, s: 0 if kind.name in ("PROCESS", "STREAM") else grace(kind, s)
    )
    async with serving(python("sum(range(1_000_000))")) as ask:
        for _ in range(3):
            job = harness.start(ask)
            await harness.advance(seconds)
            assert job.done


async def test_settle_waits_for_a_server_that_sleeps_before_it_answers(harness):
    async with serving(SERVERS["a sleep"]) as ask:
        await ask()
        job = harness.start(ask)
        await harness.settle()
        assert job.done


@pytest.mark.parametrize("timeout", [None, 60])
async def test_a_thread_that_waits_on_a_simple_queue(harness, real_waits, timeout):
    def serve(work):
        while (done := work.get(timeout=timeout)) is not None:
            time.sleep(0.02)
            token.run_sync_soon(done.set)

    work, token = queue.SimpleQueue(), trio.lowlevel.current_trio_token()
    threading.Thread(target=serve, args=[work], daemon=True).start()
    for _ in range(3):
        await trio.sleep(100)
        work.put(done := trio.Event())
        with trio.fail_after(0.001):
            await done.wait()
    work.put(None)
    assert (harness.now, real_waits()) == (300, [])


def test_a_thread_that_waits_for_the_test_itself_holds_no_timer():
    async def test(harness):
        await harness.advance(100)
        return harness._world.watch.outside.kinds

    def once_awaited():
        while not (future and future[0]._condition._waiters):
            time.sleep(0.001)
        return run(test)

    future = []
    with ThreadPoolExecutor(1) as pool:
        future.append(pool.submit(once_awaited))
        assert future[0].result() == []


@pytest.mark.parametrize("seconds", [3, 7.5])
def test_a_servers_thread_that_sleeps_on_a_lock_is_not_a_spare_worker(seconds):
    setup = f"def sleeps():\n while True: threading.Event().wait({seconds})\n"
    setup += "threading.Thread(target=sleeps, daemon=True).start()"

    async def test(harness):
        async with serving(python("pass", setup)) as ask:
            await ask()
            harness.limits.real_seconds = 0.1
            await harness.advance(100)
            return [kind.name for kind in harness._world.watch.outside.kinds]

    assert "PROCESS" in run(test)


async def test_a_spare_worker_stays_one_as_its_wait_runs_down(harness, real_waits, monkeypatch):
    async with serving(SERVERS["a spare worker"]) as ask:
        await ask()
        await trio.sleep(100)
        monkeypatch.setattr(procfs, "lock_seconds_left", lambda pid, call: 1)
        await ask()
        await trio.sleep(100)
    assert (harness.now, real_waits()) == (200, [])


def test_a_stall_names_the_idle_server():
    async def test(harness):
        async with serving(["cat"]) as ask:
            await ask()
            await trio.sleep(100)
            harness.limits.real_seconds = 0.05
            await trio.sleep_forever()

    with pytest.RaisesGroup(pytest.RaisesExc(Stalled, match="a subprocess that waits for input")):
        run(test)


async def test_a_server_that_answers_while_it_is_looked_at_is_not_dormant(harness, monkeypatch):
    def look_late(thread, look=procfs.syscall):
        if "/self/" not in thread and look(thread).name != "read":
            time.sleep(0.2)  # as on a busy machine. By then it has answered, and waits again.
        return look(thread)

    monkeypatch.setattr(procfs, "syscall", look_late)
    async with serving(python("time.sleep(0.1)")) as ask:
        for _ in range(2):
            await ask()
        monkeypatch.undo()
    assert harness.now == 0
