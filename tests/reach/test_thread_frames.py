"""Looking at other threads never crashes or hangs the interpreter, and keeps nothing alive."""

import gc
import queue
import subprocess
import sys
import threading
import weakref

import pytest
import trio

from trio_llm_harness import run
from trio_llm_harness._core.collector import collector_paused
from trio_llm_harness._core.stacks import other_stacks

DEEP = 500  # calls, whose memory goes back to the system when they return


def at_depth(depth, function):
    return at_depth(depth - 1, function) if depth else function()


def a_collection_frees_a_thread_local():
    for threshold in range(1, 20):
        gc.collect(0)
        cycle = [threading.local()]
        cycle.append(cycle)
        del cycle
        gc.set_threshold(threshold)
        other_stacks()
        gc.set_threshold(700)


def a_thread_ends_during_a_collection():
    def wait():
        arrived.set()
        go.wait()

    def end_the_thread(phase, info):
        if threading.current_thread() is not thread:
            go.set()
            thread.join()

    async def test(harness):
        thread.start()
        arrived.wait()
        gc.collect()
        gc.set_threshold(DEEP // 2)  # so the next one is due halfway down the thread's stack
        gc.callbacks.append(end_the_thread)
        await trio.sleep(1)
        go.set()

    arrived, go = threading.Event(), threading.Event()
    thread = threading.Thread(target=at_depth, args=[DEEP, wait])
    run(test)


def a_thread_ends_during_the_finaliser_of_its_old_variable():
    class Cursor:
        def __del__(self):
            if threading.current_thread() is not thread:
                work.put(None)
                thread.join()

    def serve():
        cursor = Cursor()
        work.get()
        cursor = later = None
        work.get()
        return cursor, later

    async def test(harness):
        thread.start()
        for _ in range(2):
            await trio.sleep(1)
            work.put(None)

    work = queue.SimpleQueue()
    thread = threading.Thread(target=at_depth, args=[DEEP, serve])
    run(test)


@pytest.mark.parametrize(
    "program",
    [
        a_collection_frees_a_thread_local,
        a_thread_ends_during_a_collection,
        a_thread_ends_during_the_finaliser_of_its_old_variable,
    ],
)
def test_the_interpreter_survives(program):
    code = f"import gc, runpy; runpy.run_path({__file__!r})[{program.__name__!r}]()"
    command = [sys.executable, "-X", "faulthandler", "-c", f"{code}; print(gc.isenabled())"]
    assert subprocess.check_output(command, timeout=120) == b"True\n"


async def test_the_variables_of_a_thread_that_has_ended_are_let_go(harness):
    def serve(work):
        connection = threading.Event()
        references.append(weakref.ref(connection))
        work.get()

    work, references = queue.SimpleQueue(), []
    (thread := threading.Thread(target=serve, args=[work])).start()
    await harness.advance(0.01)
    work.put(None)
    thread.join()
    await harness.settle()
    assert references[0]() is None


def test_the_collector_stays_off_until_the_last_thread_is_done():
    def pause():
        with collector_paused:
            entered.set()
            leave.wait()

    entered, leave = threading.Event(), threading.Event()
    (thread := threading.Thread(target=pause)).start()
    entered.wait()
    with collector_paused:
        leave.set()
        thread.join()
        assert not gc.isenabled()
    assert gc.isenabled()
