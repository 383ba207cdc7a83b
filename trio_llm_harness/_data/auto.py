"""The model behind `reply.auto`: it tries every tool, then answers."""

from typing import Any

import msgspec

from .examples import NoExample, example
from .reply import Reply
from .request import Request, Tool
from .sources import CallBlock, TextBlock, Turn


def answer(request: Request, text: str) -> Reply:
    if tools := _tools_to_call(request):
        return Reply(Turn(tuple(CallBlock((_input(tool),), None, tool.name, None) for tool in tools)))
    if request.output_schema is not None:
        text = _example_json("the output schema", request.output_schema)
    return Reply(Turn((TextBlock((text,)),)))


def _tools_to_call(request: Request) -> list[Tool]:
    choice = request.tool_choice
    offered = [tool for tool in request.tools if not tool.provider_executed]
    if choice is not None and choice.allowed:
        offered = [tool for tool in offered if tool.name in choice.allowed]
    if choice == "none":
        return []
    if choice is not None and choice.name is not None:
        return [tool for tool in offered if tool.name == choice.name]
    called = {call.name for call in request.tool_calls}
    left = [tool for tool in offered if tool.name not in called]
    if choice == "required":
        # A framework that forces a call takes its answer through its last tool, and stops there.
        return left[:1] or offered[-1:]
    serial = request.options.get("parallel_tool_calls") is False
    return left[:1] if serial or (choice is not None and choice.disable_parallel_tool_use) else left


def _input(tool: Tool) -> str:
    if tool.freeform:
        return "example"
    return _example_json(f"the tool {tool.name!r}", {"type": "object"} | tool.input_schema)


def _example_json(what: str, schema: dict[str, Any]) -> str:
    try:
        return msgspec.json.encode(example(schema)).decode()
    except NoExample as error:
        raise ValueError(
            f"reply.auto() cannot make a value for {what}: {error}. "
            "Add 'examples' to that part of the schema, or script this reply."
        ) from None
