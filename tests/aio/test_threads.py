import asyncio
import contextlib
import contextvars
import socket
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import anyio
import pytest
import trio

from trio_llm_harness import errors, reply, run, sdk


async def own_executor(function, *args):
    with ThreadPoolExecutor(1) as executor:
        return await asyncio.get_running_loop().run_in_executor(executor, function, *args)


routes = pytest.mark.parametrize("in_thread", [asyncio.to_thread, anyio.to_thread.run_sync, own_executor])


def crunch(size):
    return sum(range(size))


@routes
async def test_thread_work_takes_no_virtual_time(harness, in_thread):
    async def main():
        async with asyncio.timeout(0.001):
            return await in_thread(crunch, 1_000_001)

    job = harness.start_asyncio(main)
    await harness.settle()
    assert job.done
    assert (await job.result(), harness.now) == (500_000_500_000, 0)


@routes
async def test_an_exception_crosses_back(harness, in_thread):
    with pytest.raises(ValueError):
        await harness.start_asyncio(in_thread, int, "x").result()


@routes
def test_runs_repeat_step_for_step(in_thread):
    async def test(harness):
        log = []

        async def worker(size):
            for _ in range(3):
                log.append(await in_thread(crunch, size))

        async def ticker():
            for tick in range(40):
                log.append(-tick)
                await trio.lowlevel.checkpoint()

        harness.start(ticker)
        await harness.start_asyncio(lambda: asyncio.gather(*map(worker, [30_000, 5, 3_000]))).result()
        return tuple(log)

    assert len({run(test, seed=3) for _ in range(10)}) == 1


@routes
async def test_a_thread_may_wait_for_the_test(harness, in_thread):
    event = threading.Event()
    job = harness.start_asyncio(in_thread, event.wait)
    await harness.advance(5)
    assert not job.done
    event.set()
    assert (await job.result(), harness.now) == (True, 5)


@routes
async def test_threads_may_wait_for_each_other(harness, in_thread):
    barrier = threading.Barrier(2, timeout=1.9)
    job = harness.start_asyncio(lambda: asyncio.gather(in_thread(barrier.wait), in_thread(barrier.wait)))
    assert sorted(await job.result()) == [0, 1]


@routes
async def test_a_thread_may_call_into_trio(harness, in_thread):
    token = trio.lowlevel.current_trio_token()

    def tool():
        trio.from_thread.run(trio.sleep, 30, trio_token=token)
        return crunch(1_000_001)

    job = harness.start_asyncio(lambda: asyncio.wait_for(in_thread(tool), 31))
    assert (await job.result(), harness.now) == (500_000_500_000, 30)


@routes
async def test_a_thread_may_call_into_the_loop(harness, in_thread):
    def tool(loop):
        asyncio.run_coroutine_threadsafe(asyncio.sleep(30), loop).result()
        return crunch(1_000_001)

    async def main():
        return await asyncio.wait_for(in_thread(tool, asyncio.get_running_loop()), 31)

    assert (await harness.start_asyncio(main).result(), harness.now) == (500_000_500_000, 30)


async def test_a_thread_may_run_a_loop_of_its_own(harness):
    job = harness.start_asyncio(asyncio.to_thread, asyncio.run, asyncio.sleep(0, "inner"))
    assert await job.result() == "inner"


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
async def test_a_process_pool(harness):
    async def main():
        with ProcessPoolExecutor(1) as pool:
            async with asyncio.timeout(1):
                return await asyncio.get_running_loop().run_in_executor(pool, abs, -3)

    assert (await harness.start_asyncio(main).result(), harness.now) == (3, 0)


@routes
async def test_a_sync_client_in_a_thread_is_served(harness, llm, in_thread):
    import openai

    def tool():
        client = openai.OpenAI(base_url="http://127.0.0.1:9/v1")
        return client.responses.create(model="m", input="hi").output_text

    llm.push(errors.RateLimitError(retry_after=5), reply.text("ok").paced(first=2))
    with sdk.intercept(llm):
        job = harness.start_asyncio(lambda: asyncio.wait_for(in_thread(tool), 7.001))
        assert (await job.result(), harness.now) == ("ok", 7)


async def test_a_socket(harness):
    async def echo(reader, writer):
        writer.write(await reader.readline())
        writer.close()

    async def main():
        async with await asyncio.start_server(echo, "127.0.0.1", 0) as server, asyncio.timeout(5):
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(b"hi\n")
            with contextlib.closing(writer):
                return await reader.read()

    assert (await harness.start_asyncio(main).result(), harness.now) == (b"hi\n", 0)


async def test_a_connections_callbacks_run_in_the_context_that_made_it(harness):
    owner, seen = contextvars.ContextVar("owner"), []

    class Reader(asyncio.Protocol):
        def data_received(self, data):
            seen.append(owner.get())

    async def main():
        owner.set("main")
        ours, theirs = socket.socketpair()
        transport, _ = await asyncio.get_running_loop().create_connection(Reader, sock=ours)
        with theirs, contextlib.closing(transport):
            transport.write(bytes(10_000_000))  # more than fits, so it waits to write as well
            theirs.send(b"hi")
            while not seen:
                await asyncio.sleep(1)
            transport.abort()

    await harness.start_asyncio(main).result()
    assert seen == ["main"]


def test_a_thread_that_never_returns_is_a_stall_and_lets_the_process_exit():
    script = """
import asyncio, threading
from trio_llm_harness import run

async def test(harness):
    await harness.start_asyncio(asyncio.to_thread, threading.Event().wait).result()

run(test)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert "Stalled: nothing can run any more" in done.stderr
