import codecs

from trio_llm_harness import reply

from ..wire.drivers import http_client
from .support import case, chat_chunks, payloads, post

CALLS = reply.tool_call("weather", {"city": "Oslo"}) + reply.tool_call("weather", {"city": "Rome"})
ARGUMENTS = ['{"city":"Oslo"}', '{"city":"Rome"}']


async def fragments(llm):
    return [call for chunk in await chat_chunks(llm) for call in chunk.choices[0].delta.tool_calls or ()]


@case(AssertionError, "mixed up")
async def test_interleaved_tools(harness, llm, fixed):
    llm.push(CALLS.interleave_tools())
    arguments = []
    for call in await fragments(llm):
        arguments += [""] if call.id else []
        arguments[call.index if fixed else -1] += call.function.arguments
    assert arguments == ARGUMENTS, "mixed up"


@case(AssertionError, "merged")
async def test_a_reused_index(harness, llm, fixed):
    llm.push(CALLS.reuse_tool_index())
    arguments, ids = {}, {}
    for call in await fragments(llm):
        ids[call.index] = call.id or ids[call.index]
        key = ids[call.index] if fixed else call.index
        arguments[key] = arguments.get(key, "") + call.function.arguments
    assert [*arguments.values()] == ARGUMENTS, "merged"


@case(IndexError, "out of range")
async def test_empty_choices(harness, llm, fixed):
    llm.push(reply.text("Hel", "lo").empty_choices())
    chunks = [chunk for chunk in await chat_chunks(llm) if chunk.choices or not fixed]
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Hello"


@case(UnicodeDecodeError, "unexpected end of data")
async def test_split_utf8(harness, llm, fixed):
    llm.push(reply.text("Grüße 🌍").split_bytes())
    decode = codecs.getincrementaldecoder("utf-8")().decode if fixed else bytes.decode
    async with post(http_client(llm)) as response:
        body = "".join([decode(data) async for data in response.aiter_bytes()])
    assert payloads(body)[1]["choices"][0]["delta"]["content"] == "Grüße 🌍"


@case(AssertionError, "usage lost")
async def test_usage_before_the_last_chunk(harness, llm, fixed):
    llm.push(reply.text("Hi", usage={"input_tokens": 7, "output_tokens": 2}).early_usage())
    usage = None
    for chunk in await chat_chunks(llm):
        usage = (chunk.usage or usage) if fixed else chunk.usage
    assert getattr(usage, "total_tokens", 0) == 9, "usage lost"
