import pytest

from session_runner import Interrupted, Session
from trio_llm_harness import errors, reply

from .support import searching


async def test_steering_prompts_join_the_next_request_together(harness, llm, session):
    async with harness.scenario(session.send, "first"):
        call = await llm.next_call()
        session.steer("shorter")
        session.steer("in French")
        call.respond("Hello")
        call = await llm.next_call()
        assert call.request.user_texts == ["first", "shorter", "in French"]
        call.respond("Salut")
    assert len(session.history.turns) == 1


async def test_queued_prompts_wait_for_the_turn_and_run_one_at_a_time(harness, llm, session):
    llm.push(searching("x"), "one", "two", "three")
    with llm.gate() as gate:
        job = harness.start(session.send, "first")
        await gate.started()
        session.enqueue("second")
        session.enqueue("third")
    assert await job.result() == "three"
    assert [request.user_texts[-1] for request in llm.requests] == ["first", "first", "second", "third"]


async def test_waiting_input_survives_an_interrupt_and_steering_goes_first(harness, llm, session):
    llm.push(reply.hang(), "one", "two")
    job = harness.start(session.send, "first")
    await llm.wait(1)
    session.enqueue("queued")
    session.steer("steering")
    await session.interrupt()
    await harness.settle()
    assert isinstance(job.error, Interrupted)
    assert len(llm.requests) == 1
    await session.resume()
    assert [r.user_texts[1:] for r in llm.requests] == [[], ["steering"], ["steering", "queued"]]


async def test_steering_runs_by_itself_after_a_failure(harness, llm, session):
    llm.push(reply.manual(), "ok")
    job = harness.start(session.send, "first")
    call = await llm.next_call()
    session.steer("try this")
    call.fail(errors.InvalidRequestError())
    with pytest.raises(errors.InvalidRequestError):
        await job.result()
    assert (await llm.wait(2)).request.user_texts == ["first", "try this"]


async def test_concurrent_resumes_share_one_result(harness, llm, session):
    llm.push(reply.text("once").paced(first=1))
    session.enqueue("hi")
    jobs = [harness.start(session.resume) for _ in range(2)]
    assert [await job.result() for job in jobs] == ["once", "once"]


async def test_concurrent_resumes_share_one_failure(harness, llm, session):
    llm.push(reply.fail(error := errors.QuotaError()).paced(first=1))
    session.enqueue("hi")
    jobs = [harness.start(session.resume) for _ in range(2)]
    await harness.advance(1)
    assert [job.error for job in jobs] == [error, error]


async def test_a_caller_that_leaves_does_not_stop_the_run(harness, llm, session):
    llm.push(reply.text("ok").paced(first=1))
    job = harness.start(session.send, "hi")
    await llm.wait(1)
    await job.interrupt()
    assert await session.resume() == "ok"


async def test_a_prompt_sent_during_clean_up_gets_a_new_run(harness, llm, session):
    session.agent.tools["search"] = slow = harness.stub(shield=True)
    llm.push(searching("x"), "ok")
    first = harness.start(session.send, "first")
    call = await slow.next_call()
    harness.start(session.interrupt)
    await harness.settle()
    second = harness.start(session.send, "second")
    await harness.settle()
    call.resolve("late")
    assert await second.result() == "ok"
    assert isinstance(first.error, Interrupted)


async def test_different_sessions_run_at_once(harness, llm, session):
    other = Session(session.agent, harness.nursery)
    llm.always(lambda request: request.user_texts[-1].upper())
    with llm.gate() as gate:
        jobs = [harness.start(session.send, "a"), harness.start(other.send, "b")]
        await gate.started(count=2)
    assert [await job.result() for job in jobs] == ["A", "B"]
