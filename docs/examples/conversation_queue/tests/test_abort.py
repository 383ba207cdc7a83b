import trio

from conversation_queue import Message, Text, open_queue
from trio_llm_harness import reply


async def test_abort_clears_the_queue_and_tells_each_sender(harness, queue, loop, busy, alice, carol):
    alice.say("a")
    carol.say("c")
    queue.abort()
    await harness.settle()
    assert (alice.news(), carol.news()) == (["queued a", "cancelled a"], ["queued c", "cancelled c"])
    assert [run.state for run in loop.calls] == ["abandoned"]


async def test_an_abort_in_mid_batch_stores_nothing_after_it(harness, queue, loop, store, busy, alice):
    store.save.shield = True
    store.save.push(reply.manual())
    alice.say("a", "b")
    busy.resolve()
    saving = await store.save.next_call()
    queue.abort()
    saving.resolve(2)
    await harness.settle()
    assert [call.args[0].text for call in store.save.calls] == ["earlier", "a"]
    assert len(loop.calls) == 1
    assert alice.news()[4:] == ["cancelled b"]


async def test_an_aborted_run_is_cancelled_even_if_the_loop_returns(harness, queue, loop, alice):
    loop.shield = True
    alice.say("a")
    run = await loop.next_call()
    queue.abort()
    await run.kwargs["emit"](Text("too late"))
    run.resolve()
    await harness.settle()
    assert run.state == "completed"
    assert alice.news() == ["working a", "cancelled a"]


async def test_the_queue_is_usable_right_after_an_abort(harness, queue, loop, alice):
    loop.always(None)
    alice.say("a")
    queue.abort()
    alice.say("b")
    await harness.settle()
    assert alice.news() == ["queued b", "cancelled a", "dequeued b", "working b", "done b"]


async def test_a_shutdown_tells_the_senders_and_commits(harness, loop, store, alice):
    async def serve():
        async with open_queue(loop, store) as queue:
            queue.submit(Message(alice, "a", "running"))
            queue.submit(Message(alice, "b", "waiting"))
            await trio.sleep_forever()

    job = harness.start(serve)
    await loop.next_call()
    await job.interrupt()
    assert alice.news() == ["queued b", "working a", "cancelled b", "cancelled a"]
    assert [call.state for call in store.commit.calls] == ["completed"]
