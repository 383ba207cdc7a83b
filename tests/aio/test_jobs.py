import asyncio
import contextlib
import random

import pytest
import trio

from trio_llm_harness import HarnessError, JobCancelled, Stalled, errors, reply, run, sdk


async def test_timer_boundaries_are_exact(harness):
    job = harness.start_asyncio(asyncio.sleep, 2, result="woke")
    await harness.advance(1.999)
    assert not job.done
    await harness.advance(0.001)
    assert job.done
    assert await job.result() == "woke"


async def test_a_cancelled_timer_does_not_move_the_clock(harness):
    async def main():
        async with asyncio.timeout(100):
            await asyncio.sleep(1)
        await asyncio.Event().wait()

    job = harness.start_asyncio(main)
    with harness.expect(Stalled):
        await job.result()
    assert harness.now == 1


async def test_failure_is_the_very_exception(harness):
    error = ValueError("boom")

    async def main():
        raise error

    with pytest.raises(ValueError) as caught:
        await harness.start_asyncio(main).result()
    assert caught.value is error


def test_an_unread_failure_fails_the_test():
    async def main():
        raise ValueError("boom")

    async def test(harness):
        harness.start_asyncio(main)

    with pytest.raises(ValueError, match="boom"):
        run(test)


async def test_interrupt_waits_for_the_clean_up(harness):
    async def main():
        try:
            await asyncio.sleep(100)
        finally:
            await asyncio.sleep(3)

    job = harness.start_asyncio(main)
    await harness.settle()
    job.cancel()
    await harness.advance(1)
    await job.interrupt()
    assert (job.cancelled, harness.now) == (True, 3)
    with pytest.raises(JobCancelled):
        await job.result()


async def test_a_job_that_catches_its_cancellation_was_not_cancelled(harness):
    async def main():
        try:
            await asyncio.sleep(100)
        except asyncio.CancelledError:
            return "partial"

    job = harness.start_asyncio(main)
    await harness.settle()
    await job.interrupt()
    assert (job.cancelled, await job.result()) == (False, "partial")


async def test_cancel_before_the_first_step(harness):
    ran = []

    async def main():
        ran.append(1)

    job = harness.start_asyncio(main)
    await job.interrupt()
    assert (job.cancelled, ran) == (True, [])


async def test_jobs_share_a_loop(harness):
    queue = asyncio.Queue()
    taker = harness.start_asyncio(queue.get)
    harness.start_asyncio(queue.put, "x")
    assert await taker.result() == "x"


async def test_a_plain_function_may_return_a_future(harness):
    job = harness.start_asyncio(lambda: asyncio.gather(asyncio.sleep(1, "a"), asyncio.sleep(2, "b")))
    assert await job.result() == ["a", "b"]


async def test_a_sync_function_is_refused_at_once(harness):
    with pytest.raises(TypeError, match="must be an async function"):
        harness.start_asyncio(lambda: 1)


@pytest.mark.parametrize("what", ["sleep", "event", "checkpoint", "harness"])
async def test_awaiting_trio_code_is_explained_even_if_swallowed(harness, llm, what):
    event = trio.Event()
    waits = {
        "sleep": lambda: trio.sleep(1),
        "event": event.wait,
        "checkpoint": trio.lowlevel.checkpoint,
        "harness": llm.wait,
    }

    async def main():
        with contextlib.suppress(RuntimeError):
            await waits[what]()

    with harness.expect(HarnessError) as caught:
        await harness.start_asyncio(main).result()
    assert "awaited Trio code" in str(caught.error)
    assert "await waits[what]()" in str(caught.error)
    event.set()
    llm.push("the loop is unharmed")
    assert (await harness.start_asyncio(llm.client.generate, "hi").result()).text == "the loop is unharmed"


