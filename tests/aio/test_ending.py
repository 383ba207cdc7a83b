"""Stalls, leftover tasks, lost exceptions and leaked streams."""

import asyncio
import contextlib
import gc
import subprocess
import sys

import pytest
import trio

from trio_llm_harness import Stalled, StreamLeak, TaskLeak, reply, run, sdk


def run_job(main, *, limit=2_000):
    async def test(harness):
        harness.limits.idle_steps = limit
        return await harness.start_asyncio(main).result()

    return run(test)


def test_a_deadlock_shows_the_line_of_each_task():
    async def child(lock):
        await lock.acquire()

    async def main():
        async with asyncio.Lock() as _, asyncio.TaskGroup() as group:
            await (lock := asyncio.Lock()).acquire()
            group.create_task(child(lock))
            await asyncio.Event().wait()

    with pytest.raises(Stalled) as caught:
        run_job(main)
    assert caught.match(r"job main, at .*: await asyncio.Event\(\).wait\(\)")
    assert caught.match(r"asyncio task child, at .*: await lock.acquire\(\)")


def test_a_spinning_task_stalls():
    async def main():
        while True:
            await asyncio.sleep(0)

    with pytest.raises(Stalled, match=r"(?s)2,000 steps.*await asyncio.sleep\(0\)"):
        run_job(main)


@pytest.mark.parametrize("seconds", [0, 1, 1e12])
@pytest.mark.parametrize("interrupts", [True, False])
def test_a_job_that_swallows_cancellation_stalls(seconds, interrupts):
    async def main():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        while True:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(seconds)

    async def test(harness):
        harness.limits.idle_steps = 2_000
        job = harness.start_asyncio(main)
        await harness.settle()
        if interrupts:
            await job.interrupt()

    with pytest.raises(Stalled, match=r"(?s)finish its clean-up.*await asyncio.sleep\(seconds\)"):
        run(test)


def test_a_leftover_task_is_cancelled_and_reported():
    ended = []

    async def heartbeat():
        try:
            await asyncio.sleep(1_000)
        finally:
            await asyncio.sleep(1)
            ended.append(True)

    async def main():
        return asyncio.create_task(heartbeat())

    with pytest.raises(TaskLeak) as caught:
        run_job(main)
    assert caught.match(r"heartbeat, left by job main\n +created at .*: return asyncio.create_task")
    assert caught.match(r"waiting at .*: await asyncio.sleep\(1_000\)")
    assert ended == [True]


def test_a_leftover_task_that_swallows_cancellation_does_not_hang():
    async def stubborn():
        while True:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    async def main():
        return asyncio.create_task(stubborn())

    with pytest.raises(TaskLeak, match="stubborn"):
        run_job(main)


async def test_a_later_job_may_end_the_tasks_of_an_earlier_one(harness):
    async def begin():
        return asyncio.create_task(asyncio.sleep(5, "done"))

    task = await harness.start_asyncio(begin).result()
    assert await harness.start_asyncio(lambda: task).result() == "done"


def test_an_exception_that_nobody_retrieves_fails_the_test():
    async def child():
        raise KeyError("lost")

    async def main():
        task = asyncio.create_task(child())
        await asyncio.wait([task])

    with pytest.raises(KeyError, match=r"task child \(created at .*nothing awaited it"):
        run_job(main)


def test_an_exception_that_is_retrieved_late_is_not_reported():
    async def child():
        raise KeyError("found")

    async def main():
        task = asyncio.create_task(child())
        await asyncio.sleep(10)
        return task.exception()

    assert isinstance(run_job(main), KeyError)


def test_an_exception_in_a_callback_fails_the_test():
    async def main():
        asyncio.get_running_loop().call_soon(lambda: 1 / 0)
        await asyncio.sleep(1)

    with pytest.raises(ZeroDivisionError):
        run_job(main)


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_exit_ends_the_run(kind):
    async def main():
        raise kind

    with pytest.raises(kind):
        run_job(main)


async def through_client(llm):
    async with llm.client.stream("hi") as stream:
        async for event in stream:
            yield event


