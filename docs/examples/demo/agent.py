"""A small tool-using agent on the real `openai.AsyncOpenAI`. It knows nothing of the harness."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

import openai
import trio

SEARCH: Any = {
    "type": "function",
    "function": {
        "name": "search",
        "parameters": {"type": "object", "properties": {"query": {"type": "string"}}},
    },
}
MOST_STEPS = 8


class Agent:
    def __init__(self, client: openai.AsyncOpenAI, search: Callable[..., Awaitable[str]]) -> None:
        self._client = client
        self._search = search
        self.history: list[Any] = []

    async def send(self, prompt: str) -> str:
        self.history.append({"role": "user", "content": prompt})
        for _ in range(MOST_STEPS):
            text, calls = await self._ask()
            if not calls:
                self.history.append({"role": "assistant", "content": text})
                return text
            results = [await self._run(call) for call in calls]
            # Stored together, so that an interrupt cannot leave a call without its result.
            self.history += [{"role": "assistant", "content": text, "tool_calls": calls}, *results]
        raise RuntimeError(f"no answer after {MOST_STEPS} steps")

    async def _ask(self) -> tuple[str, list[Any]]:
        """The SDK retries a refused request, but not a stream that breaks. That gets one more try here."""
        try:
            return await self._stream()
        except (openai.APIConnectionError, EOFError):
            await trio.sleep(1)
            return await self._stream()

    async def _stream(self) -> tuple[str, list[Any]]:
        text, finish = "", None
        calls: dict[int, Any] = {}
        try:
            async with await self._client.chat.completions.create(
                model="gpt-5", messages=self.history, tools=[SEARCH], stream=True
            ) as stream:
                async for chunk in stream:
                    for choice in chunk.choices:
                        finish = choice.finish_reason or finish
                        text += choice.delta.content or ""
                        for part in choice.delta.tool_calls or ():
                            assert part.function is not None
                            function = {"name": part.function.name, "arguments": ""}
                            calls.setdefault(
                                part.index, {"id": part.id, "type": "function", "function": function}
                            )
                            calls[part.index]["function"]["arguments"] += part.function.arguments or ""
        except trio.Cancelled:
            if text:  # the user has seen it, so the model should too
                self.history.append({"role": "assistant", "content": f"{text}[interrupted]"})
            raise
        if finish is None:
            raise EOFError("the stream ended before the answer did")
        return text, list(calls.values())

    async def _run(self, call: Any) -> dict[str, str]:
        result = await self._search(**json.loads(call["function"]["arguments"]))
        return {"role": "tool", "tool_call_id": call["id"], "content": result}
