"""What Gemini refuses. Adjacent contents from the model count as one turn."""

import re
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache

from ..history import Entry
from ..judging import Fault, Rule, own_faults, uses_tools
from ..prompt import Prompt
from .signatures import is_placeholder

_COUNT = (
    "Please ensure that the number of function response parts is equal to the number of "
    "function call parts of the function call turn."
)
_AT = "* GenerateContentRequest.{field}[{index}]"

RULES = {
    "function-response-count": Rule(_COUNT),
    "tool-call-without-result": Rule(_COUNT, sure=False),
    "tool-result-without-call": Rule(
        "Please ensure that function response turn comes immediately after a function call turn."
    ),
    "tool-call-first": Rule(
        "Please ensure that function call turn comes immediately after a user turn "
        "or after a function response turn."
    ),
    "missing-thought-signature": Rule(
        "Function call is missing a thought_signature in functionCall parts. This is required for tools "
        "to work correctly. Additional data, function call `default_api:{detail}`, position {index}."
    ),
    "invalid-thought-signature": Rule("Thought signature is not valid.", sure=False),
    "empty-messages": Rule("* GenerateContentRequest.contents: contents is not specified", everywhere=False),
    "empty-parts": Rule(_AT + ".parts: contents.parts must not be empty."),
    "part-without-data": Rule(
        _AT + ".parts[{detail}].data: required oneof field 'data' must have one initialized field", sure=False
    ),
    "invalid-role": Rule("Please use a valid role: user, model."),
    "tool-name-pattern": Rule(
        _AT + ".function_declarations: Invalid function name '{detail}'. Must start with a letter or an "
        "underscore. Must be alphameric (a-z, A-Z, 0-9), underscores (_), dots (.), colons (:), "
        "or dashes (-), with a maximum length of 64."
    ),
}


def find_faults(prompt: Prompt, issued: Container[str]) -> Iterator[Fault]:
    history = prompt.history
    cached = "cachedContent" in prompt.request.options
    if not history and not cached:
        yield Fault("empty-messages", "contents")
    yield from own_faults("tools", prompt.tools)
    yield from own_faults("contents", history)
    if uses_tools(history):
        yield from _unpaired(history, cached=cached)
        if _needs_signatures(prompt.request.model):
            yield from _unsigned(history)
    for index, entry in enumerate(history):
        for signature in entry.facts.signatures:
            if signature not in issued and not is_placeholder(signature):
                yield Fault("invalid-thought-signature", "contents", index, entry)


def _unpaired(history: Sequence[Entry], *, cached: bool) -> Iterator[Fault]:
    """Gemini pairs by count, not by id. With `cached`, the history began before these contents."""
    calls = asked_at = 0
    opening = True
    for index, entry in enumerate(history):
        if entry.role == "model":
            if entry.calls and not calls:
                asked_at = index
                if opening and not cached:
                    yield Fault("tool-call-first", "contents", index, entry)
            calls += len(entry.calls)
            if not entry.results:
                continue
        if entry.results and not calls and not (opening and cached):
            yield Fault("tool-result-without-call", "contents", index, entry)
        elif calls and not entry.results:
            yield Fault("tool-call-without-result", "contents", asked_at, history[asked_at])
        elif calls and calls != len(entry.results):
            yield Fault("function-response-count", "contents", index, entry)
        calls, opening = 0, False
    if calls:
        yield Fault("tool-call-without-result", "contents", asked_at, history[asked_at])


def _unsigned(history: Sequence[Entry]) -> Iterator[Fault]:
    """Since the user last spoke, the first call of each step needs its signature."""
    start = next((index for index in reversed(range(len(history))) if history[index].facts.is_prompt), 0)
    new_step = True
    for index, entry in enumerate(history[start:], start):
        if entry.role != "model":
            new_step = True
        elif entry.calls:
            if new_step and not entry.facts.first_call_signed:
                yield Fault("missing-thought-signature", "contents", index, entry, entry.calls[0].name)
            new_step = False


@lru_cache(maxsize=64)
def _needs_signatures(model: str) -> bool:
    return re.search(r"gemini-[3-9]\b", model) is not None and "image" not in model
