import asyncio
import contextlib
import gc
import os
import signal
import threading
from subprocess import PIPE

import pytest

from trio_llm_harness import Stalled, explore, run


async def test_output_and_status_take_no_virtual_time(harness):
    async def main():
        async with asyncio.timeout(5):
            process = await asyncio.create_subprocess_shell("echo hi; exit 3", stdout=PIPE)
            return (await process.communicate())[0], process.returncode

    assert (await harness.start_asyncio(main).result(), harness.now) == ((b"hi\n", 3), 0)


async def test_a_program_that_is_missing_raises_in_the_job(harness, tmp_path):
    with pytest.raises(FileNotFoundError):
        await harness.start_asyncio(asyncio.create_subprocess_exec, tmp_path / "missing").result()


async def tool(started):
    started.append(process := await asyncio.create_subprocess_exec("cat", stdin=PIPE, stdout=PIPE))
    await process.stdout.read()


async def interrupts(harness, job):
    await harness.advance(1)
    await job.interrupt()


async def fails(harness, job):
    await harness.advance(1)
    raise KeyError


async def stalls(harness, job):
    await harness.advance(1)
    harness.limits.real_seconds = 1
    await job.result()


@pytest.mark.parametrize(("ending", "error"), [(interrupts, None), (fails, KeyError), (stalls, Stalled)])
def test_one_that_is_left_running_ends_with_the_test(ending, error):
    async def test(harness):
        await ending(harness, harness.start_asyncio(tool, started))

    started = []
    with pytest.raises(error) if error else contextlib.nullcontext():
        run(test)
    assert started.pop().returncode == -signal.SIGKILL
    gc.collect()  # whatever was left open would warn here


def test_a_sweep_leaves_none_behind():
    async def main():
        process = await asyncio.create_subprocess_exec("cat", stdin=PIPE, stdout=PIPE)
        started.append(process)
        await asyncio.sleep(1)

    async def test(harness):
        await harness.start_asyncio(main).interrupt_anywhere()

    started = []
    explore(test)
    assert len(started) > 1
    assert {process.returncode for process in started} == {-signal.SIGKILL}
    started.clear()
    gc.collect()


@pytest.mark.skipif(not hasattr(os, "waitid"), reason="it needs os.waitid")
async def test_one_that_ends_just_before_it_is_terminated_keeps_its_status(harness, monkeypatch):
    def late(pid, options, waitpid=os.waitpid):
        if not options:  # as on a busy machine, the thread that waits for it gets no turn for a while
            blocked.set()
            terminated.wait()
        return waitpid(pid, options)

    async def main():
        process = await asyncio.create_subprocess_shell("read line; exit 3", stdin=PIPE)
        blocked.wait()
        process.stdin.write(b"\n")
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        process.terminate()
        terminated.set()
        return await asyncio.wait_for(process.wait(), 5)

    blocked, terminated = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "waitpid", late)
    assert await harness.start_asyncio(main).result() == 3
