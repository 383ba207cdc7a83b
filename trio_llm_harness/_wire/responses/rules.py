"""What OpenAI refuses in a Responses request."""

from collections.abc import Iterator, Sequence

from ..history import Entry
from ..judging import Fault, Rule, own_faults
from ..openai import TOOL_NAME_RULE, WRONG_SHAPE_RULE
from ..prompt import Prompt
from .store import Store

RULES = {
    "tool-call-without-result": Rule("No tool output found for function call {detail}.", "input"),
    "tool-result-without-call": Rule(
        "No tool call found for function call output with call_id {detail}.", "input"
    ),
    "reasoning-without-following-item": Rule(
        "Item '{detail}' of type 'reasoning' was provided without its required following item.", "input"
    ),
    "item-without-reasoning": Rule("Item {detail}.", "input"),
    "unstored-item": Rule(
        "Item with id '{detail}' not found. Items are not persisted when `store` is set to false. "
        "Try again with `store` set to true, or remove this item from your input.",
        "input",
        status=404,
    ),
    "unstored-response": Rule(
        "Previous response with id '{detail}' not found.",
        "previous_response_id",
        "previous_response_not_found",
    ),
    "missing-model": Rule(
        "Missing required parameter: 'model'.", "model", "missing_required_parameter", everywhere=False
    ),
    "empty-messages": Rule(
        "One of 'input', 'previous_response_id', 'prompt' or 'conversation' must be provided.",
        code="missing_required_parameter",
        everywhere=False,
    ),
    "wrong-shape": WRONG_SHAPE_RULE,
    "tool-name-pattern": TOOL_NAME_RULE,
    "strict-schema": Rule(
        "Invalid schema for function {detail}", "tools[{index}].parameters", "invalid_function_parameters"
    ),
    "duplicate-item-id": Rule(
        "Duplicate item found with id {detail}. Remove duplicate items from your input and try again.",
        "input",
        sure=False,
    ),
}

_HELD_BY_SERVER = {"prompt", "previous_response_id", "conversation"}
_HIDES_CALLS = ("item_reference", "compaction")


def find_faults(prompt: Prompt, store: Store) -> Iterator[Fault]:
    previous = prompt.request.options.get("previous_response_id", "")
    if store.responses.get(previous, True) is None:
        yield Fault("unstored-response", "previous_response_id", detail=previous)
    if _HELD_BY_SERVER.isdisjoint(prompt.request.options):
        if not prompt.request.model:
            yield Fault("missing-model", "model")
        if not prompt.history:
            yield Fault("empty-messages", "input")
    yield from own_faults("input", prompt.history)
    yield from own_faults("tools", prompt.tools)
    yield from _unpaired(prompt)
    yield from _misplaced_items(prompt, store)


def _unpaired(prompt: Prompt) -> Iterator[Fault]:
    """A result may come anywhere after its call."""
    asked: set[str] = set()
    waiting: dict[str, tuple[int, Entry]] = {}
    all_seen = True
    for index, entry in enumerate((*prompt.earlier, *prompt.history), -len(prompt.earlier)):
        if entry.results:
            call_id = entry.results[0]
            waiting.pop(call_id, None)
            if entry.role == "function_call_output" and all_seen and call_id not in asked and index >= 0:
                yield Fault("tool-result-without-call", "input", index, entry, call_id)
        elif call_id := entry.facts.call_id:
            asked.add(call_id)
            if entry.role in ("function_call", "custom_tool_call"):
                waiting[call_id] = index, entry
        elif entry.role in _HIDES_CALLS:
            # What it stands for may hold calls, and the results of earlier ones.
            all_seen = False
            waiting.clear()
    for call_id, (index, entry) in waiting.items():
        if index >= 0:
            yield Fault("tool-call-without-result", "input", index, entry, call_id)
        else:
            yield Fault("tool-call-without-result", "the call in the previous response", None, entry, call_id)


def _misplaced_items(prompt: Prompt, store: Store) -> Iterator[Fault]:
    history = prompt.history
    stores = prompt.request.options.get("store") is not False
    held = {entry.facts.id for entry in prompt.earlier}
    seen: set[str] = set()
    for index, entry in enumerate(history):
        if not (id := entry.facts.id):
            continue
        if id in seen:
            yield Fault("duplicate-item-id", "input", index, entry, id)
        seen.add(id)
        if entry.role == "reasoning":
            if not stores and not entry.facts.encrypted:
                yield Fault("unstored-item", "input", index, entry, id)
            if stores and id.startswith("rs_") and not _is_followed(history, index, store):
                yield Fault("reasoning-without-following-item", "input", index, entry, id)
        elif (
            stores
            and (before := store.reasoning_before.get(id))
            and before not in seen
            and before not in held
        ):
            detail = f"'{id}' of type '{entry.role}' was provided without its required 'reasoning' item: "
            detail += repr(before)
            yield Fault("item-without-reasoning", "input", index, entry, detail)


def _is_followed(history: Sequence[Entry], index: int, store: Store) -> bool:
    """A hosted call may come back as a function call that has its id as `call_id`, as from pydantic-ai."""
    if index + 1 == len(history):
        return False
    following = history[index + 1].facts
    return bool(following.id) or following.call_id in store.items
