"""Runs tool calls. Whatever goes wrong with one becomes a result that the model can read."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

import msgspec
import trio

from trio_llm_harness import Result, Tool, ToolCallPart, ToolResultPart

from .history import error_result

MAX_RUNNING = 5

ToolFunction = Callable[..., Awaitable[object]]
Permission = Literal["allow", "refuse", "decline"]
"""`"refuse"` is a rule's no, which the model may work round. `"decline"` is the user's, and ends the turn."""
Permit = Callable[[ToolCallPart], Awaitable[Permission]]


class Declined(Exception):
    """The user said no to a call."""


async def allow_all(call: ToolCallPart) -> Permission:
    return "allow"


class Toolbox:
    """The tools of one request, fixed when it is made."""

    def __init__(self, functions: Mapping[str, ToolFunction], permit: Permit, *, forbidden: bool) -> None:
        self.forbidden = forbidden
        self._functions = dict(functions)
        self._permit = permit
        self._limiter = trio.CapacityLimiter(MAX_RUNNING)

    def advertise(self) -> list[Tool]:
        return [_describe(name, function) for name, function in self._functions.items()]

    async def run(self, call: ToolCallPart) -> ToolResultPart:
        """Raises only `Declined`, or a cancellation."""
        if self.forbidden:
            return error_result(call, "the step limit is reached")
        if call.name not in self._functions:
            return error_result(call, f"unknown tool: {call.name}")
        if not isinstance(call.input, dict):
            return error_result(call, f"malformed input: {call.input}")
        try:
            permission = await self._permit(call)
            if permission == "allow":
                async with self._limiter:
                    value = await self._functions[call.name](**call.input)
                return ToolResultPart(call.id, call.name, Result.of(value))
        except Exception as error:
            return error_result(call, f"{type(error).__name__}: {error}")
        if permission == "decline":
            raise Declined
        return error_result(call, "permission refused")


def _describe(name: str, function: ToolFunction) -> Tool:
    properties = {
        p.name: msgspec.json.schema(Any if p.annotation is p.empty else p.annotation)
        for p in inspect.signature(function, eval_str=True).parameters.values()
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    return Tool(name, inspect.getdoc(function) or "", {"type": "object", "properties": properties})
