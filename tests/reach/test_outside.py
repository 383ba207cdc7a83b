"""The clock waits for threads, subprocesses and sockets, and no longer than it must."""

import asyncio
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

from trio_llm_harness import Stalled, run
from trio_llm_harness._core import survey, threads

MOMENT = 0.02
NAP = [sys.executable, "-S", "-c", f"import time; time.sleep({MOMENT})"]
FEW = 400  # polls. Waiting out a timer of these tests for real would take thousands.


def work():
    time.sleep(MOMENT)
    return "done"


@pytest.fixture(scope="module")
def old_pool():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield pool


def signaller(task=work):
    done, token = trio.Event(), trio.lowlevel.current_trio_token()
    return done, lambda: (task(), token.run_sync_soon(done.set))


async def worker(pool):
    await trio.to_thread.run_sync(work)


async def worker_that_calls_back(pool):
    await trio.to_thread.run_sync(lambda: (trio.from_thread.run(trio.lowlevel.checkpoint), work()))


async def worker_that_waits_for_a_pool(pool):
    await trio.to_thread.run_sync(lambda: pool.submit(work).result())


async def plain_thread(pool, task=work):
    done, target = signaller(task)
    threading.Thread(target=target).start()
    await done.wait()


async def plain_thread_with_a_subprocess(pool):
    await plain_thread(pool, lambda: subprocess.run(NAP, capture_output=True))


async def plain_thread_with_an_event_loop(pool):
    await plain_thread(pool, lambda: asyncio.run(asyncio.sleep(MOMENT)))


async def pool_from_before_the_test(pool):
    done, target = signaller()
    pool.submit(target)
    await done.wait()


async def process(pool):
    await trio.run_process(NAP)


async def socket_to_a_thread(pool):
    ours, theirs = socket.socketpair()
    with trio.socket.from_stdlib_socket(ours) as sock, theirs:
        pool.submit(lambda: theirs.send(work().encode()))
        assert await sock.recv(9) == b"done"


WORK = [
    worker,
    worker_that_calls_back,
    worker_that_waits_for_a_pool,
    plain_thread,
    plain_thread_with_a_subprocess,
    plain_thread_with_an_event_loop,
    pool_from_before_the_test,
    process,
    socket_to_a_thread,
]


@pytest.mark.parametrize("wait", WORK)
@pytest.mark.parametrize("timeout", [0.001, 1000, float("inf")])
async def test_no_false_timeout_or_stall(harness, old_pool, wait, timeout):
    with trio.fail_after(timeout):
        await wait(old_pool)
    assert harness.now == 0


@pytest.mark.parametrize("wait", [worker, plain_thread, pool_from_before_the_test])
async def test_quick_work_never_loses_a_race_with_the_clock(harness, old_pool, monkeypatch, wait):
    monkeypatch.setattr(sys.modules[__name__], "MOMENT", 0)
    for _ in range(200):
        with trio.fail_after(1):
            await wait(old_pool)
    assert harness.now == 0


async def test_a_server_from_before_the_test_is_waited_for(harness, outside):
    with trio.fail_after(60):
        async with await trio.open_tcp_stream("127.0.0.1", outside.server_port) as connection:
            await connection.send_all(b"GET / HTTP/1.0\r\n\r\n")
            assert b"".join([chunk async for chunk in connection]).endswith(b"outside")


async def test_settle_waits_for_a_worker(harness):
    job = harness.start(trio.to_thread.run_sync, work)
    await harness.settle()
    assert job.done


def test_the_end_of_a_test_does_not_wait_for_a_subprocess():
    async def test(harness):
        endless = [sys.executable, "-S", "-c", "import time; time.sleep(1e4)"]
        await harness.nursery.start(trio.run_process, endless)
        outside, holds = harness._world.watch.outside, harness._world.watch.outside.holds
        outside.holds = lambda *args, **kwargs: polls.append(kwargs) or holds(*args, **kwargs)

    polls = []
    run(test)
    assert 0 < sum(poll["settling"] for poll in polls) < FEW


async def test_a_frozen_wall_clock_does_not_stop_the_harnesss_own(harness, monkeypatch):
    harness.limits.real_seconds, stop = MOMENT, threading.Event()

    def poller():
        while not stop.wait(0.001):
            pass

    # As freezegun does, which also replaces what modules have imported by name.
    real, ours = time.monotonic, [m for name, m in sys.modules.items() if name.startswith("trio_llm_harness")]
    for module in [time, *ours]:
        for name in [name for name, value in vars(module).items() if value is real]:
            monkeypatch.setattr(module, name, lambda: 0.0)
    threading.Thread(target=poller).start()
    await trio.sleep(1)
    stop.set()
    assert harness.now == 1


