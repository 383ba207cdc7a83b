"""What OpenAI refuses in a Chat Completions request."""

from collections.abc import Sequence

from ..history import Entry
from ..judging import Fault, Rule, own_faults, unpaired, uses_tools
from ..openai import TOOL_NAME_RULE, WRONG_SHAPE_RULE
from ..prompt import Prompt

_EMPTY = "empty array. Expected an array with minimum length 1, but got an empty array instead."

RULES = {
    "tool-call-without-result": Rule(
        "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
        "'tool_call_id'. The following tool_call_ids did not have response messages: {detail}",
        "messages.[{index}].role",
    ),
    "tool-result-without-call": Rule(
        "Invalid parameter: messages with role 'tool' must be a response to a preceding message "
        "with 'tool_calls'.",
        "messages.[{index}].role",
    ),
    "duplicate-tool-result": Rule(
        "Invalid parameter: Duplicate value for 'tool_call_id' of '{detail}', in messages[{index}].",
        "messages.[{index}].tool_call_id",
    ),
    "null-content": Rule(
        "Invalid value for 'content': expected a string, got null.", "messages.[{index}].content"
    ),
    "empty-messages": Rule(f"Invalid 'messages': {_EMPTY}", "messages", "empty_array"),
    "missing-model": Rule("you must provide a model parameter", everywhere=False),
    "wrong-shape": WRONG_SHAPE_RULE,
    "tool-name-pattern": TOOL_NAME_RULE,
    "empty-tool-calls": Rule(
        f"Invalid 'messages[{{index}}].tool_calls': {_EMPTY}",
        "messages[{index}].tool_calls",
        "empty_array",
        sure=False,
    ),
    "tool-choice-without-tools": Rule(
        "Invalid value for 'tool_choice': 'tool_choice' is only allowed when 'tools' are specified.",
        "tool_choice",
        sure=False,
    ),
}


def find_faults(prompt: Prompt) -> list[Fault]:
    history = prompt.history
    faults = own_faults("messages", history)
    if not history:
        faults.append(Fault("empty-messages", "messages"))
    if not prompt.request.model:
        faults.append(Fault("missing-model", "model"))
    if prompt.tools:
        faults += own_faults("tools", prompt.tools)
    elif prompt.request.tool_choice is not None:
        faults.append(Fault("tool-choice-without-tools", "tool_choice"))
    if uses_tools(history):
        faults += unpaired(history, _turns(history))
    return faults


def _turns(history: Sequence[Entry]) -> list[list[int]]:
    """An unbroken run of tool messages is one turn, and so is each other message."""
    turns: list[list[int]] = []
    previous = ""
    for index, entry in enumerate(history):
        if entry.role == previous == "tool":
            turns[-1].append(index)
        else:
            turns.append([index])
        previous = entry.role
    return turns
