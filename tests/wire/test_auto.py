"""`reply.auto`, checked against pydantic's own validation."""

import datetime
import enum
import json
import uuid
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import Field

from trio_llm_harness import Message, Request, ScriptError, Tool, ToolChoice, ToolResultPart, reply, sdk

from .drivers import DRIVERS, WEATHER


class Colour(enum.Enum):
    RED = "red"


class Node(pydantic.BaseModel):
    parent: "Node | None"
    children: "list[Node]"
    colour: Colour


TYPES = [
    Node,
    Literal["a", "b"],
    datetime.date,
    datetime.datetime,
    datetime.timedelta,
    uuid.UUID,
    pydantic.HttpUrl,
    tuple[int, bool, None],
    Annotated[set[str], Field(min_length=3)],
    Annotated[set[int], Field(min_length=3)],
    Annotated[set[datetime.date], Field(min_length=3)],
    Annotated[set[pydantic.HttpUrl], Field(min_length=3)],
    Annotated[list[int], Field(max_length=0)],
    Annotated[dict[str, float], Field(min_length=2)],
    Annotated[int, Field(gt=10, multiple_of=7)],
    Annotated[int, Field(lt=-3)],
    Annotated[float, Field(gt=0, lt=1)],
    Annotated[str, Field(min_length=20)],
    Annotated[str, Field(max_length=2)],
    Annotated[str, Field(pattern="^[A-Z]{3}$")],
    Annotated[str, Field(pattern=r"^INV-\d+$", examples=["INV-1"])],
]


@pytest.mark.parametrize("kind", TYPES, ids=range(len(TYPES)))
async def test_the_answer_fits_the_output_schema(llm, kind):
    llm.always(reply.auto())
    adapter = pydantic.TypeAdapter(kind)
    response = await llm.client.generate(Request("hi", output_schema=adapter.json_schema()))
    adapter.validate_json(response.text)  # It raises for a value that does not fit.
    assert response.finish_reason == "stop"


async def test_it_calls_each_tool_once_and_then_answers(llm, wire):
    llm.always(reply.auto())
    driver = DRIVERS[wire](llm)
    history = [driver.user("hi")]
    answer = await driver.ask(history, tools=True)
    assert [call[1:] for call in answer.calls] == [("weather", {"city": "example"})]
    history += answer.echo + driver.results(answer.calls, "sunny")
    assert (await driver.ask(history, tools=True)).text == "Done."
    assert json.loads((await driver.ask(history, tools=True, schema=WEATHER)).text) == {"city": "example"}


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (None, ["ab", "", ""]),
        ("none", ["", "", ""]),
        ("required", ["a", "b", "b"]),
        (ToolChoice("tool", "b"), ["b", "b", "b"]),
        (ToolChoice("auto", disable_parallel_tool_use=True), ["a", "b", ""]),
    ],
)
async def test_it_obeys_the_tool_choice(llm, choice, expected):
    llm.always(reply.auto())
    history, tools = ["hi"], ["a", "b", Tool("web_search", provider_executed=True)]
    for names in expected:
        response = await llm.client.generate(Request(history, tools=tools, tool_choice=choice))
        assert "".join(call.name for call in response.tool_calls) == names
        results = [ToolResultPart(call.id, call.name, "ok") for call in response.tool_calls]
        history += [response.message, Message("tool", results)]


async def test_a_schema_that_it_cannot_fill_is_reported(harness, llm):
    llm.always(reply.auto())
    schema = {"properties": {"id": {"pattern": r"^INV-\d+$"}}, "required": ["id"]}
    with harness.expect(ScriptError), pytest.raises(ScriptError, match=r"the tool 'f'.*Add 'examples'"):
        await llm.client.generate(Request("hi", tools=[Tool("f", input_schema=schema)]))


async def test_it_calls_only_the_allowed_tools(llm):
    llm.always(reply.auto())
    tools = [{"type": "function", "function": {"name": name}} for name in "fgh"]
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools[1:]}}
    answer = await sdk.openai(llm).chat.completions.create(
        model="m", messages=[{"role": "user", "content": "hi"}], tools=tools, tool_choice=choice
    )
    assert [call.function.name for call in answer.choices[0].message.tool_calls] == ["g", "h"]

    config = {
        "tools": [{"function_declarations": [{"name": name} for name in "fgh"]}],
        "tool_config": {"function_calling_config": {"mode": "ANY", "allowed_function_names": ["g", "h"]}},
    }
    answer = await sdk.gemini(llm).aio.models.generate_content(model="m", contents="hi", config=config)
    assert [call.name for call in answer.function_calls] == ["g"]