@pytest.mark.parametrize("verb", ["advance", "within=0", "within=1"])
async def test_a_subprocess_is_waited_for_before_time_passes_or_a_wait_expires(harness, verb):
    job = harness.start(trio.run_process, NAP)
    if verb == "advance":
        await harness.advance(1)
    else:
        await harness.until(lambda: job.done, within=int(verb[-1]))
    assert job.done


async def test_outside_work_that_never_stops_is_a_stall_unless_there_is_progress(harness, llm, monkeypatch):
    async def held_for(polls):
        left = iter(range(polls, 0, -1))
        monkeypatch.setattr(harness._world.watch.outside, "holds", lambda *args, **kwargs: next(left, 0))
        await trio.sleep(1)

    harness.limits.real_seconds = 0.01  # which makes 25 polls in all
    llm.always("ok")
    for _ in range(3):
        await held_for(20)
        await llm.client.generate("hi")
    await held_for(20)
    with harness.expect(Stalled) as caught:
        await held_for(20)
    assert "held the clock for over 0.05 real seconds" in str(caught.error)


async def test_until_sees_what_a_thread_did(harness):
    results = []
    threading.Thread(target=lambda: results.append(work())).start()
    assert await harness.until(lambda: results, within=60) == ["done"]


@pytest.mark.parametrize("abandon", [False, True])
async def test_a_thread_may_wait_on_virtual_time(harness, polls, abandon):
    def sleeps():
        for _ in range(3):
            trio.from_thread.run(trio.sleep, 100)
            work()

    with trio.fail_after(300.001):
        await trio.to_thread.run_sync(sleeps, abandon_on_cancel=abandon)
    assert harness.now == 300
    assert len(polls) < FEW


async def test_a_plain_thread_may_wait_on_virtual_time(harness, polls):
    done, target = signaller()
    token = trio.lowlevel.current_trio_token()
    threading.Thread(
        target=lambda: (trio.from_thread.run(trio.sleep, 100, trio_token=token), target())
    ).start()
    with trio.fail_after(100.001):
        await done.wait()
    assert len(polls) < FEW


async def test_a_waiting_thread_does_not_hide_a_working_one(harness):
    token = trio.lowlevel.current_trio_token()
    sleeper = threading.Thread(target=lambda: trio.from_thread.run(trio.sleep, 100, trio_token=token))
    sleeper.start()
    await worker(None)
    assert harness.now == 0
    await harness.advance(100)
    sleeper.join()


@pytest.mark.parametrize("joined", [False, True])
async def test_a_thread_may_wait_for_an_event_that_the_test_sets(harness, polls, joined):
    go = threading.Event()

    def waits():
        go.wait()
        work()

    if joined:
        (thread := threading.Thread(target=waits)).start()
    job = harness.start(trio.to_thread.run_sync, thread.join if joined else waits)
    await harness.advance(100)
    await trio.sleep(100)
    go.set()
    with trio.fail_after(0.001):
        await job.result()
    assert len(polls) < FEW


async def echo_late(stream):
    async for data in stream:
        await trio.sleep(100)
        await stream.send_all(data)


async def converse(stream):
    async with stream:
        await trio.sleep(100)
        await stream.send_all(b"x")
        with trio.fail_after(100.001):
            assert await stream.receive_some() == b"x"
        await trio.sleep(100)


async def test_an_in_run_socket_pair_costs_little(harness, polls):
    near, far = map(trio.SocketStream, trio.socket.socketpair())
    async with far:
        job = harness.start(echo_late, far)
        await converse(near)
        await job.result()
    assert harness.now == 300
    assert len(polls) < FEW


def test_a_socket_pair_that_leads_outside_is_not_taken_for_its_neighbour():
    async def test(harness):
        harness.limits.real_seconds = MOMENT
        theirs, ours = socket.socketpair()
        near, far = trio.socket.socketpair()
        with theirs, trio.socket.from_stdlib_socket(ours) as sock, near, far:
            await sock.recv(1)

    with pytest.raises(Stalled, match="a socket or pipe"):
        run(test)


async def test_an_in_run_server_costs_little(harness, polls):
    async with trio.open_nursery() as nursery:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        nursery.start_soon(trio.serve_listeners, echo_late, listeners)
        await converse(await trio.open_tcp_stream(*listeners[0].socket.getsockname()))
        nursery.cancel_scope.cancel()
    assert harness.now == 300
    assert len(polls) < FEW


def test_a_deadlock_over_in_run_sockets_is_reported_at_once():
    async def test(harness):
        near, far = trio.socket.socketpair()
        with near, far:
            await near.recv(1)

    with pytest.raises(Stalled) as caught:
        run(test)
    assert "real_seconds" not in str(caught.value)


