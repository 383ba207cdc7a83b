"""One request by each route. `await route(history, draft)` fills in a `Draft`, or raises an `LLMError`.

A history holds `("user", text)`, `("assistant", text, calls)` and `("results", [(call, text), ...])`.
"""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field

import anthropic
import httpx
import httpx2
import openai
from google.genai import errors as genai_errors

from trio_llm_harness import Message, Request, ToolCallPart, ToolResultPart, errors, events, sdk

SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}


@dataclass
class ToolUse:
    id: str
    name: str
    input: str = ""
    signature: bytes | None = None


@dataclass
class Draft:
    text: str = ""
    calls: dict = field(default_factory=dict)
    finish: str | None = None

    def add_text(self, text):
        self.text += text or ""

    def add_input(self, key, text):
        self.calls[key].input += text or ""


@contextmanager
def classified():
    try:
        yield
    except (openai.APIStatusError, anthropic.APIStatusError, genai_errors.APIError) as error:
        status = getattr(error, "status_code", None) or error.code
        wait = getattr(error.response, "headers", {}).get("retry-after")
        if any(words in str(error) for words in ("context", "too long", "maximum number of tokens")):
            raise errors.ContextOverflowError() from error
        kind = errors.InvalidRequestError if status in (400, 404, 422) else errors.ServerError
        if status in (401, 403):
            kind = errors.AuthenticationError
        raise kind(retry_after=wait and float(wait)) from error
    except (
        openai.APIError,
        anthropic.APIError,
        httpx.TransportError,
        httpx2.TransportError,
        json.JSONDecodeError,
    ) as error:
        raise errors.TransportError() from error


def client_request(history, tools, model):
    messages = []
    for role, content, *rest in history:
        if role == "results":
            messages += [Message("tool", ToolResultPart(call.id, call.name, text)) for call, text in content]
        else:
            calls = [ToolCallPart(call.id, call.name, call.input) for calls in rest for call in calls]
            messages.append(Message(role, [content, *calls]))
    return Request(messages, model, tools=tools)


def fold(event, draft):
    match event:
        case events.TextDelta():
            draft.add_text(event.text)
        case events.ToolInputStart():
            draft.calls[event.id] = ToolUse(event.id, event.name)
        case events.ToolInputDelta():
            draft.add_input(event.id, event.text)
        case events.Finish():
            draft.finish = event.reason.normalized


def client(llm, *, stream=True, tools=("lookup",), model="main"):
    async def ask(history, draft):
        if not stream:
            for event in (await llm.client.generate(client_request(history, tools, model))).events:
                fold(event, draft)
            return
        async with llm.client.stream(client_request(history, tools, model)) as received:
            async for event in received:
                fold(event, draft)

    return ask


def chat_request(history):
    messages = []
    for role, content, *rest in history:
        if role == "results":
            messages += [{"role": "tool", "tool_call_id": c.id, "content": text} for c, text in content]
            continue
        messages.append({"role": role, "content": content})
        if any(rest):
            messages[-1]["tool_calls"] = [
                {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.input}}
                for c in rest[0]
            ]
    tool = {"type": "function", "function": {"name": "lookup", "parameters": SCHEMA}}
    return {"model": "gpt-5", "messages": messages, "tools": [tool]}


def fold_chat(choice, delta, draft):
    draft.add_text(delta.content)
    for place, part in enumerate(delta.tool_calls or ()):
        index = getattr(part, "index", place)
        draft.calls.setdefault(index, ToolUse(part.id, part.function.name))
        draft.add_input(index, part.function.arguments)
    draft.finish = choice.finish_reason or draft.finish


def chat(llm, *, stream=True, vendor=None, max_retries=0):
    create = (vendor or sdk.openai(llm, max_retries=max_retries)).chat.completions.create

    async def ask(history, draft):
        with classified():
            if not stream:
                [choice] = (await create(**chat_request(history))).choices
                fold_chat(choice, choice.message, draft)
                return
            async with await create(**chat_request(history), stream=True) as chunks:
                async for chunk in chunks:
                    for choice in chunk.choices:
                        fold_chat(choice, choice.delta, draft)

    return ask


def responses(llm):
    create = sdk.openai(llm, max_retries=0).responses.create

    def items(role, content, calls=()):
        if role == "results":
            return [{"type": "function_call_output", "call_id": c.id, "output": text} for c, text in content]
        made = [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.input} for c in calls
        ]
        return [{"role": role, "content": content}, *made]

    async def ask(history, draft):
        given = [item for entry in history for item in items(*entry)]
        tools = [{"type": "function", "name": "lookup", "parameters": SCHEMA}]
        with classified():
            async with await create(model="gpt-5", input=given, tools=tools, stream=True) as stream:
                async for event in stream:
                    match event.type.removeprefix("response."):
                        case "output_text.delta":
                            draft.add_text(event.delta)
                        case "output_item.added" if event.item.type == "function_call":
                            draft.calls[event.item.id] = ToolUse(event.item.call_id, event.item.name)
                        case "function_call_arguments.delta":
                            draft.add_input(event.item_id, event.delta)
                        case "completed":
                            draft.finish = "stop"
                        case "incomplete":
                            draft.finish = "length"

    return ask


def messages(llm):
    """Anthropic's stream helper."""
    vendor = sdk.anthropic(llm, max_retries=0)

    def message(role, content, calls=()):
        if role == "results":
            blocks = [{"type": "tool_result", "tool_use_id": c.id, "content": text} for c, text in content]
            return {"role": "user", "content": blocks}
        blocks = [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.input)} for c in calls
        ]
        return {"role": role, "content": [{"type": "text", "text": content}] * bool(content) + blocks}

    async def ask(history, draft):
        given, tools = [message(*entry) for entry in history], [{"name": "lookup", "input_schema": SCHEMA}]
        with classified():
            async with vendor.messages.stream(
                model="claude", max_tokens=99, messages=given, tools=tools
            ) as s:
                final = await s.get_final_message()
        for block in final.content:
            if block.type == "text":
                draft.add_text(block.text)
            else:
                draft.calls[block.id] = ToolUse(block.id, block.name, json.dumps(block.input))
        draft.finish = {"max_tokens": "length"}.get(final.stop_reason, final.stop_reason)

    return ask


def gemini(llm):
    models = sdk.gemini(llm).aio.models
    config = {"tools": [{"function_declarations": [{"name": "lookup", "parameters_json_schema": SCHEMA}]}]}

    def content(role, said, calls=()):
        if role == "results":
            parts = [
                {"function_response": {"name": c.name, "response": {"output": text}}} for c, text in said
            ]
            return {"role": "user", "parts": parts}
        parts = [
            {"function_call": {"name": c.name, "args": json.loads(c.input)}, "thought_signature": c.signature}
            for c in calls
        ]
        return {"role": "user" if role == "user" else "model", "parts": [{"text": said}, *parts]}

    async def ask(history, draft):
        contents = [content(*entry) for entry in history]
        with classified():
            chunks = await models.generate_content_stream(
                model="gemini-3-pro", contents=contents, config=config
            )
            async for chunk in chunks:
                [candidate] = chunk.candidates
                for part in candidate.content.parts or ():
                    draft.add_text(part.text)
                    if call := part.function_call:
                        draft.calls[call.id] = ToolUse(
                            "", call.name, json.dumps(call.args), part.thought_signature
                        )
                draft.finish = {"MAX_TOKENS": "length"}.get(candidate.finish_reason, candidate.finish_reason)

    return ask
