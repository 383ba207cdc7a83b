"""One script, read by each real SDK with strict validation on."""

import random

import pytest

from trio_llm_harness import (
    MediaPart,
    Message,
    ScriptError,
    TextPart,
    Tool,
    ToolCallPart,
    ToolResultPart,
    reply,
)
from trio_llm_harness import events as ev

from .drivers import DRIVERS, MODES, PNG, WEATHER

FINISH_WORDS = {
    "openai-chat": ["stop", "length", "tool_calls", "content_filter", None, None],
    "openai-responses": [
        "completed",
        "max_output_tokens",
        "completed",
        "content_filter",
        "failed",
        "incomplete",
    ],
    "anthropic": ["end_turn", "max_tokens", "tool_use", "refusal", None, None],
    "gemini": ["STOP", "MAX_TOKENS", "STOP", "SAFETY", "MALFORMED_FUNCTION_CALL", "OTHER"],
}
REASONS = ["stop", "length", "tool_calls", "content_filter", "error", "unknown"]


def word(wire, reason):
    return FINISH_WORDS[wire][REASONS.index(reason)]


async def test_text(llm, wire, mode):
    llm.push(reply.text("Hel", 'lo "wörld"\n\n', "🌍"))
    answer = await DRIVERS[wire](llm).ask(mode=mode)
    assert (answer.text, answer.finish) == ('Hello "wörld"\n\n🌍', word(wire, "stop"))
    assert llm.requests[0].stream == (mode != "whole")
    assert llm.calls[0].state == "completed"


async def test_a_turn_with_no_content(llm, wire, mode):
    llm.push(reply.stop())
    answer = await DRIVERS[wire](llm).ask(mode=mode)
    assert (answer.text, answer.calls, answer.finish) == ("", [], word(wire, "stop"))


async def test_a_tool_loop_decodes_alike_on_every_wire(llm, wire, mode):
    first = reply.tool_call("weather", {"city": "Oslo"}, id="a", chunks=3)
    second = reply.tool_call("weather", {"city": "Rome"}, id="b")
    llm.push(
        reply.reasoning("Two ", "cities.", signature="not base64!")
        + reply.text("One ", "moment.")
        + first
        + second
    )
    llm.push("Sunny.")
    driver = DRIVERS[wire](llm)
    history = [driver.user("Weather?")]
    answer = await driver.ask(history, mode=mode, system="Be brief.", tools=True)
    assert answer.calls == [("a", "weather", {"city": "Oslo"}), ("b", "weather", {"city": "Rome"})]
    assert (answer.reasoning, answer.finish) == ("Two cities.", word(wire, "tool_calls"))

    history += answer.echo + driver.results(answer.calls, "sunny")
    await driver.ask(history, mode=mode, system="Be brief.", tools=True)
    request = llm.requests[1]
    user, assistant, *results = request.messages
    thought, *said = assistant.content
    assert request.system == "Be brief."
    assert request.tools == (Tool("weather", "Look it up.", WEATHER),)
    assert user == Message("user", "Weather?")
    assert (thought.text, thought.encrypted) == (
        "Two cities.",
        None if wire == "openai-chat" else "not base64!",
    )
    assert said == [
        TextPart("One moment."),
        ToolCallPart("a", "weather", {"city": "Oslo"}),
        ToolCallPart("b", "weather", {"city": "Rome"}),
    ]
    assert results == [Message("tool", ToolResultPart(id, "weather", "sunny")) for id in "ab"]


async def test_interleaved_tool_fragments(llm, wire, mode):
    llm.push(
        [
            ev.ToolInputStart("a", "f"),
            ev.ToolInputStart("b", "g"),
            ev.ToolInputDelta("a", "f", '{"x":'),
            ev.ToolInputDelta("b", "g", '{"y":'),
            ev.ToolInputDelta("a", "f", "1}"),
            ev.ToolInputDelta("b", "g", "2}"),
            ev.Finish("tool_calls"),
        ]
    )
    answer = await DRIVERS[wire](llm).ask(mode=mode)
    assert answer.calls == [("a", "f", {"x": 1}), ("b", "g", {"y": 2})]


async def test_events_that_leave_out_starts_and_ends(llm, wire, mode):
    step = ev.StepFinish(usage=ev.Usage(7, 3))
    said = [ev.TextDelta("t", "He"), ev.TextEnd("t", "Hello"), ev.TextDelta("u", "!")]
    llm.push([*said, ev.ToolCall("a", "f", {"x": 1}), step, ev.Finish("tool_calls")])
    answer = await DRIVERS[wire](llm).ask(mode=mode)
    assert (answer.text, answer.calls, answer.usage) == ("Hello!", [("a", "f", {"x": 1})], (7, 3, 0, 0))


@pytest.mark.parametrize("reason", REASONS)
async def test_finish_reasons(harness, llm, wire, mode, reason):
    llm.push(reply.text("x", finish=reason))
    driver = DRIVERS[wire](llm)
    if word(wire, reason) is not None:
        assert (await driver.ask(mode=mode)).finish == word(wire, reason)
        return
    with harness.expect(ScriptError), pytest.raises((ScriptError, driver.connection_error)):
        await driver.ask(mode=mode)


