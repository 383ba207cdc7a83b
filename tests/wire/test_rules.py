"""For every rule on every wire: a request that is refused, and its nearest neighbour that is not."""

from base64 import b64encode
from contextlib import nullcontext
from importlib import import_module

import pytest

from trio_llm_harness import (
    Message,
    Request,
    RequestRefused,
    ToolCallPart,
    ToolResultPart,
    errors,
    reply,
    run,
)
from trio_llm_harness._data.rules.catalog import ADVICE

from .drivers import DRIVERS, PATHS, http_client

HI = {"role": "user", "content": "hi"}


def says(*content, **more):
    return {"role": "assistant", "content": list(content), **more}


def user(*content):
    return {"role": "user", "content": list(content)}


def text(words):
    return {"type": "text", "text": words}


def chat_cases():
    def calls(*ids, name="f"):
        made = [{"id": id, "function": {"name": name, "arguments": "{}"}} for id in ids]
        return {"role": "assistant", "content": None, "tool_calls": made}

    def tool(id):
        return {"role": "tool", "tool_call_id": id, "content": "x"}

    def offer(name, **more):
        return {"messages": [HI], "tools": [{"type": "function", "function": {"name": name}}], **more}

    loop = [HI, calls("a", "b"), tool("b"), tool("a"), calls("a"), tool("a"), HI, HI]
    yield "tool-call-without-result", [HI, calls("a", "b"), tool("a")], loop
    yield "tool-call-without-result", [HI, calls("a"), HI], [HI, calls("", ""), tool(""), tool("")]
    yield "tool-result-without-call", [HI, calls("a"), tool("a"), HI, tool("a")], loop
    yield "duplicate-tool-result", [HI, calls("a"), tool("a"), tool("a")], loop
    yield "null-content", [HI, {"role": "assistant"}, HI], [HI, {"role": "assistant", "content": ""}, HI]
    yield "empty-messages", [], [HI]
    yield "wrong-shape?", [user({"type": "tool_result"})], [user(text("x"), {"type": "a_new_kind"})]
    unwritten = {"id": "a", "function": {"name": "f", "arguments": {}}}
    yield "wrong-shape?", [HI, calls() | {"tool_calls": [unwritten]}, tool("a")], loop
    yield "missing-model?", {"model": None, "messages": [HI]}, {"model": "m", "messages": [HI]}
    yield "tool-name-pattern", offer("a.b"), offer("a-b_1")
    yield "tool-name-pattern", [HI, calls("a", name="f\n"), tool("a")], loop
    yield (
        "empty-tool-calls?",
        [HI, says(text("x"), tool_calls=[]), HI],
        [HI, says(text("x"), tool_calls=None), HI],
    )
    yield (
        "tool-choice-without-tools?",
        {"messages": [HI], "tool_choice": "none"},
        offer("f", tool_choice="none"),
    )


