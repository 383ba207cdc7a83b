import contextlib

import pytest
import trio

from trio_llm_harness import Message, Request, errors, reply, sdk
from trio_llm_harness._report import Picture, picture, write_page

from .conftest import draw, read_page


def lane(drawn, label):
    return next(lane for lane in drawn.lanes if lane.label == label)


def bars(drawn, label):
    """The kind, start time and end time of each."""
    steps = drawn.steps
    return [
        (span.kind, steps[span.start].time, None if span.end is None else steps[span.end].time)
        for span in lane(drawn, label).spans
    ]


def marks(drawn, label):
    return [step.mark for step in drawn.steps if drawn.lanes[step.lane].label == label]


def blocks(drawn, label):
    return [(drawn.blocks[i].heading, drawn.blocks[i].text) for i in lane(drawn, label).blocks]


async def attempt(llm, request):
    with contextlib.suppress(errors.LLMError):
        async with llm.client.stream(request) as events:
            async for _ in events:
                pass


def test_a_retry_shows_its_back_off_and_its_gate():
    async def test(harness):
        harness.llm.push(errors.RateLimitError(retry_after=20), "ok")
        create = sdk.openai(harness.llm).chat.completions.create
        harness.start(lambda: create(model="m", messages=[{"role": "user", "content": "hi"}]))
        await harness.llm.wait(1)
        with harness.llm.gate() as gate:
            await gate.started()
            await harness.advance(60)

    drawn = draw(test)
    assert marks(drawn, "request #1") == ["start", "failed"]
    assert bars(drawn, "request #2") == [("backoff", 0, 20), ("life", 20, 80), ("held", 20, 80)]
    assert blocks(drawn, "request #2")[-2:] == [("user", "hi"), ("reply", "ok")]


def test_concurrent_callers_each_get_their_own_back_off():
    async def test(harness):
        async def ask(prompt, delay):
            await attempt(harness.llm, prompt)
            await trio.sleep(delay)
            await attempt(harness.llm, prompt)

        harness.llm.push(errors.ServerError(), errors.ServerError(), "b", "a")
        harness.start(ask, "a", 10)
        await harness.advance(1)
        harness.start(ask, "b", 2)
        await harness.advance(20)

    drawn = draw(test)
    assert [bars(drawn, f"request #{n}")[0] for n in (2, 3, 4)] == [
        ("life", 1, 1),
        ("backoff", 1, 3),
        ("backoff", 0, 10),
    ]


def test_a_later_job_is_no_retry_of_one_that_gave_up():
    async def test(harness):
        harness.llm.push(errors.ServerError(), "ok")
        for _ in range(2):
            await harness.start(attempt, harness.llm, "hi").result()
            await harness.advance(5)

    assert bars(draw(test), "request #2") == [("life", 5, 5)]


@pytest.mark.parametrize(
    ("answer", "mark", "delivered"),
    [
        (reply.text("a", "b"), "done", "ab"),
        (reply.text("a", "b").then_eof(after=1), "cut", "a"),
        (reply.text("a", "b").then_fail(errors.TransportError(), after=1), "cut", "a"),
        (reply.tool_call("f", chunks=['{"q"', ":1}"], raw='{"q":1}').then_eof(after=1), "cut", 'f {"q"'),
        (errors.ServerError(), "failed", "(nothing was delivered)"),
    ],
)
def test_how_a_request_ended(answer, mark, delivered):
    async def test(harness):
        harness.llm.push(answer)
        await attempt(harness.llm, "hi")

    drawn = draw(test)
    assert marks(drawn, "request #1") == ["start", mark]
    assert dict(blocks(drawn, "request #1"))["reply"].endswith(delivered)


def test_a_hang_that_times_out():
    async def test(harness):
        harness.llm.push(reply.hang())
        client = sdk.openai(harness.llm, timeout=30, max_retries=0)
        with pytest.raises(Exception, match="timed out"):
            await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])

    drawn = draw(test)
    assert marks(drawn, "request #1") == ["start", "hung", "timeout", "left"]
    assert bars(drawn, "request #1") == [("life", 0, 30), ("hung", 0, 30)]


