"""Tools that the provider runs, and what else only some formats have."""

import anthropic
import pytest

from trio_llm_harness import CompactionPart, RequestRefused, ScriptError, errors, reply, sdk
from trio_llm_harness import events as ev

from .drivers import DRIVERS, http_client

PAGE = {"url": "https://example.com/oslo", "title": "Oslo"}
SEARCH = reply.hosted_call("web_search", {"query": "oslo"}, result=[PAGE], id="s")
CODE = reply.hosted_call("code_execution", {"code": "print(2)"}, result="2", id="c")


@pytest.mark.parametrize("wire", ["openai-responses", "anthropic", "gemini"])
async def test_hosted_calls_go_out_and_come_back(llm, wire, mode):
    llm.push(reply.reasoning("Hm.") + SEARCH + CODE + "Done.", "ok")
    driver = DRIVERS[wire](llm)
    answer = await driver.ask(mode=mode)
    assert (answer.text, answer.calls) == ("Done.", [])
    await driver.ask([driver.user("hi"), *answer.echo, driver.user("more")])
    request = llm.requests[1]
    calls = [(call.id, call.input, call.provider_executed) for call in request.tool_calls]
    assert calls[-1] == ("c", {"code": "print(2)"}, True)
    assert "2" in request.tool_results[-1].text
    if wire == "gemini":
        grounding = answer.native.candidates[0].grounding_metadata
        assert (grounding.web_search_queries, grounding.grounding_chunks[0].web.uri) == (
            ["oslo"],
            PAGE["url"],
        )
    else:
        assert calls[0] == ("s", {"query": "oslo"}, True)
        assert PAGE["url"] in request.tool_results[0].text


@pytest.mark.parametrize(
    ("wire", "names"),
    [
        ("openai-responses", "web_search file_search code_interpreter anything"),
        (
            "anthropic",
            "web_search web_fetch bash_code_execution text_editor_code_execution tool_search_tool_bm25",
        ),
        ("gemini", "google_search code_execution"),
    ],
)
@pytest.mark.parametrize("result", [None, "found", RuntimeError("down")], ids=["none", "text", "error"])
async def test_every_hosted_tool_passes_strict_validation(llm, wire, names, result, mode):
    llm.push(sum((reply.hosted_call(name, result=result) for name in names.split()), reply.stop()) + "Done.")
    assert (await DRIVERS[wire](llm).ask(mode=mode)).text == "Done."


async def test_previous_response_id_resolves_to_the_whole_history(llm, mode):
    llm.push(reply.reasoning("Hm.") + reply.tool_call("weather", id="a"), "Sunny.", "Bye.", "Other.")
    driver = DRIVERS["openai-responses"](llm)
    first = await driver.ask("Weather?", mode=mode, system="Only now.")
    second = await driver.ask(
        driver.results(first.calls, "sun"), mode=mode, previous_response_id=first.native.id
    )
    await driver.ask("Thanks.", previous_response_id=second.native.id)
    await driver.ask(driver.results(first.calls, "rain"), previous_response_id=first.native.id)
    *_, chained, branched = llm.requests
    assert [m.role for m in chained.messages] == ["user", "assistant", "tool", "assistant", "user"]
    assert (chained.system, chained.tool_results[0].name) == ("", "weather")
    assert [result.text for result in branched.tool_results] == ["rain"]
    assert chained.messages[1] is branched.messages[1]


async def test_a_cut_response_holds_only_its_finished_items(harness, llm):
    turn = reply.text("a") + reply.tool_call("f", {"x": 1}, chunks=2)
    llm.push(turn.then_eof(after=2), "ok", turn.then_eof())
    driver = DRIVERS["openai-responses"](llm)
    await driver.ask(mode="stream")
    await driver.ask("more", previous_response_id="resp_1")
    assert [m.text for m in llm.requests[1].messages] == ["hi", "a", "more"]
    await driver.ask(mode="stream")
    with harness.expect(RequestRefused), pytest.raises(driver.api_error, match="No tool output found"):
        await driver.ask("more", previous_response_id="resp_3")


async def test_conversations_and_item_references(llm):
    llm.push(reply.tool_call("f").then_eof())
    llm.always("Hello.")
    driver = DRIVERS["openai-responses"](llm)
    await driver.ask("one", conversation="conv_1", mode="stream")
    first = await driver.ask("one", conversation="conv_1")
    await driver.ask("two", conversation={"id": "conv_1"})
    await driver.ask([{"type": "item_reference", "id": first.native.output[0].id}, driver.user("three")])
    assert [m.text for m in llm.requests[2].messages] == ["one", "Hello.", "two"]
    assert [m.text for m in llm.requests[3].messages] == ["Hello.", "three"]