def responses_cases():
    call = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "a", "output": "x"}
    thought = {"type": "reasoning", "id": "rs_x", "summary": []}
    issued = {"type": "reasoning", "id": "rs_1_0", "summary": []}

    def offer(name="f", **more):
        return {"input": "hi", "tools": [{"type": "function", "name": name, **more}]}

    def nested(*required):
        inner = {"properties": {"x": {}, "y": {}}, "required": required}
        return offer(strict=True, parameters={"properties": {"a": {"items": inner}}, "required": ["a"]})

    def after(previous, *items):
        return {"previous_response_id": previous, "input": list(items)}

    yield "tool-call-without-result", [HI, call, HI], [HI, call, HI, output]
    yield "tool-call-without-result", after("resp_1", HI), after("resp_1", output)
    yield "tool-result-without-call", [HI, output], [HI, call | {"type": "tool_search_call"}, output]
    yield (
        "tool-result-without-call",
        after("resp_1", output, output | {"call_id": "b"}),
        after("resp_x", output),
    )
    yield (
        "reasoning-without-following-item",
        [HI, thought, call, output],
        [HI, thought, call | {"id": "x"}, output],
    )
    yield "reasoning-without-following-item", [HI, thought], [HI, thought | {"id": "x"}]
    yield (
        "item-without-reasoning",
        [call | {"id": "fc_1_1"}, output],
        [issued, call | {"id": "fc_1_1"}, output],
    )
    yield (
        "unstored-item",
        {"store": False, "input": [thought, HI]},
        {"store": False, "input": [thought | {"encrypted_content": "x"}, HI]},
    )
    yield "unstored-response", after("resp_2", HI), after("resp_x", HI)
    yield "tool-name-pattern", offer("a b"), offer("a")
    yield "missing-model?", {"input": "hi"}, {"prompt": {"id": "pmpt_1"}}
    yield "empty-messages?", {"instructions": "Be brief."}, after("resp_x")
    yield "wrong-shape?", [HI, call, output | {"output": {"x": 1}}], [HI, call, output | {"output": []}]
    yield "wrong-shape?", [user(text("x"))], [user(text("x") | {"type": "input_text"})]
    yield "wrong-shape?", [HI, HI | {"role": "tool"}], [HI, HI | {"role": "developer"}]
    yield "wrong-shape?", [HI, says(tool_calls=[call]), HI], [HI, says(), HI]
    yield "strict-schema", nested("x"), nested("x", "y")
    yield "duplicate-item-id?", [HI | {"id": "m"}, HI | {"id": "m"}], [HI, HI]


def anthropic_cases():
    def use(id="a", **more):
        return {"type": "tool_use", "id": id, "name": "f", "input": {}, **more}

    def result(id="a"):
        return {"type": "tool_result", "tool_use_id": id, "content": "x"}

    def thinking(words="Hm.", signature="sig"):
        return {"type": "thinking", "thinking": words, "signature": signature}

    def thinks(*messages, type="enabled", **more):
        return {"thinking": {"type": type}, "messages": list(messages), **more}

    def offer(name):
        return {"messages": [HI], "tools": [{"name": name, "input_schema": {}}]}

    def aloud(*blocks):
        return [HI, says(*blocks), HI]

    search, found = use("s", type="server_tool_use"), result("s") | {"type": "web_search_tool_result"}
    loop = [HI, says(use()), says(use("b")), user(result("b")), user(result(), text("and"))]
    x, answered = text("x"), user(result())
    yield "tool-call-without-result", aloud(use()), loop
    yield "tool-call-without-result", [HI, says(use())], [HI, says(use()), HI | {"role": "system"}, answered]
    yield "tool-result-without-call", [HI, says(x), answered], loop
    yield "tool-result-not-first?", [HI, says(use()), user(x, result())], loop
    yield "duplicate-tool-result", [HI, says(use()), answered, answered], loop
    yield "duplicate-tool-call-id", [HI, says(use(), use()), answered], loop
    yield "reused-tool-call-id?", [HI, says(use()), answered, says(use()), answered], loop
    yield "tool-input-not-object", [HI, says(use(input='{"a')), answered], loop
    yield "server-call-without-result", aloud(search), [HI, says(search, use()), answered, says(found), HI]
    yield "server-result-without-call", aloud(found), aloud(search, found)
    yield "empty-text-block", aloud(text(""), x), aloud(x)
    yield "blank-text-block?", aloud(text(" \n"), x), aloud(text(" x "))
    yield "empty-message", aloud(), [HI, says()]
    yield "empty-message", [HI | {"content": ""}], [HI, {"role": "assistant", "content": ""}]
    yield "trailing-whitespace", [HI, says(text("x "))], aloud(text("x "))
    yield (
        "prefill-unsupported?",
        {"model": "claude-opus-4-6", "messages": [HI, says(x)]},
        {"model": "claude-opus-4-20250514", "messages": [HI, says(x)]},
    )
    yield "thinking-without-signature", aloud(thinking(signature=""), x), aloud(thinking("", "other"), x)
    yield "thinking-altered", aloud(thinking("Hm"), x), aloud(thinking(), thinking("Hm", "prepared"), x)
    yield "thinking-last-block", aloud(thinking()), [HI, says(thinking()), says(x), HI]
    yield (
        "thinking-dropped?",
        thinks(HI, says(use()), answered),
        thinks(HI, says(thinking(), use()), answered),
    )
    forced = {"tool_choice": {"type": "any"}}
    yield "thinking-forced-tool", thinks(HI, **forced), thinks(HI, type="adaptive", **forced)
    yield "empty-messages?", {"system": "Be brief.", "messages": []}, [HI]
    yield "missing-model?", {"model": "", "messages": [HI]}, {"model": "m", "messages": [HI]}
    yield "wrong-shape?", {"messages": [HI], "tools": [{"type": "function", "function": {}}]}, offer("f")
    yield "wrong-shape?", [user({"type": "image_url"})], [user({"type": "a_new_kind"})]
    yield "missing-max-tokens?", [HI], {"max_tokens": 1, "messages": [HI]}
    yield "tool-name-pattern", offer("x" * 129), offer("x" * 128)


