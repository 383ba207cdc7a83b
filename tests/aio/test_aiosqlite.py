"""A library that keeps a thread of its own, on the virtual clock and under the explorer."""

import asyncio
import sys

import pytest

from trio_llm_harness import explore

aiosqlite = pytest.importorskip("aiosqlite")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what a thread waits for")

SLOW = (
    "with recursive c(x) as (select 1 union all select x + 1 from c where x < 50000) select count(*) from c"
)


async def test_timers_are_virtual_beside_a_connection_and_its_queries_take_no_time(harness):
    async def main():
        async with aiosqlite.connect(":memory:") as db:
            for _ in range(10):
                await asyncio.sleep(1000)
                await asyncio.wait_for(db.execute_fetchall(SLOW), 0.001)

    await harness.start_asyncio(main).result()
    assert harness.now == 10_000


def test_tasks_that_share_a_connection_can_be_swept():
    async def save(db, client):
        for _ in range(2):
            await db.execute("select * from t")
            await db.execute("insert into t values (?)", [(await client.generate("hi")).text])

    async def both(db, client):
        await asyncio.gather(save(db, client), save(db, client))

    async def test(harness):
        harness.llm.always("ok")
        db = await harness.enter_asyncio(aiosqlite.connect(":memory:"))
        await harness.start_asyncio(db.execute, "create table t(x)").result()
        await harness.start_asyncio(both, db, harness.llm.client).interrupt_anywhere()

    first, second = explore(test, schedules=5), explore(test, schedules=5)
    assert first.exhausted
    assert first.runs == second.runs > 15


async def test_a_connection_that_waits_for_anothers_lock_does_not_stop_the_loop(harness, tmp_path):
    async def main():
        async with aiosqlite.connect(path) as holder, aiosqlite.connect(path, timeout=60) as waiter:
            await holder.execute("create table t(x)")
            await holder.execute("insert into t values (1)")
            blocked = asyncio.ensure_future(waiter.execute("insert into t values (2)"))
            await asyncio.sleep(0)
            await holder.commit()
            await blocked
            return await waiter.execute_fetchall("select x from t")

    path = tmp_path / "db"
    assert await harness.start_asyncio(main).result() == [(1,), (2,)]
