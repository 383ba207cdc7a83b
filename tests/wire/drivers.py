"""One way to talk to the fake model through each real SDK, so that one test can run on all four formats.

driver = DRIVERS["anthropic"](llm)
history = [driver.user("hi")]
answer = await driver.ask(history, mode="stream", tools=True)
history += answer.echo + driver.results(answer.calls, "sunny")
"""

import json
from base64 import b64encode
from dataclasses import dataclass, field
from typing import NamedTuple

import anthropic
import httpx2
import openai
from google.genai import errors as genai_errors
from google.genai import types

from trio_llm_harness import sdk

MODES = ("whole", "stream", "helper")
"""Not streamed; the SDK's raw stream; the SDK's accumulating helper (for Gemini, its chat object)."""

WEATHER = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
PNG = b"\x89PNG\xfb\xff\xfe"


class ToolUse(NamedTuple):
    id: str
    name: str
    input: object


@dataclass
class Answer:
    """What the SDK made of a reply. It is filled as a stream is read, so it holds a cut one too."""

    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    finish: str | None = None
    """The provider's own word."""
    usage: tuple | None = None
    """Input (with the cache), output (with reasoning), cache reads and reasoning."""
    echo: list = field(default_factory=list)
    """The turn as a correct agent adds it to its history."""
    native: object = None


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


class Driver:
    """By default the client validates strictly and does not retry."""

    def __init__(self, llm, *, retries=0, timeout=None):
        self.client = self.connect(llm, retries, timeout)
        self.answer = Answer()

    def connect(self, llm, retries, timeout):
        options = {} if timeout is None else {"timeout": timeout}
        return self.vendor(llm, max_retries=retries, _strict_response_validation=True, **options)

    async def ask(self, history="hi", *, mode="whole", system=None, tools=False, schema=None, **options):
        """`tools` offers `weather`. Other options go to the SDK as they are."""
        self.answer = Answer()
        history = [self.user(history)] if isinstance(history, str) else history
        await getattr(self, mode)(self.request(history, system, tools, schema) | options)
        return self.answer

    def user(self, text):
        return {"role": "user", "content": text}

    def status(self, error):
        return error.status_code


class OpenAIDriver(Driver):
    vendor = staticmethod(sdk.openai)
    api_error = openai.APIError
    connection_error = openai.APIConnectionError
    timeout_error = openai.APITimeoutError
    image_url = "data:image/png;base64," + b64encode(PNG).decode()


class ChatDriver(OpenAIDriver):
    name = "openai-chat"
    limit = "max_completion_tokens"

    def request(self, history, system, tools, schema):
        request = {
            "model": "gpt-5",
            "messages": [{"role": "system", "content": system}] * bool(system) + history,
        }
        if tools:
            function = {"name": "weather", "description": "Look it up.", "parameters": WEATHER}
            request["tools"] = [{"type": "function", "function": function}]
        if schema:
            request["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "x", "schema": schema},
            }
        return request

    def image(self, text):
        image = {"type": "image_url", "image_url": {"url": self.image_url}}
        return self.user([{"type": "text", "text": text}, image])

    def results(self, calls, text):
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call in calls]

    async def whole(self, request):
        self.take(await self.client.chat.completions.create(**request))

    async def stream(self, request):
        answer, calls = self.answer, {}
        request = {"stream_options": {"include_usage": True}} | request
        async with await self.client.chat.completions.create(**request, stream=True) as chunks:
            async for chunk in chunks:
                self.take_usage(chunk.usage)
                for choice in chunk.choices:
                    answer.text += choice.delta.content or choice.delta.refusal or ""
                    answer.reasoning += getattr(choice.delta, "reasoning_content", "")
                    answer.finish = choice.finish_reason
                    for call in choice.delta.tool_calls or ():
                        calls.setdefault(call.index, [call.id, call.function.name, ""])
                        calls[call.index][2] += call.function.arguments
        self.take_calls(calls.values())

    async def helper(self, request):
        async with self.client.chat.completions.stream(
            **request, stream_options={"include_usage": True}
        ) as stream:
            async for event in stream:
                self.answer.text += event.delta if event.type == "content.delta" else ""
            self.take(stream.current_completion_snapshot)

    def take(self, completion):
        answer, (choice,) = self.answer, completion.choices
        answer.native, answer.finish = completion, choice.finish_reason
        answer.text = choice.message.content or choice.message.refusal or ""
        answer.reasoning = getattr(choice.message, "reasoning_content", "")
        self.take_usage(completion.usage)
        self.take_calls(
            (c.id, c.function.name, c.function.arguments) for c in choice.message.tool_calls or ()
        )

    def take_calls(self, calls):
        answer = self.answer
        message = {"role": "assistant", "content": answer.text, "reasoning_content": answer.reasoning}
        for id, name, arguments in calls:
            answer.calls.append(ToolUse(id, name, parsed(arguments)))
            call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            message.setdefault("tool_calls", []).append(call)
        answer.echo = [message]

    def take_usage(self, usage):
        if usage is not None:
            cached = getattr(usage.prompt_tokens_details, "cached_tokens", 0)
            reasoning = getattr(usage.completion_tokens_details, "reasoning_tokens", 0)
            self.answer.usage = (usage.prompt_tokens, usage.completion_tokens, cached, reasoning)