async def test_fake_client_stub_and_gate(harness, llm):
    llm.push(reply.text("a", "b").paced(first=1, each=1))
    tool, gate = harness.stub(), harness.gate()

    async def main():
        text = (await llm.client.generate("hi")).text
        await gate.hold()
        return await tool(text)

    job = harness.start_asyncio(main)
    (await gate.started()).release()
    call = await tool.next_call()
    call.resolve(call.args[0].upper())
    assert (await job.result(), harness.now) == ("AB", 2)


async def test_a_timed_out_read_loses_nothing(harness, llm):
    llm.push(reply.text("a", "b").paced(each=2.5))

    async def main():
        texts, timeouts = [], 0
        async with llm.client.stream("hi") as stream:
            while len(texts) < 2:
                try:
                    async with asyncio.timeout(1):
                        event = await anext(stream)
                except TimeoutError:
                    timeouts += 1
                else:
                    texts += [event.text] if event.is_delta else []
        return texts, timeouts

    assert await harness.start_asyncio(main).result() == (["a", "b"], 2)


@pytest.mark.parametrize("ticks", range(6))
async def test_a_cancellation_that_races_with_a_release_is_not_lost(harness, ticks):
    gate = harness.gate()

    async def main():
        await gate.hold()
        await asyncio.sleep(5)

    job = harness.start_asyncio(main)
    await gate.started()
    await harness.settle()
    gate.release()
    for _ in range(ticks):
        await trio.lowlevel.checkpoint()
    await job.interrupt()
    assert (job.cancelled, harness.now) == (True, 0)


async def test_a_shielded_stub_outlasts_the_cancel(harness):
    save = harness.stub(lambda: asyncio.sleep(5), name="save", shield=True)

    async def main():
        await save()
        await asyncio.sleep(100)

    job = harness.start_asyncio(main)
    await save.wait(1)
    await job.interrupt()
    assert (job.cancelled, save.calls[0].state, harness.now) == (True, "completed", 5)


async def test_a_shielded_stub_under_a_cancelled_anyio_scope(harness):
    import anyio

    save = harness.stub(lambda: asyncio.sleep(5), name="save", shield=True)

    async def main():
        with anyio.move_on_after(1) as scope:
            await save()
            await asyncio.sleep(100)
        return scope.cancelled_caught

    assert (await harness.start_asyncio(main).result(), harness.now) == (True, 5)


async def ask_openai(llm):
    response = await sdk.openai(llm).chat.completions.create(
        model="m", messages=[{"role": "user", "content": "hi"}]
    )
    return response.choices[0].message.content


async def ask_responses(llm):
    return (await sdk.openai(llm).responses.create(model="m", input="hi")).output_text


async def ask_anthropic(llm):
    messages = [{"role": "user", "content": "hi"}]
    async with sdk.anthropic(llm).messages.stream(model="m", max_tokens=9, messages=messages) as stream:
        return await stream.get_final_text()


async def ask_gemini(llm):
    client = sdk.gemini(llm, retry_options={"attempts": 2})
    return (await client.aio.models.generate_content(model="m", contents="hi")).text


@pytest.mark.parametrize("ask", [ask_openai, ask_responses, ask_anthropic, ask_gemini])
async def test_sdks_retry_and_are_interrupted(harness, llm, ask):
    llm.push(errors.RateLimitError(retry_after=5), "hello", reply.text("a").then_hang())
    assert await harness.start_asyncio(ask, llm).result() == "hello"
    assert harness.now >= 1
    job = harness.start_asyncio(ask, llm)
    await harness.settle()
    await job.interrupt()
    assert (job.cancelled, llm.calls[2].state) == (True, "abandoned")