async def test_custom_and_namespaced_tools(llm, mode):
    llm.push(reply.tool_call("shell", raw="ls -l") + reply.tool_call("find"))
    space = {
        "type": "namespace",
        "name": "crm",
        "description": "",
        "tools": [{"type": "function", "name": "find"}],
    }
    driver = DRIVERS["openai-responses"](llm)
    await getattr(driver, mode)(
        {"model": "m", "input": "hi", "tools": [{"type": "custom", "name": "shell"}, space]}
    )
    custom, named = driver.answer.native.output
    assert (custom.type, custom.input, named.namespace) == ("custom_tool_call", "ls -l", "crm")


async def test_a_compaction_on_responses(llm, mode):
    llm.push([ev.Compaction("openai", "cmp_x", encrypted="secret"), ev.Finish()], "ok")
    driver = DRIVERS["openai-responses"](llm)
    await driver.ask((await driver.ask(mode=mode)).echo)
    assert llm.requests[1].messages[0].content == (CompactionPart("openai", "cmp_x", "secret"),)


async def test_a_compaction_on_anthropic(llm):
    llm.push([ev.Compaction("anthropic", text="So far."), ev.Finish()])
    request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
    async with sdk.anthropic(llm).beta.messages.stream(**request) as stream:
        (block,) = (await stream.get_final_message()).content
    assert (block.type, block.content) == ("compaction", "So far.")


async def test_anthropics_redacted_thinking_and_stop_sequence(llm, mode):
    hidden = reply.reasoning(provider_metadata={"anthropic": {"redacted_data": "xyz"}})
    llm.push(hidden + reply.text("a", provider_metadata={"anthropic": {"stop_sequence": "END"}}))
    answer = await DRIVERS["anthropic"](llm).ask(mode=mode)
    assert answer.echo[0]["content"][0] == {"type": "redacted_thinking", "data": "xyz"}
    assert answer.finish == "stop_sequence"


async def test_geminis_blocked_prompt(llm):
    llm.push(reply.stop(provider_metadata={"google": {"block_reason": "SAFETY"}}))
    response = await sdk.gemini(llm).aio.models.generate_content(model="m", contents="hi")
    assert (response.text, response.prompt_feedback.block_reason) == (None, "SAFETY")


async def test_geminis_automatic_function_calling(llm):
    async def weather(city: str) -> str:
        return f"sun in {city}"

    llm.push(reply.tool_call("weather", {"city": "Oslo"}), "Sunny.")
    models = sdk.gemini(llm).aio.models
    response = await models.generate_content(model="gemini-3-pro", contents="hi", config={"tools": [weather]})
    assert (response.text, llm.requests[1].tool_results[0].text) == ("Sunny.", "sun in Oslo")


async def test_gemini_streams_a_json_array_without_alt_sse(llm):
    llm.push(reply.text("a", "b"), reply.text("a").then_fail(errors.OverloadedError()))
    url, body = "/v1beta/models/m:streamGenerateContent", {"contents": [{"parts": [{"text": "hi"}]}]}
    whole, failed = [(await http_client(llm).post(url, json=body)).json() for _ in range(2)]
    assert [chunk["candidates"][0]["content"]["parts"][0]["text"] for chunk in whole] == ["a", "b", ""]
    assert failed[1]["error"]["status"] == "UNAVAILABLE"


async def test_chat_sends_usage_in_a_stream_only_when_asked(llm):
    llm.push("a")
    assert (await DRIVERS["openai-chat"](llm).ask(mode="stream", stream_options=None)).usage is None


async def test_chat_gives_as_many_choices_as_were_asked_for(llm):
    llm.always(reply.text("a\n\n", "b"))
    completions = DRIVERS["openai-chat"](llm).client.chat.completions
    request = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "n": 2}
    async with completions.stream(**request) as stream:
        streamed = await stream.get_final_completion()
    for completion in (streamed, await completions.create(**request)):
        assert [(c.index, c.message.content) for c in completion.choices] == [(0, "a\n\nb"), (1, "a\n\nb")]


async def test_anthropics_server_tools_get_its_own_kind_of_id(llm, mode):
    llm.push(reply.hosted_call("web_search", result=[]))
    call, result = (await DRIVERS["anthropic"](llm).ask(mode=mode)).echo[0]["content"]
    assert call["id"] == result["tool_use_id"] == "srvtoolu_1_0"


@pytest.mark.parametrize("include", [[], ["web_search_call.results"]])
async def test_responses_sends_search_results_only_when_asked(llm, include):
    llm.push(SEARCH)
    (search,) = (await DRIVERS["openai-responses"](llm).ask(include=include)).native.output
    assert search.action.sources[0].url == PAGE["url"]
    assert [result.title for result in search.results or ()] == ["Oslo"] * len(include)