def gemini_cases():
    def content(role, *parts):
        return {"role": role, "parts": list(parts)}

    def offer(name):
        return {"contents": [hi], "tools": [{"function_declarations": [{"name": name}]}]}

    def signed(signature):
        return content("model", call | {"thought_signature": signature})

    hi, call = content("user", {"text": "hi"}), {"functionCall": {"name": "f"}}
    response = {"functionResponse": {"name": "f", "response": {}}}
    skip = b64encode(b"skip_thought_signature_validator").decode()
    asks, bare, answers = signed(skip), content("model", call), content("user", response)
    loop = [hi, asks, bare, content("user", response, response)]
    yield "function-response-count", [hi, asks, bare, answers], loop
    yield "tool-call-without-result?", [hi, asks, hi], loop
    yield "tool-result-without-call", [hi, answers], loop
    yield "tool-call-first", [asks, answers], {"cachedContent": "c", "contents": [asks, answers]}
    yield "missing-thought-signature", [hi, asks, answers, bare, answers], [hi, bare, answers, hi, *loop]
    yield "invalid-thought-signature?", [hi, signed("AAAA"), answers], [hi, signed("-_-_"), answers, *loop]
    yield "empty-parts", [hi, content("model"), hi], [hi, content("model", {"text": ""}), hi]
    yield "empty-messages?", [], {"cachedContent": "c", "contents": []}
    yield "part-without-data?", [content("user", {})], [hi]
    yield (
        "invalid-role",
        [hi | {"role": "assistant"}],
        [{"parts": hi["parts"]}, asks, answers | {"role": "tool"}],
    )
    yield "tool-name-pattern", offer("1a"), offer("a.b:c")


WIRES = {
    "openai-chat": ("chat", "messages", chat_cases),
    "openai-responses": ("responses", "input", responses_cases),
    "anthropic": ("anthropic", "messages", anthropic_cases),
    "gemini": ("gemini", "contents", gemini_cases),
}
# A name that ends in "?" is off by default, at least on a compatible host.
CASES = [pytest.param(wire, *case, id=f"{wire}-{case[0]}") for wire in WIRES for case in WIRES[wire][2]()]


async def post(llm, wire, body):
    body = {WIRES[wire][1]: body} if isinstance(body, list) else body
    return await http_client(llm).post(PATHS[wire], json=body)


@pytest.mark.parametrize(("wire", "name", "refused", "accepted"), CASES)
async def test_rule(harness, llm, wire, name, refused, accepted):
    rule = name.rstrip("?")
    signature = "+/+/" if wire == "gemini" else "sig"
    llm.always(reply.reasoning("Hm.", signature=signature) + reply.tool_call("f", id="a"))
    # The stateful rules need something to have been issued.
    opening = {"messages": [HI], "input": "hi", "contents": [{"parts": [{"text": "hi"}]}]}
    await post(llm, wire, opening)
    await post(llm, wire, opening | {"store": False})
    if name != rule:
        assert (await post(llm, wire, refused)).status_code == 200
        llm.enable_rules(rule)

    assert (await post(llm, wire, accepted)).status_code == 200
    with harness.expect(RequestRefused):
        response = await post(llm, wire, refused)
    assert response.status_code == (404 if rule == "unstored-item" else 400)
    assert "{index}" not in response.json()["error"]["message"]

    llm.ignore_rules(rule, *{"duplicate-tool-call-id": ["tool-call-without-result"]}.get(rule, ()))
    assert (await post(llm, wire, refused)).status_code == 200


