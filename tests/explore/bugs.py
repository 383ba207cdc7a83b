"""Known concurrency bugs. Each program takes a runtime, and has its fix behind `fixed`.

In most of the races one task starts a few checkpoints late, so the usual task order hides them.
"""

import functools
from contextlib import nullcontext, suppress

BUGS = {}


def bug(program):
    BUGS[program.__name__] = program
    return program


def guard(on, fixed):
    return on.Lock() if fixed else nullcontext()


async def lost_update(on, fixed, lag, tail=0):
    state, lock = {"tokens": 0}, guard(on, fixed)

    async def add(before, after):
        await on.pause(before)
        async with lock:
            seen = state["tokens"]
            await on.pause()
            state["tokens"] = seen + 1
        await on.pause(after)

    await on.together(functools.partial(add, 0, tail), functools.partial(add, lag, 0))
    assert state["tokens"] == 2


BUGS["lost_update_3_behind"] = functools.partial(lost_update, lag=3)
BUGS["lost_update_12_behind"] = functools.partial(lost_update, lag=12)
BUGS["lost_update_12_behind_and_10_after"] = functools.partial(lost_update, lag=12, tail=10)


@bug
async def lost_wake_up(on, fixed):
    inbox, sleepers = [], []

    async def consume():
        if not inbox:
            await on.pause()  # logs that it is idle
            sleepers.append(event := on.Event())
            if not (fixed and inbox):
                await event.wait()

    async def produce():
        await on.pause(4)
        inbox.append("prompt")
        for event in sleepers:
            event.set()

    await on.together(consume, produce)


@bug
async def check_then_act(on, fixed):
    budget, lock = {"left": 1}, guard(on, fixed)

    async def spend(lag):
        await on.pause(lag)
        async with lock:
            if budget["left"] > 0:
                await on.pause()
                budget["left"] -= 1

    await on.together(*(functools.partial(spend, lag) for lag in (0, 5)))
    assert budget["left"] == 0


@bug
async def client_built_twice(on, fixed):
    clients, lock = [], guard(on, fixed)

    async def get(lag):
        await on.pause(lag)
        async with lock:
            if not clients:
                await on.pause(2)
                clients.append(object())
        await on.pause(3)

    await on.together(*(functools.partial(get, lag) for lag in (0, 6, 9)))
    assert len(clients) == 1


@bug
async def lock_order(on, fixed):
    history, usage = on.Lock(), on.Lock()

    async def work(lag, outer, inner):
        await on.pause(lag)
        async with outer:
            await on.pause()
            async with inner:
                await on.pause()

    second = (history, usage) if fixed else (usage, history)
    await on.together(functools.partial(work, 0, history, usage), functools.partial(work, 7, *second))


@bug
async def used_before_it_is_ready(on, fixed):
    config, ready = {}, on.Event()

    async def load():
        await on.pause()
        config["model"] = "small"
        ready.set()

    async def use():
        await on.pause(8)
        if fixed:
            await ready.wait()
        assert "model" in config

    await on.together(load, use)


@bug
async def closed_under_a_writer(on, fixed):
    log, lock = {"open": True}, guard(on, fixed)

    async def write():
        async with lock:
            if log["open"]:
                await on.pause()
                assert log["open"]

    async def close():
        await on.pause(6)
        async with lock:
            log["open"] = False

    await on.together(write, close)


@bug
async def torn_read(on, fixed):
    usage, lock = {"input": 0, "total": 0}, guard(on, fixed)

    async def record():
        async with lock:
            usage["input"] += 5
            await on.pause()
            usage["total"] += 5
        await on.pause(6)

    async def report():
        await on.pause(6)
        async with lock:
            assert usage["input"] == usage["total"]

    await on.together(record, report)


@bug
async def stale_cache_fill(on, fixed):
    store, cache = {"version": 1}, {}

    async def read():
        seen = store["version"]
        await on.pause()
        if not fixed or seen == store["version"]:
            cache["version"] = seen

    async def write():
        await on.pause(4)
        store["version"] = 2
        await on.pause()
        cache.clear()

    await on.together(read, write)
    assert cache.get("version", 2) == 2


@bug
async def wait_without_a_loop(on, fixed):
    items, changed = [], on.Condition()

    async def take(lag):
        await on.pause(lag)
        async with changed:
            while not items:
                await changed.wait()
                if not fixed:
                    break
            items.pop()

    async def give():
        for lag in (2, 12):
            await on.pause(lag)
            async with changed:
                items.append("result")
                changed.notify_all()

    await on.together(functools.partial(take, 0), functools.partial(take, 10), give)


@bug
async def steer_between_call_and_result(on, fixed):
    history, waiting = [], []

    async def turn():
        history.append("call")
        await on.pause(2)
        history.append("result")
        await on.pause(4)

    async def steer():
        await on.pause(6)
        (waiting if fixed else history).append("user")

    await on.together(turn, steer)
    history += waiting
    assert history[history.index("call") + 1] == "result"


@bug
async def results_in_finishing_order(on, fixed):
    results = []

    async def tool(index):
        await on.pause(1 + 5 * index)
        results.append(index)

    await on.together(*(functools.partial(tool, index) for index in range(3)))
    assert (sorted(results) if fixed else results) == [0, 1, 2]


@bug
async def value_changed_and_changed_back(on, fixed):
    """It takes two switches, each in a window of one checkpoint."""
    slot = {"owner": "idle", "version": 0}

    async def audit():
        before = dict(slot)
        await on.pause()
        middle = slot["owner"]
        await on.pause()
        unchanged = slot == before if fixed else slot["owner"] == before["owner"]
        assert not unchanged or middle == before["owner"]

    async def borrow():
        await on.pause(4)
        for owner in ("tool", "idle"):
            slot.update(owner=owner, version=slot["version"] + 1)
            await on.pause()

    await on.together(audit, borrow)


RACES = list(BUGS)
"""Those so far need only a task order. The rest need an interrupt."""


@bug
async def swallowed_cancel(on, fixed):
    attempts = []

    async def ask():
        await on.pause(2)
        for attempt in range(2):
            attempts.append(attempt)
            with suppress(OSError if fixed else BaseException):
                await on.pause(2)
                return

    await on.interrupted(ask)
    assert len(attempts) <= 1


@bug
async def unshielded_flush(on, fixed):
    chunks, saved = [], []

    async def flush():
        await on.pause()
        saved.extend(chunks)

    async def stream():
        try:
            for chunk in "abc":
                await on.pause()
                chunks.append(chunk)
        finally:
            await (on.shielded(flush) if fixed else flush())

    await on.interrupted(stream)
    assert saved == chunks


@bug
async def slot_not_released(on, fixed):
    slots = on.Semaphore(1)

    async def call():
        await on.pause(3)
        await slots.acquire()
        if not fixed:
            await on.pause()  # builds the request, outside the `try`
        try:
            await on.pause(3)
        finally:
            slots.release()

    await on.interrupted(call)
    await call()


@bug
async def call_left_without_a_result(on, fixed):
    history = []

    async def turn():
        await on.pause(4)
        history.append("call")
        try:
            await on.pause()
        except on.Cancelled:
            if fixed:
                history.append("result")
            raise
        history.append("result")
        await on.pause(2)

    await on.interrupted(turn)
    assert history.count("call") == history.count("result")


@bug
async def busy_flag_left_set(on, fixed):
    session = {"busy": False}

    async def turn():
        session["busy"] = True
        try:
            await on.pause(5)
        finally:
            if not fixed:
                await on.pause()  # reports the end of the turn
            session["busy"] = False

    await on.interrupted(turn)
    assert not session["busy"]