async def test_a_search_may_come_back_as_a_function_call(llm):
    llm.push(reply.reasoning("Hm.") + SEARCH, "ok")
    driver = DRIVERS["openai-responses"](llm)
    thought, _ = (await driver.ask()).echo
    call = {"type": "function_call", "call_id": "s", "name": "web_search", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "s", "output": "Oslo"}
    assert (await driver.ask([thought, call, output])).text == "ok"


@pytest.mark.parametrize("stream", [False, True])
async def test_an_anthropic_thread_is_one_history(llm, stream):
    async def lookup(query: str) -> str:
        """Look something up."""
        return query.upper()

    llm.push(reply.tool_call("lookup", {"query": "a"}), reply.tool_call("lookup", {"query": "b"}), "Done.")
    await (
        sdk.anthropic(llm)
        .beta.messages.tool_runner(
            model="claude",
            max_tokens=99,
            system="Be brief.",
            messages=[{"role": "user", "content": "hi"}],
            tools=[anthropic.beta_async_tool(lookup)],
            stream=stream,
        )
        .until_done()
    )
    last = llm.calls[-1]
    assert len(last.http.json()["messages"]) == 1
    assert [result.text for result in last.request.tool_results] == ["A", "B"]
    assert (last.request.user_texts, last.request.system) == (["hi"], "Be brief.")
    assert [tool.name for tool in last.request.tools] == ["lookup"]


ASK_CHAT = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


async def test_chat_calls_a_custom_tool_as_one(llm):
    llm.push(reply.tool_call("sql", raw="select 1"))
    completions = DRIVERS["openai-chat"](llm).client.chat.completions
    answer = await completions.create(**ASK_CHAT, tools=[{"type": "custom", "custom": {"name": "sql"}}])
    assert answer.choices[0].message.tool_calls[0].custom.input == "select 1"


async def test_chat_answers_the_older_functions_in_their_own_form(harness, llm):
    call = reply.tool_call("f", {"x": 1}, chunks=3)
    llm.push(call, call, call + call)
    completions = DRIVERS["openai-chat"](llm).client.chat.completions
    ask = ASK_CHAT | {"functions": [{"name": "f"}], "function_call": {"name": "f"}}
    whole = await completions.create(**ask)
    async with completions.stream(**ask) as stream:
        streamed = await stream.get_final_completion()
    for (choice,) in (whole.choices, streamed.choices):
        called = choice.message.function_call
        assert (choice.finish_reason, called.name, called.arguments) == ("function_call", "f", '{"x":1}')
    assert (llm.requests[0].tools[0].name, llm.requests[0].tool_choice.name) == ("f", "f")
    with harness.expect(ScriptError), pytest.raises(ScriptError, match="two calls"):
        await completions.create(**ask)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: reply.tool_call("f", id=5), "id must be a str"),
        (lambda: reply.json("\ud83c"), "cannot be written as JSON"),
        (lambda: reply.http(200, headers={"x-note": "two\nlines"}), "cannot carry the header 'x-note'"),
        (lambda: errors.ServerError(headers={"X-Note": "\N{SNOWMAN}"}), "cannot carry the header 'x-note'"),
    ],
)
def test_what_no_wire_can_carry_is_refused_as_it_is_scripted(build, words):
    with pytest.raises((TypeError, ValueError), match=words):
        build()


async def test_an_empty_list_of_functions_does_not_bring_the_older_form(llm):
    llm.push(reply.tool_call("f"))
    answer = await DRIVERS["openai-chat"](llm).ask(tools=True, functions=[])
    assert [call.name for call in answer.calls] == ["f"]


@pytest.mark.parametrize(
    ("wire", "part", "media"),
    [
        (
            "openai-chat",
            {"type": "input_audio", "input_audio": {"format": "wav", "data": "eA=="}},
            ("audio/wav", b"x"),
        ),
        ("openai-chat", {"type": "file", "file": {"file_data": "data:text/csv,a%2Cb"}}, ("text/csv", b"a,b")),
        (
            "openai-responses",
            {"type": "input_file", "file_url": "a.pdf?v=1"},
            ("application/pdf", "a.pdf?v=1"),
        ),
        ("anthropic", {"type": "document", "source": {"type": "text", "data": "x"}}, ("text/plain", b"x")),
        ("anthropic", {"type": "image", "source": {"type": "file", "file_id": "f"}}, ("image/*", "f")),
    ],
)
async def test_files_and_audio_are_media_parts(llm, wire, part, media):
    llm.push("ok")
    await DRIVERS[wire](llm).ask([{"role": "user", "content": [part]}])
    (read,) = llm.requests[0].messages[0].content
    assert (read.media_type, read.data) == media