async def test_a_providers_own_finish_word(llm, wire, mode):
    words = ["function_call", "max_messages", "pause_turn", "RECITATION"]
    raw = dict(zip(DRIVERS, words, strict=True))[wire]
    llm.push(reply.text("x", finish=ev.FinishReason("unknown", raw)))
    assert (await DRIVERS[wire](llm).ask(mode=mode)).finish == raw


async def test_refusal(llm, wire, mode):
    llm.push(reply.refusal("I ", "cannot."))
    answer = await DRIVERS[wire](llm).ask(mode=mode)
    assert answer.text == "I cannot."
    if wire == "openai-responses":
        assert answer.native.output[0].content[0].type == "refusal"
    elif wire != "openai-chat":
        assert answer.finish == word(wire, "content_filter")
    elif mode != "stream":
        assert answer.native.choices[0].message.refusal == "I cannot."


async def test_scripted_usage_with_cache(llm, wire, mode):
    usage = ev.Usage(100, 30, cache_read_input_tokens=60, cache_write_input_tokens=15, reasoning_tokens=10)
    llm.push(reply.text("x", usage=usage))
    assert (await DRIVERS[wire](llm).ask(mode=mode)).usage == (100, 30, 60, 10)


async def test_estimated_usage_is_the_same_on_every_wire(llm, wire, mode):
    llm.push(reply.reasoning("12345678") + reply.text("123456", "789012"))
    assert (await DRIVERS[wire](llm).ask("x" * 400, mode=mode)).usage == (103, 5, 0, 2)


async def test_structured_output(llm, wire, mode):
    llm.push(reply.json({"city": "Oslo"}))
    answer = await DRIVERS[wire](llm).ask(mode=mode, schema=WEATHER)
    assert answer.text == '{"city":"Oslo"}'
    assert llm.requests[0].output_schema == WEATHER


async def test_image_input_and_common_option_names(llm, wire):
    llm.push("A cat.")
    driver = DRIVERS[wire](llm)
    await driver.ask([driver.image("What is it?")], **{driver.limit: 50})
    (request,) = llm.requests
    assert request.messages == (Message("user", ["What is it?", MediaPart("image/png", PNG)]),)
    assert request.options == {"max_tokens": 50}
    assert request.model in ("gpt-5", "claude-test", "gemini-3-pro")


async def test_repeated_history_is_stored_once(llm, wire):
    llm.always(reply.reasoning("Hm.") + reply.tool_call("weather", {"city": "Oslo"}))
    driver = DRIVERS[wire](llm)
    history = [driver.user("hi")]
    for _ in range(3):
        answer = await driver.ask(history, tools=True)
        history += answer.echo + driver.results(answer.calls, "sunny")
    _, earlier, later = llm.requests
    assert list(map(id, earlier.messages)) == list(map(id, later.messages[:3]))
    assert earlier.tools[0] is later.tools[0]


def random_turn(rng):
    """A reply, and the text, reasoning and calls that should come out."""

    def chunks():
        letters = ["a", "Z", " ", "\n", "\r\n", '"', "\\", "é", "🌍", "\u2028", "data: ", "%s", "{}", "\0"]
        return ["w" + "".join(rng.choices(letters, k=rng.randrange(4))) for _ in range(rng.randint(1, 3))]

    turn, text, reasoning, calls = reply.stop(), "", "", []
    for kind in [
        *rng.choices(["text", "reasoning", "call"], k=rng.randrange(5)),
        rng.choice(["text", "call"]),
    ]:
        said = chunks()
        if kind == "text":
            turn, text = turn + reply.text(*said), text + "".join(said)
        elif kind == "reasoning":
            turn += reply.reasoning(*said, signature=rng.choice([None, "c2ln", "a sig", "+/+/"]))
            reasoning += "".join(said)
        else:
            arguments = rng.choice([{}, {"snake_key": said, "n": {"camelKey": 1.5}}])
            calls.append((f"tool_{len(calls)}", arguments))
            turn += reply.tool_call(*calls[-1], chunks=rng.randint(1, 2))
    return turn, (text, reasoning, calls)


@pytest.mark.parametrize("seed", range(3))
async def test_any_well_formed_reply_comes_out_as_it_went_in_and_may_be_sent_back(llm, wire, seed):
    rng, driver = random.Random(seed), DRIVERS[wire](llm)
    llm.enable_rules(
        "invalid-thought-signature", "duplicate-item-id", "reused-tool-call-id", "part-without-data"
    )
    history = [driver.user("hi")]
    for _ in range(12):
        turn, expected = random_turn(rng)
        llm.push(turn)
        answer = await driver.ask(history, mode=rng.choice(MODES))
        assert (answer.text, answer.reasoning, [call[1:] for call in answer.calls]) == expected
        follow = driver.results(answer.calls, "ok") or [driver.user("more")]
        history = [history[0], *answer.echo, *follow]