class ResponsesDriver(OpenAIDriver):
    name = "openai-responses"
    limit = "max_output_tokens"

    def request(self, history, system, tools, schema):
        request = {"model": "gpt-5", "input": history, "instructions": system}
        if tools:
            function = {"name": "weather", "description": "Look it up.", "parameters": WEATHER}
            request["tools"] = [{"type": "function", **function}]
        if schema:
            request["text"] = {"format": {"type": "json_schema", "name": "x", "schema": schema}}
        return request

    def image(self, text):
        image = {"type": "input_image", "image_url": self.image_url}
        return self.user([{"type": "input_text", "text": text}, image])

    def results(self, calls, text):
        return [{"type": "function_call_output", "call_id": call.id, "output": text} for call in calls]

    async def whole(self, request):
        self.take(await self.client.responses.create(**request))

    async def stream(self, request):
        async with await self.client.responses.create(**request, stream=True) as events:
            await self.read(events)

    async def helper(self, request):
        async with self.client.responses.stream(**request) as events:
            await self.read(events)

    async def read(self, events):
        answer, number = self.answer, 0
        async for event in events:
            assert event.sequence_number == number
            number += 1
            if event.type in ("response.output_text.delta", "response.refusal.delta"):
                answer.text += event.delta
            elif event.type == "response.reasoning_summary_text.delta":
                answer.reasoning += event.delta
            elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                streamed = answer.text, answer.reasoning
                self.take(event.response)
                assert streamed == (answer.text, answer.reasoning)

    def take(self, response):
        answer, items, usage = self.answer, response.output, response.usage
        answer.native = response
        answer.finish = getattr(response.incomplete_details, "reason", response.status)
        parts = [part for item in items if item.type == "message" for part in item.content]
        answer.text = "".join(part.refusal if part.type == "refusal" else part.text for part in parts)
        answer.reasoning = "".join(s.text for item in items if item.type == "reasoning" for s in item.summary)
        answer.calls = [
            ToolUse(i.call_id, i.name, parsed(i.arguments)) for i in items if i.type == "function_call"
        ]
        answer.echo = [item.model_dump(exclude_none=True, warnings=False) for item in items]
        details = usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens
        answer.usage = (usage.input_tokens, usage.output_tokens, *details)


