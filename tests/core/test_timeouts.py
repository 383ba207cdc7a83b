"""pytest-timeout fails the test and lets it clean up, wherever its signal lands."""

import contextlib
import itertools
import signal
import sys
import threading
import time

import pytest
import trio

from trio_llm_harness import Misuse, run
from trio_llm_harness._core import alarm

STRIDE = 37

pytestmark = [
    pytest.mark.timeout(method="thread"),
    pytest.mark.skipif(sys.platform == "win32", reason="POSIX"),
]


@pytest.fixture(autouse=True)
def handler():
    """As pytest-timeout sets it."""

    def fail(number, frame):
        pytest.fail("Timeout")

    before = signal.signal(signal.SIGALRM, fail)
    real_time = time.time
    yield
    assert signal.signal(signal.SIGALRM, before) is fail
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)
    assert time.time is real_time


@contextlib.contextmanager
def landing_at(line):
    """Deliver the signal before the given line, counted over all the code that runs."""
    lines = itertools.count()

    def trace(frame, event, arg):
        if event == "line" and next(lines) == line:
            signal.getsignal(signal.SIGALRM)(signal.SIGALRM, frame)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield lines
    finally:
        sys.settrace(before)


def test_a_signal_at_any_line():
    opened = []

    async def agent(llm):
        try:
            opened.append(1)
            with trio.fail_after(10):
                await llm.client.generate("hi")
        finally:
            opened.clear()

    async def test(harness):
        harness.llm.always("ok")
        with harness.llm.gate() as gate:
            job = harness.start(agent, harness.llm)
            await gate.started()
            await harness.advance(1)
        await job.result()

    run(test)
    with landing_at(None) as lines:
        run(test)
    for line in range(100, next(lines) - 100, STRIDE):
        with pytest.raises(pytest.fail.Exception, match="Timeout"), landing_at(line):
            run(test)
        assert not opened
        assert run(lambda harness: harness.settle()) is None


def test_the_timeout_is_raised_where_the_test_waits():
    seen = []

    async def test(harness):
        signal.raise_signal(signal.SIGALRM)
        seen.append("not at once")
        await harness.advance(1)
        seen.append("never")

    with pytest.raises(pytest.fail.Exception, match="Timeout"):
        run(test)
    assert seen == ["not at once"]


def test_a_test_that_ends_before_the_timeout_is_delivered_still_fails():
    async def test(harness):
        signal.raise_signal(signal.SIGALRM)

    with pytest.raises(pytest.fail.Exception, match="Timeout"):
        run(test)


def test_a_test_that_cannot_clean_up_is_abandoned(monkeypatch):
    monkeypatch.setattr(alarm, "GRACE", 0.02)
    stuck = threading.Event()

    def blocks():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)
        stuck.wait()

    async def test(harness):
        harness.limits.real_seconds = float("inf")
        with harness.patch_time():
            while True:
                with contextlib.suppress(BaseException):
                    await trio.to_thread.run_sync(blocks)

    with pytest.raises(pytest.fail.Exception, match="Timeout"):
        run(test)
    stuck.set()
    assert run(lambda harness: harness.settle()) is None


def test_an_alarm_of_the_users_own_is_left_alone():
    def too_slow(number, frame):
        raise TimeoutError

    async def test(harness):
        with pytest.raises(TimeoutError):
            signal.raise_signal(signal.SIGALRM)
        return "passed"

    before = signal.signal(signal.SIGALRM, too_slow)
    assert run(test) == "passed"
    assert signal.signal(signal.SIGALRM, before) is too_slow


async def test_run_inside_a_run_is_refused_and_harms_nothing(harness):
    with pytest.raises(Misuse, match="cannot be called from async code"):
        run(lambda harness: harness.settle())
    await harness.advance(1)
