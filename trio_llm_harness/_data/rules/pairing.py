"""The pairing of tool calls and results, in a history of any layout."""

from collections.abc import Iterator, Sequence

from ...errors import InvalidRequestError
from ..parts import ToolCallPart, ToolResultPart
from ..request import Message, describe_message
from .catalog import ADVICE
from .violation import Violation

_WORDS = {
    "tool-call-without-result": "the tool call {!r} has no result",
    "tool-result-without-call": "the tool result {!r} answers no earlier call",
    "duplicate-tool-result": "the tool call {!r} has more than one result",
}


def unpaired(messages: Sequence[Message]) -> Iterator[Violation]:
    """A result may be anywhere after its call, and an id may be used again once it is answered."""
    waiting: dict[str, list[int]] = {}
    hosted: set[str] = set()
    for index, message in enumerate(messages):
        for part in message.content:
            if type(part) is ToolCallPart:
                if part.provider_executed:
                    hosted.add(part.id)
                else:
                    waiting.setdefault(part.id, []).append(index)
            elif type(part) is ToolResultPart:
                if calls := waiting.get(part.id):
                    calls.pop()
                elif not part.provider_executed and part.id not in hosted:
                    rule = "tool-result-without-call" if calls is None else "duplicate-tool-result"
                    yield _violation(rule, part.id, index, message)
    for id, calls in waiting.items():
        for index in calls:
            yield _violation("tool-call-without-result", id, index, messages[index])


def _violation(rule: str, id: str, index: int, message: Message) -> Violation:
    error = InvalidRequestError(_WORDS[rule].format(id), status=400, parameter=f"messages[{index}]")
    return Violation(rule, error, f"messages[{index}] is {describe_message(message)}\n{ADVICE[rule]}")