@pytest.mark.parametrize("point", range(6))
async def test_a_step_hook_cancels_at_exactly_that_await(harness, point):
    passed, seen = [], []

    async def child():
        for number in range(5):
            await asyncio.sleep(number % 2)
            passed.append(number)

    async def main():
        await asyncio.create_task(child())

    def hook(owner, task):
        seen.append((owner, harness._world.asyncio.site_of(task)))
        if len(seen) == point + 1:
            job.cancel()

    job = harness.start_asyncio(main)
    harness._world.asyncio.on_step.append(hook)
    await job.outcome()
    assert (job.cancelled, passed) == (True, list(range(point - 1)))
    function = child if point else main
    assert seen[point] == (job, (__file__, function.__code__.co_firstlineno + (2 if point else 1)))


async def test_a_shielded_stub_that_fails_does_not_hide_the_cancel(harness):
    save = harness.stub(name="save", shield=True)

    async def main():
        with contextlib.suppress(OSError):
            await save()
        await asyncio.sleep(100)

    job = harness.start_asyncio(main)
    call = await save.next_call()
    job.cancel()
    await harness.settle()
    call.reject(OSError())
    await job.outcome()
    assert (job.cancelled, call.state, harness.now) == (True, "failed", 0)


async def test_a_clock_that_does_not_jump(harness, mock_clock):
    async def main():
        try:
            await asyncio.sleep(100)
        finally:
            await asyncio.sleep(1)

    job = harness.start_asyncio(main)
    await harness.advance(50)
    assert not job.done


async def test_trio_as_aio_works_in_a_job(harness):
    async def main():
        import trio_asyncio

        await trio_asyncio.trio_as_aio(trio.sleep)(4)

    await harness.start_asyncio(main).result()
    assert harness.now == 4


@pytest.mark.parametrize("seed", range(10))
def test_callbacks_run_in_the_order_of_a_plain_loop(seed):
    async def program():
        rng, log = random.Random(seed), []
        queue, lock = asyncio.Queue(1), asyncio.Lock()

        async def worker(name, depth):
            for step in range(4):
                log.append((name, step))
                match rng.randrange(4):
                    case 0:
                        async with lock:
                            await asyncio.sleep(0)
                    case 1:
                        await asyncio.gather(queue.put(name), queue.get())
                    case 2 if depth:
                        await asyncio.gather(*(worker(f"{name}{n}", depth - 1) for n in range(2)))
                    case _:
                        await asyncio.sleep(0)

        await asyncio.gather(*(worker(name, 2) for name in "abc"))
        return log

    async def test(harness):
        return await harness.start_asyncio(program).result()

    with contextlib.closing(asyncio.SelectorEventLoop()) as plain:
        assert run(test, seed=seed) == plain.run_until_complete(program())


def test_enter_asyncio_lasts_for_the_test_and_ends_after_its_jobs():
    seen = []

    @contextlib.asynccontextmanager
    async def service():
        queue = asyncio.Queue()
        worker = asyncio.create_task(queue.get())
        yield queue
        await asyncio.sleep(5)
        seen.append(("closed", await worker))

    async def uses(queue):
        try:
            await asyncio.sleep(100)
        finally:
            queue.put_nowait("job ended")

    async def test(harness):
        harness.start_asyncio(uses, await harness.enter_asyncio(service()))
        await harness.advance(1)
        assert not seen

    run(test)
    assert seen == [("closed", "job ended")]


@pytest.mark.parametrize("when", ["entering", "leaving"])
def test_a_failure_of_enter_asyncio_fails_the_test(when):
    @contextlib.asynccontextmanager
    async def service():
        if when == "leaving":
            yield
        await asyncio.sleep(1)
        raise KeyError(when)

    with pytest.raises(KeyError, match=when):
        run(lambda harness: harness.enter_asyncio(service()))


def test_asyncio_code_that_was_entered_on_trio_is_pointed_to_enter_asyncio():
    @contextlib.asynccontextmanager
    async def service():
        yield await asyncio.get_event_loop().create_future()

    run(lambda harness: harness.start_asyncio(asyncio.sleep, 0).result())
    with pytest.raises((AttributeError, RuntimeError), match=r"use harness\.enter_asyncio"):
        run(lambda harness: harness.enter(service()))
