import gc
import itertools
import weakref

import pytest
import trio

from trio_llm_harness import Counterexample, NotRepeatable, explore, reply
from trio_llm_harness._core.trio_internals import Loop
from trio_llm_harness._explore import findings, runner

from ..wire.drivers import DRIVERS
from .bugs import lost_update
from .runtimes import OnTrio


def orders(**options):
    seen = []

    async def test(harness):
        log = []

        async def work(name):
            for _ in range(3):
                log.append(name)
                await trio.sleep(0)

        await OnTrio(harness).together(lambda: work("a"), lambda: work("b"))
        seen.append("".join(log))

    explore(test, **options)
    return seen


def test_every_interleaving_of_a_small_program_is_reached():
    assert set(orders(schedules=400)) == {"".join(order) for order in itertools.permutations("aaabbb")}


def test_the_seed_decides_the_samples():
    assert orders(schedules=30, seed=1) == orders(schedules=30, seed=1) != orders(schedules=30, seed=2)


@pytest.mark.parametrize(("lag", "tail", "most"), [(3, 0, 3), (12, 0, 10), (12, 10, 10), (200, 200, 10)])
def test_the_median_runs_to_find_a_lost_update(lag, tail, most, monkeypatch):
    monkeypatch.setattr(findings, "_EXTRA_RUNS", 0)  # no shrinking
    runs = []
    for seed in range(11 if lag < 100 else 3):
        with pytest.raises(Counterexample) as caught:
            explore(lambda harness: lost_update(OnTrio(harness), False, lag, tail), schedules=99, seed=seed)
        runs.append(caught.value.runs)
    assert sorted(runs)[len(runs) // 2] <= most


def test_the_report_keeps_only_the_switches_that_matter():
    async def test(harness):
        state = {"count": 0}

        async def add(lag):
            await OnTrio(harness).pause(lag)
            seen = state["count"]
            await trio.sleep(0)  # the window
            state["count"] = seen + 1

        harness.choose("no", "matter", "which")
        async with trio.open_nursery() as nursery:
            for _ in range(4):
                nursery.start_soon(OnTrio(harness).pause, 20)
            nursery.start_soon(add, 0)
            nursery.start_soon(add, 30)
        assert state["count"] == 2

    for seed in range(5):
        with pytest.raises(Counterexample) as caught:
            explore(test, schedules=300, seed=seed)
        choice, *switches = caught.value.steps
        assert "chose 'no'" in choice
        assert len(switches) <= 2
        assert switches[-1].endswith("# the window")


async def sets_a_past_deadline(log):
    with trio.CancelScope() as scope:
        scope.deadline = trio.current_time()
        await OnTrio(None).pause(2)
        log.append("not cancelled")


async def calls_in(log):
    trio.lowlevel.current_trio_token().run_sync_soon(log.append, "called")
    await OnTrio(None).pause(3)


async def uses_a_socket(log):
    async def read():
        log.append(await right.recv(1))

    async def write():
        await OnTrio(None).pause(3)
        await left.send(b"x")

    left, right = trio.socket.socketpair()
    with left, right:
        await OnTrio(None).together(read, write)


@pytest.mark.parametrize("work", [sets_a_past_deadline, calls_in, uses_a_socket])
def test_the_turns_that_a_sampled_run_skips_change_nothing(work, monkeypatch):
    async def test(harness):
        async def count(name):
            for _ in range(8):
                await trio.sleep(0)
                log.append(name)

        logs.append(log := [])
        await OnTrio(harness).together(lambda: count("a"), lambda: count("b"), lambda: work(log))

    logs = []
    explore(test, schedules=22)
    monkeypatch.setattr(Loop, "skip_turns", lambda loop, go_on: None)
    explore(test, schedules=22)
    assert logs[:23] == logs[23:]


def test_a_task_that_spins_stalls_at_the_same_step_in_a_replay():
    async def test(harness):
        harness.limits.idle_steps, log = 300, []

        async def work(lag):
            await OnTrio(harness).pause(lag)
            log.append(lag)
            while log[0]:
                await trio.sleep(0)

        await OnTrio(harness).together(lambda: work(0), lambda: work(5))

    with pytest.raises(Counterexample, match="Stalled"):
        explore(test, schedules=20)


def test_a_task_that_polls_for_another_does_not_starve_it():
    async def test(harness):
        done = []

        async def poll():
            while not done:
                await trio.sleep(0)

        async def work():
            await OnTrio(harness).pause(300)
            done.append(True)

        await OnTrio(harness).together(poll, work)

    assert explore(test, schedules=22).runs == 23


def test_no_time_passes_while_a_task_is_held_back():
    async def test(harness):
        harness.start(trio.sleep, 1)
        await OnTrio(harness).together(*[lambda: OnTrio(harness).pause(5)] * 3)
        assert harness.now == 0

    explore(test, schedules=50)


def test_a_wait_returns_at_the_moment_it_waited_for():
    async def test(harness):
        harness.llm.always("hi")

        async def ask_twice():
            await harness.llm.client.generate("one")
            await harness.llm.client.generate("two")

        job = harness.start(ask_twice)
        harness.start(OnTrio(harness).pause, 9)
        await harness.llm.wait(1)
        assert len(harness.llm.requests) == 1
        await job.result()

    explore(test, schedules=100)


@pytest.mark.parametrize("name", DRIVERS)
def test_sdk_calls_arrive_in_any_order(name):
    seen = set()

    async def test(harness):
        harness.llm.always(reply.text("a", "b"))

        async def ask(prompt):
            await OnTrio(harness).pause(4 * len(prompt))
            assert (await DRIVERS[name](harness.llm).ask(prompt, mode="stream")).text == "ab"

        await OnTrio(harness).together(lambda: ask("x"), lambda: ask("yy"))
        seen.add(harness.llm.requests[0].user_texts[0])

    explore(test, schedules=12)
    assert seen == {"x", "yy"}


def test_a_late_failure_from_kept_state_is_not_blamed_on_the_order():
    counter = itertools.count()

    async def test(harness):
        assert next(counter) < 5

    with pytest.raises(NotRepeatable):
        explore(test, schedules=9)


def test_earlier_runs_are_not_kept():
    alive, counts = weakref.WeakSet(), []

    async def test(harness):
        alive.add(harness.llm)
        harness.llm.push("spare", optional=True)
        await harness.start(OnTrio(harness).pause, 30).interrupt_anywhere()
        counts.append(None)
        if len(counts) in (30, 130):
            gc.collect()
            assert len(alive) <= 4

    assert explore(test, schedules=100).runs == 132


def test_a_long_exploration_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(runner, "PROGRESS_SECONDS", -1)
    orders(schedules=2)
    assert "exploring test: 2 runs so far, sampling 2 task orders" in capsys.readouterr().err
