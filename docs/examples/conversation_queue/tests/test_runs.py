from conversation_queue import Retry, Text, Usage
from trio_llm_harness import reply


async def test_a_message_that_cannot_be_stored_drops_out_of_its_run(loop, store, busy, alice, bob):
    store.save.push(7, 8, OSError("disk full"))
    alice.say("a", "b")
    bob.say("c")
    busy.resolve()
    run = await loop.next_call()
    await run.kwargs["emit"](Text("Hello"))
    assert (run.kwargs["texts"], run.kwargs["stored_id"]) == (["a", "b"], 8)
    assert bob.news() == ["queued c", "dequeued c", "error c disk full"]
    assert alice.news()[-1] == "text b Hello"


async def test_the_drain_goes_on_after_messages_that_cannot_be_stored(loop, store, alice, carol):
    store.save.push(OSError("disk full"), OSError("disk full"))
    alice.say("a")
    carol.say("b", "c")
    assert (await loop.next_call()).kwargs["texts"] == ["c"]
    assert alice.news() == ["error a disk full"]


async def test_a_checkpoint_yields_only_if_messages_wait(harness, loop, alice, bob):
    alice.say("a")
    run = await loop.next_call()
    assert run.kwargs["checkpoint"]() == "continue"
    bob.say("b")
    assert run.kwargs["checkpoint"]() == "yield"
    run.resolve()
    assert (await loop.next_call()).kwargs["texts"] == ["b"]
    assert alice.news() == ["working a", "handoff a"]


async def test_a_run_that_was_never_told_to_yield_is_done(harness, loop, alice, bob):
    loop.always(None)
    alice.say("a")
    bob.say("b")
    await harness.settle()
    assert alice.news() == ["working a", "done a"]


async def test_a_failed_run_is_reported_and_the_queue_goes_on(loop, alice, bob):
    alice.say("a")
    bob.say("b")
    (await loop.next_call()).reject(RuntimeError("model is down"))
    assert (await loop.next_call()).kwargs["texts"] == ["b"]
    assert alice.news() == ["working a", "error a model is down"]


async def test_a_retried_run_keeps_its_checkpoint(harness, loop, alice, bob):
    alice.say("a")
    (await loop.next_call()).reject(Retry())
    retried = await loop.next_call()
    bob.say("b")
    assert retried.kwargs["checkpoint"]() == "yield"
    retried.resolve()
    await harness.settle()
    assert alice.news() == ["working a", "handoff a"]


async def test_usage_carries_the_id_of_the_request_that_caused_it(loop, alice):
    alice.say("a", "b", "c")
    first = await loop.next_call()
    first.resolve()
    second = await loop.next_call()
    alice.say("d")
    await second.kwargs["emit"](Usage(20))
    await first.kwargs["emit"](Usage(10))
    assert alice.news()[-2:] == ["usage c 20", "usage a 10"]


async def test_a_commit_that_hangs_times_out_and_the_queue_goes_on(harness, loop, store, busy, alice):
    store.commit.push(reply.hang())
    alice.say("a")
    busy.resolve()
    await harness.advance(4.999)
    assert len(loop.calls) == 1
    await harness.advance(0.001)
    assert len(loop.calls) == 2
    assert store.commit.calls[0].state == "abandoned"
