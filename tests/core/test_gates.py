import pytest
import trio

from trio_llm_harness import Misuse, Stalled, WaitTimeout, reply, sdk


async def test_holds_until_the_block_ends(harness, llm):
    llm.push("ok")
    with llm.gate() as gate:
        job = harness.start(llm.client.generate, "hi")
        call = await gate.started()
        await harness.advance(100)
        assert (call.state, job.done, gate.held) == ("pending", False, 1)
    gate.release()
    assert (await job.result()).text == "ok"


async def test_releases_callers_one_at_a_time(harness, llm):
    llm.always("ok")
    with llm.gate() as gate:
        for number in range(5):
            harness.start(llm.client.generate, str(number))
        calls = await gate.started(count=5)
        calls[3].release()
        await harness.settle()
        assert [call.state for call in calls] == ["pending"] * 3 + ["completed", "pending"]


async def test_a_newer_gate_takes_new_requests(harness, llm):
    llm.always("ok")
    with llm.gate() as older:
        first = harness.start(llm.client.generate, "1")
        await older.started()
        with llm.gate() as newer:
            second = harness.start(llm.client.generate, "2")
            await newer.started()
        await second.result()
        harness.start(llm.client.generate, "3")
        assert (first.done, (await older.started()).number) == (False, 3)


async def test_when_picks_whom_to_hold(harness, llm):
    llm.always("ok")
    with llm.gate(when=lambda request: request.user_texts == ["slow"]):
        slow = harness.start(llm.client.generate, "slow")
        await llm.client.generate("fast")
        await harness.settle()
        assert not slow.done
    with pytest.raises(Misuse, match="has not been held"):
        next(call for call in llm.calls if call.request.user_texts == ["fast"]).release()


async def test_stays_usable_after_a_held_caller_is_cancelled(harness, llm):
    llm.always("ok")
    with llm.gate() as gate:
        job = harness.start(llm.client.generate, "1")
        call = await gate.started()
        await job.interrupt()
        assert (call.state, gate.held) == ("abandoned", 0)
        job = harness.start(llm.client.generate, "2")
        (await gate.started()).release()
        assert (await job.result()).text == "ok"


async def test_a_wait_that_ends_early_takes_no_arrival(harness, llm):
    llm.always("ok")
    with llm.gate() as gate:
        harness.start(llm.client.generate, "1")
        with trio.move_on_after(1):
            await gate.started(count=2)
        with pytest.raises(WaitTimeout, match="for 2 new callers at gate 1, but 1 came"):
            await gate.started(count=2, within=0)
        assert (await gate.started(within=0)).number == 1


@pytest.mark.parametrize("place", ["request", "stream", "stub", "free"])
async def test_a_caller_and_its_retry_do_not_count_as_two(harness, llm, place):
    stub = harness.stub(name="tool")
    gate = {"request": llm.gate, "stub": stub.gate}.get(place, harness.gate)()
    llm.always(reply.text("a", "b").pause(gate, after=1) if place == "stream" else "ok")
    stub.always("ok")
    call = {"stub": stub, "free": gate.hold}.get(place, lambda: llm.client.generate("hi"))

    async def retries():
        for seconds in (1, 1, 100):
            with trio.move_on_after(seconds):
                return await call()
        return None

    harness.start(retries)
    with pytest.raises(WaitTimeout, match="for 2 new callers at gate 1, but 3 came and 2 left again"):
        await gate.started(count=2, within=10)
    harness.start(call)
    for held in await gate.started(count=2):
        held.release()
    assert gate.held == 0


async def test_serial_requests_do_not_overlap_with_an_sdks_retries(harness, llm):
    async def serial(client):
        return [await client.responses.create(model="gpt-5", input=prompt) for prompt in "ab"]

    llm.always("ok")
    harness.start(serial, sdk.openai(llm))
    with llm.gate() as gate, pytest.raises(Exception, match="timed out"):
        await gate.started(count=2)
    assert [call.state for call in llm.calls] == ["abandoned"] * 3


async def test_started_reports_callers_that_the_gate_no_longer_holds(harness, llm):
    llm.always("ok")
    with llm.gate() as gate:
        jobs = []
        for number in (1, 2, 3):
            jobs.append(harness.start(llm.client.generate, "hi"))
            await llm.wait(number)
        await jobs[0].interrupt()
    assert (await gate.started()).state == "abandoned"
    assert [call.number for call in await gate.started(count=2)] == [2, 3]


async def test_a_free_gate_holds_any_code(harness):
    gate = harness.gate()
    jobs = [harness.start(gate.hold) for _ in range(2)]
    (await gate.started()).release()
    await harness.settle()
    assert sorted(job.done for job in jobs) == [False, True]
    gate.release()
    await gate.hold()
    await harness.settle()
    assert all(job.done for job in jobs)


async def test_a_gate_pauses_a_stream_once_the_reader_has_what_came_before(harness, llm):
    gate, seen = harness.gate(), []
    llm.push(reply.text("a", "b", "c").pause(gate, after=1).pause(gate, after=2))

    async def read():
        async with llm.client.stream("hi") as stream:
            async for event in stream:
                seen.extend([event.text] if event.is_delta else [])

    job = harness.start(read)
    for expected in (["a"], ["a", "b"]):
        call = await gate.started()
        assert seen == expected
        call.release()
    await job.result()
    assert seen == ["a", "b", "c"]


async def test_a_free_gate_tells_the_timeline_of_each_caller(harness):
    gate = harness.gate()
    cancelled, _ = harness.start(gate.hold), harness.start(gate.hold)
    await gate.started(count=2)
    await cancelled.interrupt()
    gate.release()
    kinds = [entry.kind for entry in harness.timeline if entry.lane == gate.label]
    assert kinds == ["held", "held", "abandoned", "released"]
    with trio.testing.assert_checkpoints():
        await gate.hold()


async def test_a_stall_names_a_caller_held_at_a_free_gate(harness):
    with harness.expect(Stalled) as caught:
        await harness.gate().hold()
    assert "a caller of hold() is held at gate 1" in str(caught.error)
