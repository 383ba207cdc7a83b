"""What Anthropic refuses in a Messages request. A turn is a run of messages with one role."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby

from ..history import Entry
from ..judging import Fault, Rule, own_faults, unpaired, uses_tools
from ..prompt import Prompt

_AT = "messages.{index}: "
_AT_BLOCK = "messages.{index}.content.{detail}"
_UNIQUE = _AT + "`tool_use` ids must be unique"
_WITHOUT_RESULT = (
    _AT + "`tool_use` ids were found without `tool_result` blocks immediately after: {detail}. "
    "Each `tool_use` block must have a corresponding `tool_result` block in the next message."
)

RULES = {
    "tool-call-without-result": Rule(_WITHOUT_RESULT),
    "tool-result-without-call": Rule(
        _AT + "unexpected `tool_use_id` found in `tool_result` blocks: {detail}. "
        "Each `tool_result` block must have a corresponding `tool_use` block in the previous message."
    ),
    "tool-result-not-first": Rule(_WITHOUT_RESULT, sure=False),
    "duplicate-tool-result": Rule(
        _AT + "each tool_use must have a single result. Found multiple `tool_result` blocks with id: {detail}"
    ),
    "duplicate-tool-call-id": Rule(_UNIQUE),
    "reused-tool-call-id": Rule(_UNIQUE, sure=False),
    "tool-input-not-object": Rule(_AT_BLOCK + ".tool_use.input: Input should be a valid dictionary"),
    "server-call-without-result": Rule(
        _AT + "tool use with id `{detail}` was found without a corresponding tool result block"
    ),
    "server-result-without-call": Rule(
        _AT + "unexpected `tool_use_id` found in tool result blocks: {detail}. "
        "Each result block must have a corresponding `server_tool_use` block before it."
    ),
    "empty-text-block": Rule("messages: text content blocks must be non-empty"),
    "blank-text-block": Rule("messages: text content blocks must contain non-whitespace text", sure=False),
    "empty-message": Rule(
        _AT + "all messages must have non-empty content except for the optional final assistant message"
    ),
    "trailing-whitespace": Rule("messages: final assistant content cannot end with trailing whitespace"),
    "prefill-unsupported": Rule(
        "This model does not support assistant message prefill. "
        "The conversation must end with a user message.",
        sure=False,
    ),
    "thinking-without-signature": Rule(_AT_BLOCK + ": Invalid `signature` in `thinking` block"),
    "thinking-altered": Rule(
        _AT + "`thinking` or `redacted_thinking` blocks cannot be modified. "
        "Invalid `signature` in `thinking` block"
    ),
    "thinking-last-block": Rule(_AT + "The final block in an assistant message cannot be `thinking`."),
    "thinking-dropped": Rule(
        "messages.{index}.content.0.type: Expected `thinking` or `redacted_thinking`, but found `{detail}`. "
        "When `thinking` is enabled, a final `assistant` message must start with a thinking block.",
        sure=False,
    ),
    "thinking-forced-tool": Rule("Thinking may not be enabled when tool_choice forces tool use."),
    "empty-messages": Rule("messages: at least one message is required", everywhere=False),
    "missing-model": Rule("model: Field required", everywhere=False),
    "missing-max-tokens": Rule("max_tokens: Field required", everywhere=False),
    "wrong-shape": Rule("{field}.{index}: {detail}", everywhere=False),
    "tool-name-pattern": Rule(
        "tools.{index}.custom.name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'"
    ),
}


def find_faults(prompt: Prompt, issued: Mapping[str, set[str]]) -> Iterator[Fault]:
    """`issued` has the texts that went out under each signature."""
    history, request = prompt.history, prompt.request
    if "thread" not in request.options:  # What a thread leaves out, the server may hold.
        yield from _missing_fields(prompt)
    yield from own_faults("tools", prompt.tools)
    yield from own_faults("messages", history)
    yield from _malformed_messages(history, issued)
    if history and (last := history[-1]).role == "assistant":
        if last.facts.ends_in_space:
            yield Fault("trailing-whitespace", "messages", len(history) - 1, last)
        if _refuses_prefill(request.model) and not last.facts.hosted:
            yield Fault("prefill-unsupported", "messages", len(history) - 1, last)
    if uses_tools(history):
        spoken = [index for index, entry in enumerate(history) if entry.role != "system"]
        turns = [list(turn) for _, turn in groupby(spoken, lambda index: history[index].role)]
        yield from _disordered_tools(history, turns)
        yield from unpaired(history, turns)
    thinking = request.options.get("thinking")
    if isinstance(thinking, dict) and thinking.get("type") == "enabled":
        if request.tool_choice in ("required", "tool"):
            yield Fault("thinking-forced-tool", "tool_choice")
        yield from _dropped_thinking(history)


def _missing_fields(prompt: Prompt) -> Iterator[Fault]:
    if not prompt.history:
        yield Fault("empty-messages", "messages")
    if not prompt.request.model:
        yield Fault("missing-model", "model")
    if "max_tokens" not in prompt.request.options:
        yield Fault("missing-max-tokens", "max_tokens")


def _malformed_messages(history: Sequence[Entry], issued: Mapping[str, set[str]]) -> Iterator[Fault]:
    called: set[str] = set()
    waiting: dict[str, int] = {}
    overdue: dict[str, int] = {}
    last = len(history) - 1
    for index, entry in enumerate(history):
        facts, role = entry.facts, entry.role
        if not facts.kinds:
            if role == "user" or (role == "assistant" and index < last):
                yield Fault("empty-message", "messages", index, entry)
            continue
        if facts.thoughts:
            for thought in facts.thoughts:
                if (texts := issued.get(thought.encrypted)) is not None and thought.text not in texts:
                    yield Fault("thinking-altered", "messages", index, entry)
            if facts.kinds[-1] == "thinking" and (index == last or history[index + 1].role != role):
                yield Fault("thinking-last-block", "messages", index, entry)
        for kind, id in facts.hosted:
            if kind.endswith("_use"):
                called.add(id)
                if kind == "server_tool_use":
                    waiting[id] = index
            elif id not in called:
                yield Fault("server-result-without-call", "messages", index, entry, id)
            else:
                waiting.pop(id, None)
                overdue.pop(id, None)
        if waiting and role == "user" and set(facts.kinds) != {"tool_result"}:
            overdue |= waiting
            waiting.clear()
    for id, index in overdue.items():
        yield Fault("server-call-without-result", "messages", index, history[index], id)


def _disordered_tools(history: Sequence[Entry], turns: list[list[int]]) -> Iterator[Fault]:
    used: dict[str, int] = {}
    for number, turn in enumerate(turns):
        other_first = False
        for index in turn:
            entry = history[index]
            for call in entry.calls:
                if call.id in used:
                    rule = "duplicate-tool-call-id" if used[call.id] == number else "reused-tool-call-id"
                    yield Fault(rule, "messages", index, entry, call.id)
                used[call.id] = number
            count, kinds = len(entry.results), entry.facts.kinds
            if count and (other_first or "tool_result" in kinds[count:]):
                yield Fault("tool-result-not-first", "messages", index, entry, ", ".join(entry.results))
            other_first = other_first or len(kinds) > count


def _dropped_thinking(history: Sequence[Entry]) -> Iterator[Fault]:
    if not history or not history[-1].results:
        return
    start = None
    for index in reversed(range(len(history))):
        if history[index].role == "assistant":
            start = index
        elif history[index].role == "user" and not history[index].results:
            break
    if start is not None and (kinds := history[start].facts.kinds) and "thinking" not in kinds[0]:
        yield Fault("thinking-dropped", "messages", start, history[start], kinds[0])


@lru_cache(maxsize=64)
def _refuses_prefill(model: str) -> bool:
    found = re.search(r"claude-[a-z]+-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)", model)
    return found is not None and (int(found[1]), int(found[2] or 0)) >= (4, 6)
