"""Routing, the endpoints that use up no reply, and bodies that cannot be read."""

import copy
import json
import math
import random

import pytest

from trio_llm_harness import UnexpectedRequest, reply, run, sdk
from trio_llm_harness._data.http import HttpRequest
from trio_llm_harness._data.rules import RuleSet
from trio_llm_harness._wire import Provider, WireError, is_model_request

from .drivers import DRIVERS, PATHS, WEATHER, http_client
from .test_rules import HI, WIRES


async def test_token_counts_match_the_usage_of_the_same_request(llm):
    llm.push("ok")
    prompt = "x" * 400
    used = (await DRIVERS["anthropic"](llm).ask(prompt)).usage[0]
    openai, anthropic, gemini = (DRIVERS[name](llm).client for name in list(DRIVERS)[1:])
    messages = [{"role": "user", "content": prompt}]
    assert (await openai.responses.input_tokens.count(model="m", input=prompt)).input_tokens == used
    assert (await anthropic.messages.count_tokens(model="m", messages=messages)).input_tokens == used
    assert (await gemini.aio.models.count_tokens(model="m", contents=prompt)).total_tokens == used
    assert len(llm.requests) == 1


async def test_compaction(llm):
    compacted = await DRIVERS["openai-responses"](llm).client.responses.compact(model="m", input="hi")
    assert [item.type for item in compacted.output] == ["compaction"]


async def test_embeddings_are_unit_vectors_that_depend_only_on_the_text(llm):
    made = await sdk.openai(llm).embeddings.create(model="m", input=["a", "b", "a"], dimensions=8)
    a, b, again = (item.embedding for item in made.data)
    assert a == again != b
    assert math.hypot(*a) == pytest.approx(1)
    config = {"output_dimensionality": 8}
    for vertexai in (False, True):
        models = sdk.gemini(llm, vertexai=vertexai).aio.models
        other = await models.embed_content(model="text-embedding-005", contents="a", config=config)
        assert other.embeddings[0].values == pytest.approx(a)


async def test_model_lists(llm):
    for name in ("openai-chat", "anthropic"):
        models = DRIVERS[name](llm).client.models
        assert [model.id for model in (await models.list()).data] == ["fake-model"]
        for id in ("mine", "maker/mine", "mine:latest"):
            assert (await models.retrieve(id)).id == id
    models = sdk.gemini(llm).aio.models
    assert [model.name for model in (await models.list()).page] == ["models/fake-model"]
    assert (await models.get(model="mine")).name == "models/mine"


@pytest.mark.parametrize(
    ("path", "key"),
    [
        ("/openai/deployments/mine/chat/completions?api-version=1", "choices"),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/mine:rawPredict", "stop_reason"),
        ("/v1/projects/p/locations/l/publishers/google/models/mine:generateContent", "candidates"),
    ],
)
async def test_other_hosts_name_the_model_in_the_path(llm, path, key):
    llm.push("ok")
    body = {"messages": [HI], "contents": [{"parts": [{"text": "hi"}]}]}
    assert key in (await http_client(llm).post(path, json=body)).json()
    assert llm.requests[0].model == "mine"


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/v1/images/generations?key=secret", b"{}", "no endpoint POST .*/v1/images/generations\\. "),
        ("/v1/messages", b"<html>", "cannot be read: JSON is malformed"),
        ("/v1/messages", b"{}", "'messages' is missing"),
        ("/v1/messages", b'{"messages": [{"role": "bot"}]}', r"in messages\[0\], 'role' must be one of"),
        ("/v1/responses", b'{"input": [%b]}' % (b"[" * 100_000), "cannot be read"),
        ("/v1/messages", b'{"messages": [{"role": "user", "content": {}}]}', "a string or an array"),
        ("/v1/messages", rb'{"system": "\\ud800 \ud83c\udf0d \ud83d"}', "ud83d, half of a surrogate pair"),
        ("/v1/chat/completions", b'{"messages": [], "tools": [{"name": "f"}]}', "under that key"),
        ("/v1/responses", b'{"tools": [{"type": "function", "function": {}}]}', "beside its 'type'"),
    ],
    ids=["endpoint", "syntax", "missing", "role", "depth", "content", "surrogate", "flat", "nested"],
)
async def test_a_request_that_cannot_be_served_says_why(harness, llm, path, body, words):
    with harness.expect(UnexpectedRequest), pytest.raises(UnexpectedRequest, match=words):
        await http_client(llm).post(path, content=body)


@pytest.mark.parametrize(
    ("request_line", "expected"),
    [
        ("POST https://api.openai.com/v1/audio/speech", True),
        ("GET https://us-central1-aiplatform.googleapis.com/anything", True),
        ("POST https://proxy.invalid/llm/chat/completions", True),
        ("POST https://proxy.invalid/v1/messages?beta=true", True),
        ("GET https://proxy.invalid/v1/models", True),
        ("POST https://proxy.invalid/v1/completions", True),
        ("POST https://proxy.invalid/v1/images/generations", True),
        ("POST https://school.invalid/courses/7/completions", False),
        ("POST https://chat.invalid/rooms/7/messages", False),
        ("GET https://cars.invalid/models", False),
        ("GET https://proxy.invalid/v1/messages", False),
        ("GET https://api.openai.com.example.invalid/", False),
    ],
)
def test_which_urls_are_model_requests(request_line, expected):
    assert is_model_request(*request_line.split()) is expected