@pytest.mark.parametrize("wire", list(WIRES)[:3])
async def test_the_vendors_own_client_must_name_a_model(harness, llm, wire):
    driver = DRIVERS[wire](llm)
    with harness.expect(RequestRefused), pytest.raises(driver.api_error, match="model") as caught:
        await driver.ask(model=None)
    assert driver.status(caught.value) == 400


@pytest.mark.parametrize(
    ("url", "refused"),
    [
        ("https://api.openai.com/v1/chat/completions", True),
        ("https://api.anthropic.com/v1/messages", True),
        ("https://api.anthropic.com/v1/chat/completions", False),
        ("https://mine.openai.azure.com/openai/deployments/gpt/chat/completions", False),
        ("http://localhost:8080/v1/chat/completions", False),
    ],
)
async def test_only_the_providers_own_host_needs_a_model(harness, llm, url, refused):
    llm.always("ok")
    with harness.expect(RequestRefused) if refused else nullcontext():
        response = await http_client(llm).post(url, json={"messages": [HI], "max_tokens": 1})
    assert response.status_code == (400 if refused else 200)


def test_every_rule_has_a_case_and_advice():
    everywhere = set()
    for package, _, cases in WIRES.values():
        rules = import_module(f"trio_llm_harness._wire.{package}.rules").RULES
        names = {name if rule.sure and rule.everywhere else name + "?" for name, rule in rules.items()}
        assert {case[0] for case in cases()} == names
        everywhere |= rules.keys()
    assert everywhere == ADVICE.keys()


def test_the_failure_points_at_the_message_and_says_what_to_do():
    async def test(harness):
        call = {"type": "tool_use", "id": "toolu_7", "name": "f", "input": {}}
        await post(harness.llm, "anthropic", [HI, says(call), HI])

    with pytest.raises(RequestRefused) as caught:
        run(test)
    assert caught.value.rule == "tool-call-without-result"
    for words in ('messages[1] is {"role":"assistant"', "toolu_7", "add an error result"):
        assert words in str(caught.value)


def test_a_wrong_shape_is_named():
    body = {"model": "m", "input": [HI | {"role": "tool"}]}
    with pytest.raises(RequestRefused, match=r"input\[0\] is .*\nInvalid value for 'role': 'tool'"):
        run(lambda harness: http_client(harness.llm).post("https://api.openai.com/v1/responses", json=body))


async def test_an_unknown_rule_name_gets_near_matches(llm):
    with pytest.raises(ValueError, match="Did you mean 'thinking-altered'"):
        llm.ignore_rules("thinking-alterd")


CALL, RESULT = ToolCallPart("a", "f", {}), ToolResultPart("a", "f", "x")


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ([CALL], "has no result"),
        ([RESULT], "answers no earlier call"),
        ([CALL, RESULT, RESULT], "more than one"),
    ],
)
async def test_the_fake_client_refuses_unpaired_calls(harness, llm, parts, words):
    with harness.expect(RequestRefused), pytest.raises(errors.InvalidRequestError, match=words):
        await llm.client.generate(Request([Message("assistant", part) for part in parts]))


async def test_the_fake_client_accepts_any_layout(llm):
    llm.push("ok")
    hosted = ToolCallPart("s", "web_search", {}, provider_executed=True)
    history = [Message("assistant", [hosted, CALL]), "wait", Message("user", RESULT)]
    history += [Message("assistant", CALL), Message("tool", RESULT)]
    assert (await llm.client.generate(Request(history))).text == "ok"
