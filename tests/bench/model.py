"""The fake client and stubs, beside other in-process fakes and a bare checkpoint. Scripting is timed too."""

import asyncio

import trio
from agents import ModelSettings
from agents.models.interface import ModelTracing
from agents.testing import ScriptedModel, assistant_message
from langchain_core.language_models import GenericFakeChatModel
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel

from trio_llm_harness import Message, Request, reply

from .timing import compare, in_harness, on_trio, timed

REQUESTS = 2_000


def turns(count):
    return [f"message {number}" for number in range(count)]


async def ours(llm, count, prompt):
    for _ in range(count):
        llm.push("Hello")
        assert (await llm.client.generate(prompt)).text == "Hello"


async def pydantic_ai(model, count, history):
    for _ in range(count):
        assert (await model.request(history, None, ModelRequestParameters())).text == "Hello"


async def openai_agents(count):
    model = ScriptedModel([[assistant_message("Hello")] for _ in range(count)])
    unused = dict.fromkeys(["previous_response_id", "conversation_id", "prompt"])
    for _ in range(count):
        await model.get_response(None, "hi", ModelSettings(), [], None, [], ModelTracing.DISABLED, **unused)


async def langchain(count):
    model = GenericFakeChatModel(messages=iter(["Hello"] * count))
    for _ in range(count):
        await model.ainvoke("hi")


async def hello(messages, info):
    return ModelResponse([TextPart("Hello")])


async def our_stream(llm, count):
    llm.push(reply.text(*["word "] * count))
    async with llm.client.stream("hi") as stream:
        async for _ in stream:
            pass


async def test_model_stream(count):
    model, history = TestModel(custom_output_text="word " * count), [ModelRequest.user_text_prompt("hi")]
    async with model.request_stream(history, None, ModelRequestParameters()) as stream:
        async for _ in stream:
            pass


async def repeat(async_fn, count):
    for _ in range(count):
        await async_fn()


def checkpoints(count):
    return on_trio(lambda: timed(repeat(trio.lowlevel.checkpoint, count)))


async def stub_calls(harness, count):
    stub = harness.stub()
    stub.always("found")
    return await timed(repeat(stub, count))


def measure():
    count, prompt = REQUESTS, [ModelRequest.user_text_prompt("hi")]
    test_model = TestModel(custom_output_text="Hello")
    yield from compare(
        "generate, one message",
        in_harness(lambda h: timed(ours(h.llm, count, "hi"))),
        {
            "pydantic-ai TestModel": (on_trio(lambda: timed(pydantic_ai(test_model, count, prompt))), 0.5),
            "pydantic-ai FunctionModel": (
                on_trio(lambda: timed(pydantic_ai(FunctionModel(hello), count, prompt))),
                0.5,
            ),
            "openai-agents ScriptedModel": (on_trio(lambda: timed(openai_agents(count))), 0.5),
            "LangChain's fake": (lambda: asyncio.run(timed(langchain(count // 10))) * 10, 0.5),
            "a Trio checkpoint": (checkpoints(count), None),
        },
        per=count,
    )
    history = [Message("user", text) for text in turns(200)]
    theirs = [ModelRequest.user_text_prompt(text) for text in turns(200)]
    yield from compare(
        "generate, 200 messages",
        in_harness(lambda h: timed(ours(h.llm, 200, Request(history)))),
        {"pydantic-ai TestModel": (on_trio(lambda: timed(pydantic_ai(test_model, 200, theirs))), 0.5)},
        per=200,
    )
    for size in (1_000, 50_000):
        yield from compare(
            f"streamed event, of {size:,}",
            in_harness(lambda h, size=size: timed(our_stream(h.llm, size))),
            {
                "a Trio checkpoint": (checkpoints(size), 1.5),
                "pydantic-ai TestModel": (on_trio(lambda size=size: timed(test_model_stream(size))), None),
            },
            per=size,
        )
    floor = {"a Trio checkpoint": (checkpoints(count), None)}
    yield from compare("stub call", in_harness(stub_calls, count), floor, per=count)