def test_a_pause_ends_when_the_stream_goes_on():
    async def test(harness):
        harness.llm.push(reply.text("a", "b", "c").paced(first=2, each=0.5))
        await attempt(harness.llm, "hi")

    assert bars(draw(test), "request #1") == [("life", 0, 3), ("paused", 0, 2)]


def test_a_free_gate_holds_until_its_caller_is_cancelled():
    async def test(harness):
        job = harness.start(harness.gate().hold)
        await harness.advance(3)
        await job.interrupt()
        await harness.advance(3)

    assert bars(draw(test), "gate 1") == [("held", 0, 3)]


def test_arguments_are_shown_without_addresses_even_if_their_repr_fails():
    class Broken:
        def __repr__(self):
            raise RuntimeError

    async def test(harness):
        await harness.stub(lambda *args: None, name="f")(Broken(), {"a": [object()]})

    assert draw(test).steps[0].text == "called with (<Broken>, {'a': [<object object>]})"


def test_an_interrupted_tool():
    async def test(harness):
        job = harness.start(harness.stub(name="search"), "x", limit=3)
        await harness.advance(2)
        await job.interrupt()

    drawn = draw(test)
    assert marks(drawn, "job search 2") == ["start", "interrupted", "left"]
    assert bars(drawn, "search call #1") == [("life", 0, 2)]
    assert blocks(drawn, "search call #1") == [("arguments", "'x'\nlimit=3")]


def test_a_long_conversation_is_bounded_and_says_what_is_missing(path):
    async def test(harness):
        harness.llm.always("ok")
        history = [Message("user", f"turn {n} " * 20) for n in range(2000)]
        for n in range(1500, 2000):
            await harness.llm.client.generate(Request(history[: n + 1]))

    drawn = draw(test)
    assert "The 600 between them are left out" in drawn.left_out
    last = blocks(drawn, "request #500")
    assert last[:2] == [("user", "turn 0 " * 20), ("left out", "1,960 messages")]
    assert last[-2] == ("user", "turn 1999 " * 20)
    write_page(path, [drawn])
    assert path.stat().st_size < 200_000
    assert path.read_text("utf-8").count("turn 1900 " * 20) == 1


def test_large_texts_are_bounded_and_the_last_request_is_kept(path):
    async def test(harness):
        harness.llm.always("ok")
        for n in range(100):
            await harness.llm.client.generate(f"{n} " + "x" * 100_000 + " end")

    drawn = draw(test, message="m" * 10**6)
    assert "characters left out" in dict(blocks(drawn, "request #100"))["user"]
    assert dict(blocks(drawn, "request #100"))["user"].endswith(" end")
    assert blocks(drawn, "request #1")[0][0] == "left out"
    write_page(path, [drawn])
    assert path.stat().st_size < 350_000


def test_a_huge_run_keeps_its_failures_and_counts_the_rest(path):
    async def test(harness):
        harness.llm.push("x" * 2000)
        await harness.llm.client.generate("hi")

    write_page(path, [*[draw(test)] * 12_000, draw(test, "failed", "why")])
    data = read_page(path)
    assert data["counts"] == {"failed": 1, "passed": 12_000}
    assert data["tests"][0]["message"] == "why"
    assert data["tests"][0]["steps"]
    assert "left out" in data["tests"][-1]["left_out"]
    assert "lists only the first 10,000" in data["left_out"]
    assert path.stat().st_size < 12_000_000


def test_an_object_that_cannot_be_shown_costs_only_the_drawing():
    class Broken(Exception):
        def __str__(self):
            raise RuntimeError("no words")

    async def test(harness):
        stub = harness.stub()
        stub.push(Broken())
        with pytest.raises(Broken):
            await stub()

    drawn = draw(test, "failed", "why")
    assert (drawn.message, drawn.left_out) == (
        "why",
        "The timeline could not be drawn: RuntimeError: no words",
    )


def test_statuses():
    assert picture("check", "note", None, "why") == Picture("check", "note", "why")
    with pytest.raises(ValueError, match="must be one of 'failed', 'note', 'passed', 'skipped', not 'pass'"):
        picture("check", "pass", None)