def test_a_generic_path_counts_when_an_sdk_sent_it():
    assert is_model_request("POST", "https://proxy.invalid/responses", {"user-agent": "AsyncOpenAI/Python 3"})


@pytest.mark.parametrize(
    ("path", "headers", "body", "expected"),
    [
        ("/files", {"user-agent": "AsyncAzureOpenAI/Python 3"}, None, True),
        ("/upload", {"user-agent": "google-genai-sdk/3 gl-python/3"}, None, True),
        ("/files", {"user-agent": "MyOpenAIShop/1"}, None, False),
        ("/images/edits", {"user-agent": "framework/1", "x-stainless-lang": "python"}, None, True),
        ("/v1/cards", {"x-stainless-lang": "python"}, None, False),
        ("/v1/messages", {}, b'{"to": "+1", "text": "hi"}', False),
        ("/v1/messages", {}, b'{"model" : "m"}', True),
        ("/v1/messages", {"anthropic-version": "1"}, b"{}", True),
        ("/v1/messages", {"content-encoding": "gzip"}, b"\x1f\x8b", True),
    ],
)
def test_headers_and_body_decide_on_another_host(path, headers, body, expected):
    assert is_model_request("POST", "https://proxy.invalid" + path, headers, body) is expected


def sample_bodies(wire):
    async def converse(harness):
        hosted = reply.stop() if wire == "openai-chat" else reply.hosted_call("code_execution", result="1")
        harness.llm.always(reply.reasoning("Hm.") + hosted + "a" + reply.tool_call("weather"))
        driver = DRIVERS[wire](harness.llm)
        history = [driver.image("hi")]
        answer = await driver.ask(history)
        history += answer.echo + driver.results(answer.calls, "x")
        await driver.ask(history, system="s", tools=True, schema=WEATHER)
        return harness.llm.calls[1].http.json()

    _, field, cases = WIRES[wire]
    small = [{field: body} if isinstance(body, list) else body for _, *pair in cases() for body in pair]
    return json.loads(json.dumps([run(converse)] * len(small) + small))


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("seed", range(2))
def test_a_mangled_body_is_served_refused_or_reported(wire, seed):
    rng, samples, provider, outcomes = random.Random(seed), sample_bodies(wire), Provider(), set()
    found = [(key, holder[key]) for body in samples for holder, key in places(body)]
    names = [
        "n",
        "stream",
        "stream_options",
        "metadata",
        "conversation",
        "previous_response_id",
        "tool_choice",
    ]
    names += sorted({key for key, _ in found if isinstance(key, str)})
    junk = [None, True, 0, 1.5, "", "x", "data:", "\ud800", [], [None], [[]], {}, {"type": []}, {"type": "x"}]
    for serial in range(1000):
        body = copy.deepcopy(rng.choice(samples))
        for _ in range(rng.randint(1, 2)):
            holder, key = rng.choice([*places(body), (body, "model")])
            if isinstance(holder, dict) and rng.random() < 0.3:
                key = rng.choice(names)
            holder[key] = copy.deepcopy(rng.choice(junk) if rng.random() < 0.6 else rng.choice(found)[1])
            if rng.random() < 0.1:
                del holder[key]
        try:
            exchange = provider.receive(HttpRequest("POST", PATHS[wire], {}, json.dumps(body).encode()))
        except WireError:
            outcomes.add("unreadable")
            continue
        if violation := exchange.violation(RuleSet()):
            outcomes.add(exchange.refuse(violation.error).status)
            continue
        turn = reply.text("a") + reply.tool_call("weather")
        exchange.begin(serial, turn)
        events = turn.source.unroll(serial)
        assert (
            b"".join(map(exchange.encode, events)) if exchange.request.stream else exchange.whole(events).body
        )
        outcomes.add("served")
    assert outcomes >= {"unreadable", 400, "served"}


async def test_a_history_is_read_in_full_however_it_differs_from_the_last(harness, llm):
    def post(*texts):
        messages = [HI | {"content": text} if isinstance(text, str) else text for text in texts]
        return http_client(llm).post(PATHS["openai-chat"], json={"model": "m", "messages": messages})

    llm.always("ok")
    histories = ["a", "a", "ab", "abcd", "abxde", "ab", "ba", "bab"]
    for history in histories:
        await post(*history)
    assert ["".join(request.user_texts) for request in llm.requests] == histories
    with harness.expect(UnexpectedRequest), pytest.raises(UnexpectedRequest, match=r"in messages\[4\]"):
        await post(*"babc", 7)
    await post(*"babd")
    assert llm.requests[-1].user_texts == [*"babd"]
