import pytest

from conversation_queue import Text


async def test_a_message_to_an_idle_queue_runs_at_once(harness, loop, alice):
    alice.say("a")
    run = await loop.next_call(within=0)
    await run.kwargs["emit"](Text("Hello"))
    run.resolve()
    await harness.settle()
    assert alice.news() == ["working a", "text a Hello", "done a"]


async def test_messages_sent_while_busy_are_acknowledged_then_announced_in_order(harness, loop, busy, alice):
    alice.say("a", "b")
    await harness.settle()
    assert alice.news() == ["queued a", "queued b"]
    assert len(loop.calls) == 1
    busy.resolve()
    await loop.next_call()
    assert alice.news() == ["dequeued a", "dequeued b", "working b"]


async def test_plain_messages_from_one_interface_share_a_run(loop, busy, alice, bob):
    alice.say("a", attachments=(b"cat.png",))
    bob.say("b", attachments=(b"dog.png",))
    busy.resolve()
    run = await loop.next_call()
    assert run.kwargs["texts"] == ["a", "b"]
    assert run.kwargs["attachments"] == [b"cat.png", b"dog.png"]


async def test_the_events_of_a_shared_run_reach_each_sender_once(harness, loop, busy, alice, bob):
    alice.say("a", "b")
    bob.say("c")
    busy.resolve()
    run = await loop.next_call()
    await run.kwargs["emit"](Text("Hello"))
    run.resolve()
    await harness.settle()
    assert alice.news()[4:] == bob.news()[2:] == ["working c", "text c Hello", "done c"]


@pytest.mark.parametrize(
    ("between", "runs"),
    [
        (lambda alice, carol: carol.say("x"), [["a"], ["x"], ["b", "c"]]),
        (lambda alice, carol: alice.say("x", is_action=True), [["a"], ["x"], ["b", "c"]]),
        (lambda alice, carol: alice.say("/status"), [["a"], ["b", "c"]]),
    ],
    ids=["another interface", "UI action", "slash command"],
)
async def test_what_ends_a_batch(harness, loop, busy, alice, carol, between, runs):
    loop.always(None)
    alice.say("a")
    between(alice, carol)
    alice.say("b", "c")
    busy.resolve()
    await harness.settle()
    assert [run.kwargs["texts"] for run in loop.calls[1:]] == runs


async def test_commands_answer_without_a_run(harness, loop, store, alice):
    alice.say("/status", "/dance")
    await harness.settle()
    assert alice.news() == ["answer /status 0 waiting", "error /dance unknown command: /dance"]
    assert loop.calls == store.save.calls == []


async def test_the_budget_refuses_a_message_until_the_queue_drains(loop, busy, alice, bob):
    alice.say("é", attachments=(bytes(98),))
    bob.say("b")
    assert (alice.news(), bob.news()) == (["queued é"], ["refused b the queue is full"])
    busy.resolve()
    assert (await loop.next_call()).kwargs["texts"] == ["é"]
    bob.say("b", attachments=(bytes(99),))
    assert bob.news() == ["queued b"]


async def test_a_client_that_has_left_holds_up_nobody(harness, loop, alice, carol):
    loop.always(None)
    alice.say("a")
    alice.notices.close()
    carol.say("c")
    await harness.settle()
    assert carol.news()[-1] == "done c"
