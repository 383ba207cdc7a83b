import contextlib
import signal

import outcome
import pytest
import trio

from trio_llm_harness import JobCancelled, Misuse, run


async def crash(error):
    await trio.lowlevel.checkpoint()
    raise error


async def test_result_is_repeatable_and_takes_keywords(harness):
    async def add(a, *, async_fn):
        return a + async_fn

    job = harness.start(add, 1, async_fn=2)
    assert not job.done
    assert [await job.result(), await job.result(), (await job.outcome()).unwrap()] == [3, 3, 3]
    assert (await job.outcome()).unwrap() == 3
    assert (job.done, job.cancelled, job.error) == (True, False, None)


async def test_a_failure_is_the_very_exception(harness):
    error = KeyError("boom")
    job = harness.start(crash, error)
    for _ in range(2):
        with pytest.raises(KeyError) as caught:
            await job.result()
        assert caught.value is error
    assert job.error is (await job.outcome()).error is error


async def test_interrupt_waits_for_the_clean_up(harness):
    async def work():
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(3)

    job = harness.start(work)
    await job.interrupt()
    assert (job.cancelled, job.error, harness.now) == (True, None, 3)
    result = await job.outcome()
    assert isinstance(result, outcome.Error)
    assert isinstance(result.error, JobCancelled)


async def test_a_job_that_finishes_despite_a_cancel_is_not_cancelled(harness):
    async def stubborn():
        with trio.CancelScope(shield=True):
            await trio.sleep(1)
        return "done"

    job = harness.start(stubborn)
    await job.interrupt()
    assert (job.cancelled, await job.result()) == (False, "done")


async def failing_clean_up(error):
    try:
        await trio.sleep_forever()
    finally:
        raise error


@pytest.mark.parametrize("work", [crash, failing_clean_up])
@pytest.mark.parametrize("as_job", [True, False])
def test_an_unread_failure_fails_the_test_as_itself(work, as_job):
    error = KeyError("boom")

    async def test(harness):
        (harness.start if as_job else harness.nursery.start_soon)(work, error)

    with pytest.raises(KeyError) as caught:
        run(test)
    assert caught.value is error


def test_a_jobs_failure_is_kept_when_the_whole_test_is_cancelled_with_it():
    async def parent():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(failing_clean_up, KeyError("child"))
            await trio.sleep_forever()

    async def test(harness):
        harness.start(parent)
        await harness.settle()
        harness.nursery.start_soon(crash, ValueError("crash"))
        await trio.sleep_forever()

    with pytest.raises(ValueError, match="Also: ExceptionGroup"):
        run(test)


async def test_a_job_that_ends_is_progress(harness):
    harness.limits.idle_steps = 50
    for _ in range(100):
        await harness.start(trio.sleep, 1).result()
    assert harness.now == 100


async def test_the_timeline_follows_a_job(harness):
    await harness.start(trio.sleep_forever).interrupt()
    await harness.start(crash, KeyError("boom")).outcome()
    assert [entry.text.partition(" at ")[0] for entry in harness.timeline] == [
        *("started", "interrupted", "cancelled"),
        *("started", "failed: KeyError: 'boom'"),
    ]


def test_the_seed_decides_the_task_order():
    async def test(harness):
        order = []

        async def note(name):
            order.append(name)

        for name in "abc":
            harness.start(note, name)
        await harness.settle()
        return "".join(order)

    assert len({run(test, seed=seed) for seed in range(40)}) == 6


def test_the_bodys_own_group_stays_a_group():
    group = ExceptionGroup("mine", [KeyError()])
    with pytest.raises(ExceptionGroup) as caught:
        run(lambda harness: crash(group))
    assert caught.value is group
    assert group.__context__ is None


def test_pytest_fail_in_a_job_ends_the_test():
    async def test(harness):
        harness.start(crash, pytest.fail.Exception("no"))
        await trio.sleep_forever()

    with pytest.raises(pytest.fail.Exception):
        run(test)


@pytest.fixture
def ctrl_c():
    """A shell's background job starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_a_run_cleanly(ctrl_c):
    cleaned = []

    async def work():
        try:
            await trio.sleep_forever()
        finally:
            cleaned.append(True)

    async def test(harness):
        harness.start(work)
        await harness.settle()
        ctrl_c()
        await trio.sleep_forever()

    with pytest.raises(KeyboardInterrupt):
        run(test)
    assert cleaned == [True]


@pytest.mark.parametrize("fails", [True, False])
def test_entered_blocks_end_normally_after_the_jobs_newest_first(fails):
    order = []

    @contextlib.asynccontextmanager
    async def resource(name):
        yield name
        await trio.sleep(1)
        order.append(name)

    async def work():
        try:
            await trio.sleep_forever()
        finally:
            order.append("job")

    async def test(harness):
        assert [await harness.enter(resource(name)) for name in "ab"] == ["a", "b"]
        harness.start(work)
        assert not fails

    with pytest.raises(AssertionError) if fails else contextlib.nullcontext():
        run(test)
    assert order == ["job", "b", "a"]


def test_an_entered_nursery_with_endless_children_is_cancelled():
    async def test(harness):
        nursery = await harness.enter(trio.open_nursery())
        nursery.start_soon(trio.sleep_forever)
        return nursery

    assert not run(test).child_tasks


async def test_enter_raises_what_entering_raises(harness):
    @contextlib.asynccontextmanager
    async def broken():
        raise KeyError("boom")
        yield

    with pytest.raises(KeyError):
        await harness.enter(broken())
    with pytest.raises(TypeError, match="async context manager"):
        await harness.enter(broken)


def test_everything_refuses_use_after_its_test():
    async def test(harness):
        return harness, harness.stub(), harness.gate()

    harness, stub, gate = run(test)
    for use in (
        harness.gate,
        harness.stub,
        lambda: harness.llm.push("x"),
        lambda: harness.start(trio.sleep, 1),
    ):
        with pytest.raises(Misuse, match="test has ended"):
            use()
    for use in (harness.settle, harness.llm.wait, stub, gate.hold, lambda: harness.llm.client.generate("x")):
        with pytest.raises(Misuse, match="test has ended"):
            trio.run(use)