class AnthropicDriver(Driver):
    name = "anthropic"
    limit = "max_tokens"
    vendor = staticmethod(sdk.anthropic)
    api_error = anthropic.APIError
    connection_error = anthropic.APIConnectionError
    timeout_error = anthropic.APITimeoutError

    def request(self, history, system, tools, schema):
        request = {"model": "claude-test", "max_tokens": 1000, "messages": history}
        if system:
            request["system"] = system
        if tools:
            request["tools"] = [{"name": "weather", "description": "Look it up.", "input_schema": WEATHER}]
        if schema:
            request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return request

    def image(self, text):
        source = {"type": "base64", "media_type": "image/png", "data": b64encode(PNG).decode()}
        return self.user([{"type": "text", "text": text}, {"type": "image", "source": source}])

    def results(self, calls, text):
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call in calls]
        return [self.user(blocks)] if blocks else []

    async def whole(self, request):
        message = self.answer.native = await self.client.messages.create(**request)
        self.take([block.to_dict() for block in message.content], message.stop_reason, message.usage)

    async def stream(self, request):
        blocks, reason, usage = [], None, None
        async with await self.client.messages.create(**request, stream=True) as events:
            async for event in events:
                if event.type == "content_block_start":
                    assert event.index == len(blocks)
                    blocks.append(event.content_block.to_dict())
                elif event.type == "content_block_delta":
                    ((key, text),) = event.delta.model_dump(exclude={"type"}, exclude_none=True).items()
                    blocks[event.index][key] = blocks[event.index].get(key, "") + text
                    self.answer.text += text if key == "text" else ""
                elif event.type == "message_delta":
                    reason, usage = event.delta.stop_reason, event.usage
        for block in blocks:
            if arguments := block.pop("partial_json", ""):
                block["input"] = parsed(arguments)
        self.take(blocks, reason, usage)

    async def helper(self, request):
        async with self.client.messages.stream(**request) as stream:
            async for text in stream.text_stream:
                self.answer.text += text
            message = self.answer.native = await stream.get_final_message()
        blocks = [block.model_dump(exclude_none=True, warnings=False) for block in message.content]
        self.take(blocks, message.stop_reason, message.usage)

    def take(self, blocks, reason, usage):
        answer = self.answer
        answer.finish, answer.echo = reason, [{"role": "assistant", "content": blocks}]
        answer.text = "".join(block.get("text", "") for block in blocks)
        answer.reasoning = "".join(block.get("thinking", "") for block in blocks)
        answer.calls = [ToolUse(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        if usage is not None:
            read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
            reasoning = getattr(usage.output_tokens_details, "thinking_tokens", 0)
            answer.usage = (usage.input_tokens + read + written, usage.output_tokens, read, reasoning)


class GeminiDriver(Driver):
    name = "gemini"
    limit = "max_output_tokens"
    model = "gemini-3-pro"
    api_error = genai_errors.APIError
    connection_error = httpx2.NetworkError
    timeout_error = httpx2.ReadTimeout

    def connect(self, llm, retries, timeout):
        retry = types.HttpRetryOptions(attempts=retries + 1) if retries else None
        return sdk.gemini(llm, retry_options=retry, timeout=timeout and timeout * 1000)

    def status(self, error):
        return error.code

    def request(self, history, system, tools, schema):
        request = {"contents": history, "system_instruction": system}
        if tools:
            function = {"name": "weather", "description": "Look it up.", "parameters": WEATHER}
            request["tools"] = [{"function_declarations": [function]}]
        if schema:
            request |= {
                "response_mime_type": "application/json",
                "response_schema": json.loads(json.dumps(schema)),
            }
        return request

    def user(self, text):
        return types.Content(role="user", parts=[types.Part(text=text)])

    def image(self, text):
        image = types.Part.from_bytes(data=PNG, mime_type="image/png")
        return types.Content(role="user", parts=[types.Part(text=text), image])

    def results(self, calls, text):
        responses = [{"id": call.id, "name": call.name, "response": {"output": text}} for call in calls]
        parts = [types.Part(function_response=response) for response in responses]
        return [types.Content(role="user", parts=parts)] if parts else []

    def arguments(self, request):
        return {"model": self.model, "contents": request.pop("contents"), "config": request}

    async def whole(self, request):
        self.take(await self.client.aio.models.generate_content(**self.arguments(request)))

    async def stream(self, request):
        async for chunk in await self.client.aio.models.generate_content_stream(**self.arguments(request)):
            self.take(chunk)

    async def helper(self, request):
        *history, last = request.pop("contents")
        chat = self.client.aio.chats.create(model=self.model, history=history, config=request)
        async for chunk in await chat.send_message_stream(last.parts):
            self.take(chunk)

    def take(self, chunk):
        answer, (candidate,) = self.answer, chunk.candidates
        answer.native, answer.finish = chunk, candidate.finish_reason and candidate.finish_reason.value
        answer.echo += [candidate.content] if candidate.content.parts else []
        for part in candidate.content.parts or ():
            if part.thought:
                answer.reasoning += part.text
            elif call := part.function_call:
                answer.calls.append(ToolUse(call.id, call.name, call.args))
            else:
                answer.text += part.text or ""
        if usage := chunk.usage_metadata:
            reasoning, cached = usage.thoughts_token_count or 0, usage.cached_content_token_count or 0
            answer.usage = (
                usage.prompt_token_count,
                usage.candidates_token_count + reasoning,
                cached,
                reasoning,
            )


DRIVERS = {kind.name: kind for kind in (ChatDriver, ResponsesDriver, AnthropicDriver, GeminiDriver)}

PATHS = {
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/gemini-3-pro:generateContent",
}


def http_client(llm):
    """A bare client, for requests that no SDK would send."""
    return httpx2.AsyncClient(transport=sdk.transport(llm), base_url="https://model.invalid")