@pytest.mark.parametrize("primitive", ["event", "lock"])
def test_a_stuck_thread_ends_in_a_stall(primitive):
    event, lock = threading.Event(), threading.Lock()
    lock.acquire()

    async def test(harness):
        harness.limits.real_seconds = MOMENT
        stuck = event.wait if primitive == "event" else lock.acquire
        await trio.to_thread.run_sync(stuck, abandon_on_cancel=True)

    try:
        with pytest.raises(Stalled, match=r"gave a worker thread.* 0\.02 real seconds"):
            run(test)
    finally:
        event.set()
        lock.release()


def test_a_stuck_thread_that_cannot_be_abandoned_ends_in_a_stall():
    event = threading.Event()

    async def test(harness):
        harness.limits.real_seconds = MOMENT
        await trio.to_thread.run_sync(event.wait)

    try:
        with pytest.raises(Stalled, match="a worker thread"):
            run(test)
    finally:
        event.set()


async def test_a_real_timeout_of_a_stuck_thread_still_fires(harness):
    harness.limits.real_seconds = MOMENT
    lock = threading.Lock()
    with lock, trio.move_on_after(5) as scope:
        await trio.to_thread.run_sync(lock.acquire, abandon_on_cancel=True)
    assert (scope.cancelled_caught, harness.now) == (True, 5)


def test_a_pool_that_was_busy_when_the_test_began_is_waited_for_afterwards():
    begun, release = threading.Event(), threading.Event()

    async def test(harness):
        release.set()
        earlier.result()
        with trio.fail_after(0.001):
            await pool_from_before_the_test(pool)
        return harness.now

    with ThreadPoolExecutor(1) as pool:
        earlier = pool.submit(lambda: (begun.set(), release.wait()))
        begun.wait()
        assert run(test) == 0


async def test_work_that_a_spare_thread_has_yet_to_wake_for_is_waited_for(harness, old_pool):
    for _ in range(200):
        done, target = signaller(int)
        old_pool.submit(target)
        with trio.fail_after(0.001):
            await done.wait()
    assert harness.now == 0


class SlowToStart(threading.Thread):
    """As on a busy machine."""

    def _bootstrap(self):
        time.sleep(10 * MOMENT)
        super()._bootstrap()


def start_and_join():
    (thread := SlowToStart()).start()
    thread.join()


async def test_a_worker_that_is_starting_a_thread_is_waited_for(harness):
    with trio.fail_after(1):
        await trio.to_thread.run_sync(start_and_join)
    assert harness.now == 0


async def test_the_loop_keeps_step_with_a_worker_that_is_starting_a_thread(harness):
    async def agent():
        future = asyncio.get_running_loop().run_in_executor(None, start_and_join)
        for _ in range(5):
            await asyncio.sleep(0)
        done = future.done()
        await future
        return done

    assert await harness.start_asyncio(agent).result()


async def test_a_thread_that_is_born_while_threads_are_looked_at_is_waited_for(harness, monkeypatch):
    def parent():
        go.wait()
        threading.Thread(target=lambda: token.run_sync_soon(work() and done.set)).start()

    def look_late(look=survey.other_stacks):
        go.set()
        thread.join()
        return look()

    go, done, token = threading.Event(), trio.Event(), trio.lowlevel.current_trio_token()
    (thread := threading.Thread(target=parent)).start()
    monkeypatch.setattr(survey, "other_stacks", look_late)
    with trio.fail_after(1):
        await done.wait()
    assert harness.now == 0


async def test_a_loop_on_another_thread_is_waited_for_once_it_has_been_woken(harness, polls):
    loop, token = asyncio.new_event_loop(), trio.lowlevel.current_trio_token()
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    await trio.sleep(100)
    assert len(polls) < FEW
    for _ in range(200):
        done = trio.Event()
        loop.call_soon_threadsafe(token.run_sync_soon, done.set)
        with trio.move_on_after(1):
            await done.wait()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
    assert harness.now == 100


async def test_a_thread_that_a_pool_wakes_while_threads_are_looked_at_is_waited_for(harness, monkeypatch):
    def waiter():
        signal.wait()
        token.run_sync_soon(work() and done.set)

    def look_late(executor, look=threads.has_unstarted_work):
        if armed:  # as if the worker had held this work since before the look, and did all of it only now
            signal.set()
        return look(executor)

    signal, done, token, armed = threading.Event(), trio.Event(), trio.lowlevel.current_trio_token(), False
    threading.Thread(target=waiter, daemon=True).start()
    monkeypatch.setattr(threads, "has_unstarted_work", look_late)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        await harness.settle()
        armed = True
        with trio.move_on_after(1):
            await done.wait()
    assert harness.now == 0
