"""Each of these is many runs."""

import pytest
import trio

from conversation_queue import Text, open_queue

from .conftest import Person

ENDINGS = ("done", "handoff", "cancelled", "error", "refused")


@pytest.fixture(autouse=True)
def script(harness, loop):
    async def answer(*, emit, checkpoint, **others):
        for chunk in "ab":
            await emit(Text(chunk))
            if checkpoint() == "yield":
                return
        if harness.choose(False, True):
            raise RuntimeError("the model is down")

    loop.always(answer)


def assert_ends_once(person):
    kinds = [line.split()[0] for line in person.news()]
    assert [kind for kind in kinds if kind in ENDINGS] == kinds[-1:] != []
    return kinds[-1]


@pytest.mark.explore(schedules=30)
async def test_an_abort_at_any_moment_gives_each_sender_one_ending(harness, queue, store, alice, bob, carol):
    alice.say("one")
    carol.say("two")
    await harness.interrupt_anywhere(queue.abort)
    assert_ends_once(alice)
    assert_ends_once(carol)
    assert store.commit.calls[-1].state == "completed"
    bob.say("three")
    await harness.settle()
    assert assert_ends_once(bob) in ("done", "error")


@pytest.mark.explore(schedules=30)
async def test_a_message_at_any_moment_gets_a_run_of_its_own(harness, loop, alice, bob):
    alice.say("one")
    if await harness.interrupt_anywhere(lambda: bob.say("two")):
        assert [call.arguments["texts"] for call in loop.calls] == [["one"], ["two"]]
        assert_ends_once(bob)
    assert_ends_once(alice)
    assert loop.max_active == 1


@pytest.mark.explore(schedules=30)
async def test_a_shutdown_at_any_moment_still_commits(harness, loop, store):
    people = []

    async def serve():
        async with open_queue(loop, store) as queue:
            people.extend([Person(queue, "web"), Person(queue, "phone")])
            for person in people:
                person.say("hello")
            await trio.sleep(60)

    await harness.start(serve).interrupt_anywhere()
    for person in people:
        assert_ends_once(person)
    assert {call.state for call in store.commit.calls} == {"completed"}
