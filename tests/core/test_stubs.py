import inspect
from typing import Protocol

import outcome
import pytest
import trio

from trio_llm_harness import Misuse, ScriptError, Stalled, Stub, UnusedReply, reply, run


async def search(query: str, limit: int = 3) -> str:
    """Look something up."""
    return f"real {query}"


async def test_is_a_real_function_like_the_one_it_wraps(harness):
    stub = harness.stub(search)
    assert inspect.isfunction(stub)
    assert inspect.iscoroutinefunction(stub)
    assert isinstance(stub, Stub)
    assert (stub.__name__, stub.__doc__) == ("search", search.__doc__)
    assert inspect.signature(stub) == inspect.signature(search)
    assert harness.stub(search, name="find").__name__ == "find"
    with pytest.raises(TypeError, match="query"):
        await stub()


async def test_the_queue_then_always_then_the_function(harness):
    stub = harness.stub(search)
    stub.push("queued", lambda query: query.upper(), outcome.Value(len), None, KeyError("boom"))
    assert [await stub("q") for _ in range(4)] == ["queued", "Q", len, None]
    with pytest.raises(KeyError):
        await stub("q")
    stub.always("always", when=lambda query: query == "a")
    assert [await stub("a"), await stub("b")] == ["always", "real b"]
    assert [call.state for call in stub.calls[3:6]] == ["completed", "failed", "completed"]
    assert isinstance(stub.calls[4].error, KeyError)


async def test_records_a_snapshot_of_its_arguments(harness):
    stub, words = harness.stub(search), ["a"]
    await stub(words)
    words.append("b")
    [call] = stub.calls
    assert (call.args, call.kwargs, call.arguments) == ((["a"],), {}, {"query": ["a"], "limit": 3})
    assert call.result == "real ['a']"


async def test_a_bare_stub_waits_for_the_test(harness):
    stub = harness.stub()
    first, second = harness.start(stub, 1), harness.start(stub, 2)
    calls = {call.args[0]: call for call in [await stub.next_call(), await stub.next_call()]}
    assert (stub.active, stub.max_active) == (2, 2)
    calls[1].resolve(KeyError)
    calls[2].reject(ValueError())
    assert await first.result() is KeyError
    with pytest.raises(ValueError):
        await second.result()
    assert (stub.active, stub.max_active) == (0, 2)
    with pytest.raises(Misuse, match="no longer awaiting"):
        calls[1].resolve(0)


class Search(Protocol):
    async def __call__(self, query: str, limit: int = 3) -> str: ...


@pytest.mark.parametrize("spec", [search, Search, Search.__call__])
async def test_a_spec_gives_a_waiting_stub_its_signature(harness, spec):
    stub = harness.stub(spec=spec)
    harness.start(stub, "q")
    assert (await stub.next_call()).arguments == {"query": "q", "limit": 3}
    with pytest.raises(TypeError, match="unexpected keyword"):
        await stub("q", limt=1)


@pytest.mark.parametrize("waits", [reply.manual(), reply.hang()])
async def test_one_call_can_be_left_waiting(harness, waits):
    stub = harness.stub(search)
    stub.push(waits)
    job = harness.start(stub, "q")
    (await stub.next_call()).resolve("by hand")
    assert [await job.result(), await stub("q")] == ["by hand", "real q"]
    with pytest.raises(TypeError, match="plain values"):
        stub.push(reply.text("x"))


async def test_a_gate_holds_a_call_before_it_runs(harness):
    stub = harness.stub(search)
    with stub.gate() as gate:
        job = harness.start(stub, "q")
        call = await gate.started()
        await job.interrupt()
    assert (call.state, call.result, stub.active) == ("abandoned", None, 0)


async def test_a_shielded_stub_outlasts_a_cancel(harness):
    stub = harness.stub(shield=True)
    job = harness.start(stub)
    call = await stub.next_call()
    job.cancel()
    await harness.advance(5)
    assert not job.done
    call.resolve("late")
    assert await job.result() == "late"


async def test_a_shielded_stub_runs_for_a_caller_that_is_already_cancelled(harness):
    stub = harness.stub(search, shield=True)
    with trio.CancelScope() as scope:
        scope.cancel()
        assert await stub("q") == "real q"
    assert len(stub.calls) == 1


def test_a_shielded_call_left_waiting_is_explained():
    async def test(harness):
        stub = harness.stub(name="save", shield=True)
        harness.start(stub)
        await stub.next_call()

    expected = r"body has ended.*save call #1 was taken at .*test_stubs.*resolve\(\).*shield=True"
    with pytest.raises(Stalled, match=f"(?s){expected}"):
        run(test)


def test_an_unused_answer_fails():
    async def test(harness):
        harness.stub(search).push("spare")

    with pytest.raises(UnusedReply, match="0 search calls"):
        run(test)


async def test_a_failed_assertion_in_a_scripted_function_is_recorded(harness):
    async def picky(query):
        await trio.lowlevel.checkpoint()
        assert query == "right"

    stub = harness.stub(picky)
    stub.push(picky)
    for _ in ("pushed", "wrapped"):
        with harness.expect(ScriptError), pytest.raises(ScriptError):
            await stub("wrong")