async def through_sdk(llm):
    messages = [{"role": "user", "content": "hi"}]
    async with await sdk.openai(llm).chat.completions.create(model="m", messages=messages, stream=True) as s:
        async for chunk in s:
            yield chunk


@pytest.mark.parametrize("wrapper", [through_client, through_sdk])
@pytest.mark.parametrize("kept", [True, False])
def test_a_stream_closed_only_by_the_finaliser_is_a_leak(wrapper, kept):
    async def main(llm):
        generator = wrapper(llm)
        await anext(generator)
        return generator if kept else None

    async def test(harness):
        harness.llm.push(reply.text("a", "b", "c"))
        return await harness.start_asyncio(main, harness.llm).result()

    with pytest.raises(StreamLeak, match="only by the garbage collector"):
        run(test)


@pytest.mark.parametrize("wrapper", [through_client, through_sdk])
def test_leaving_a_stream_properly_is_quiet(wrapper):
    async def main(llm):
        async with contextlib.aclosing(wrapper(llm)) as generator:
            await anext(generator)

    async def test(harness):
        harness.llm.push(reply.text("a", "b", "c"))
        await harness.start_asyncio(main, harness.llm).result()
        return harness.llm.calls[0].state

    assert run(test) == "abandoned"
    gc.collect()


def test_plain_asyncio_still_works_afterwards():
    script = """
import asyncio, threading
from trio_llm_harness import run

async def test(harness):
    await harness.start_asyncio(asyncio.sleep, 1).result()

async def main():
    await asyncio.to_thread(int)
    await (await asyncio.create_subprocess_exec("true")).wait()
    print(type(asyncio.get_running_loop()).__module__)

run(test)
asyncio.run(main())
asyncio.set_event_loop_policy(None)
thread = threading.Thread(target=asyncio.run, args=[main()])
thread.start()
thread.join()
run(test)
"""
    done = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["asyncio.unix_events"] * 2, "")


async def test_what_is_lent_to_trio_asyncio_is_taken_back(harness):
    await harness.start_asyncio(asyncio.sleep, 0).result()
    there = hasattr(asyncio, "AbstractChildWatcher"), hasattr(asyncio.events, "BaseDefaultEventLoopPolicy")
    assert there == (sys.version_info < (3, 14),) * 2


async def test_a_loop_for_another_thread_can_be_made_in_a_job_and_after_it(harness):
    async def make():
        return asyncio.new_event_loop()

    for loop in (await harness.start_asyncio(make).result(), await make()):
        assert await trio.to_thread.run_sync(loop.run_until_complete, asyncio.sleep(0, "ran")) == "ran"
        loop.close()


@pytest.mark.asyncio
async def test_pytest_asyncio_still_gets_a_plain_loop():
    await asyncio.sleep(0)
    assert type(asyncio.get_running_loop()).__module__.startswith("asyncio.")


async def test_a_leftover_task_may_be_expected(harness):
    async def main():
        return asyncio.Task(asyncio.sleep(1_000))

    with harness.expect(TaskLeak) as caught:
        await harness.start_asyncio(main).result()
    assert "return asyncio.Task" in str(caught.error)


def test_a_jobs_own_failure_comes_before_the_tasks_it_left():
    async def fail():
        raise ValueError("first")

    async def test(harness):
        harness.start_asyncio(lambda: asyncio.gather(fail(), asyncio.sleep(1_000)))

    with pytest.raises(ValueError, match="first"):
        run(test)


def test_a_runaway_loop_that_swallows_errors_stalls():
    async def main(llm):
        while True:
            with contextlib.suppress(Exception):
                await llm.client.generate("again")

    async def test(harness):
        harness.limits.requests = 5
        harness.llm.always("more")
        await harness.start_asyncio(main, harness.llm).result()

    with pytest.raises(Stalled, match=r"passes limits\.requests"):
        run(test)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came with Python 3.12")
def test_an_eager_task_is_seen():
    async def main():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        return asyncio.create_task(asyncio.Event().wait())

    with pytest.raises(TaskLeak):
        run_job(main)
