import contextlib

import pytest

from trio_llm_harness import Counterexample, errors, events, explore, reply

from ..wire.drivers import DRIVERS


def plays(script):
    """For each run: the kinds of the events that arrived, and how the stream ended."""
    seen = []

    async def test(harness):
        harness.llm.push(script)
        kinds, end = [], None
        try:
            async with harness.llm.client.stream("hi") as stream:
                async for event in stream:
                    kinds.append(event.kind)
        except errors.LLMError as error:
            end = type(error)
        seen.append((len(kinds), kinds[-1], end))

    assert explore(test).runs == len(seen) == len(set(seen))
    return [(kind, end) for _, kind, end in seen]


def test_whole_then_each_delta_and_each_block_by_reset_and_by_eof():
    script = reply.reasoning("hm") + reply.text("a", "b") + reply.tool_call("f", {})
    places = ["reasoning_delta", "reasoning_end", "text_delta", "text_delta", "text_end"]
    places += ["tool_input_delta", "tool_call"]
    cuts = [(place, end) for place in places for end in (errors.TransportError, None)]
    assert plays(script.break_anywhere()) == [("finish", None), *cuts]


def test_given_errors_replace_the_default():
    found = plays(reply.text("a").break_anywhere(errors.OverloadedError))
    assert found[1:] == [("text_delta", errors.OverloadedError), ("text_end", errors.OverloadedError)]


def test_a_reply_with_no_content_still_breaks():
    assert plays(reply.stop().break_anywhere())[1:] == [
        ("step_start", errors.TransportError),
        ("step_start", None),
    ]


def test_no_cut_lies_past_the_replys_own_ending():
    assert len(plays(reply.text("a", "b", "c").then_eof(after=1).break_anywhere())) == 2


def test_listed_events_are_not_cut_after_their_finish():
    script = reply.events(events.TextDelta("t", "a"), events.Finish(), events.TextDelta("t", "late"))
    assert len(plays(script.break_anywhere())) == 3


def test_pauses_survive_a_cut():
    times = set()

    async def test(harness):
        harness.llm.push(reply.text("a", "b").pause(5, after=1).break_anywhere())
        with contextlib.suppress(errors.LLMError):
            await harness.llm.client.generate("hi")
        times.add(harness.now)

    explore(test)
    assert times == {5}


@pytest.mark.parametrize("built_each_time", [False, True])
def test_only_the_first_play_breaks(built_each_time):
    def build(request=None):
        return reply.text("a", "b").break_anywhere()

    async def test(harness):
        harness.llm.always(build if built_each_time else build())
        with contextlib.suppress(errors.LLMError):
            await harness.llm.client.generate("hi")
        assert (await harness.llm.client.generate("hi")).text == "ab"

    assert explore(test).runs == 7


def test_two_equal_replies_each_break():
    async def test(harness):
        harness.llm.push(reply.text("a").break_anywhere(), reply.text("a").break_anywhere())
        for _ in range(2):
            with contextlib.suppress(errors.LLMError):
                await harness.llm.client.generate("hi")

    assert explore(test).runs == 25


@pytest.mark.parametrize("mode", ["whole", "stream"])
@pytest.mark.parametrize("name", DRIVERS)
def test_every_cut_shows_on_every_wire(name, mode):
    """A consumer that retries until it sees a finish gets the whole answer, and retries only after a cut."""
    requests = []

    async def test(harness):
        turn = reply.text("a", "b") + reply.tool_call("weather", {"city": "Oslo"})
        harness.llm.push(turn.break_anywhere(), turn)
        driver, answer = DRIVERS[name](harness.llm), None
        with contextlib.suppress(Exception):
            answer = await driver.ask(mode=mode, tools=True)
        if answer is None or answer.finish is None:
            answer = await driver.ask(mode=mode, tools=True)
        assert (answer.text, len(answer.calls)) == ("ab", 1)
        requests.append(len(harness.llm.requests))

    explore(test)
    assert requests == [1] + [2] * 10


def test_the_report_says_where_the_stream_was_cut():
    async def test(harness):
        harness.llm.push(reply.text("Hel", "lo").break_anywhere())
        text = ""
        with contextlib.suppress(errors.TransportError):
            async with harness.llm.client.stream("hi") as stream:
                async for event in stream:
                    text += event.text if event.is_delta else ""
            assert text == "Hello"

    with pytest.raises(Counterexample) as caught:
        explore(test)
    (step,) = caught.value.steps
    assert step.startswith("request #1 had its reply cut after delta 1 of 2 ('Hel'), by a clean end")
    assert 'client.stream("hi")' in step
