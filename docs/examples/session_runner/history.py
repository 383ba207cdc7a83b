"""What a session remembers. Every change is synchronous, so no interrupt can land inside one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from trio_llm_harness import Message, Result, ToolCallPart, ToolResultPart

Status = Literal["running", "completed", "declined", "interrupted", "failed"]


@dataclass
class Turn:
    """One prompt, worked on until the model stops."""

    status: Status = "running"
    error: Exception | None = None


@dataclass
class Compaction:
    """One attempt to summarise the first `covers` messages."""

    covers: int
    summary: str | None = None
    status: Literal["running", "completed", "failed"] = "running"


@dataclass
class History:
    """No message is ever removed. A compaction changes which of them the model is shown."""

    messages: list[Message] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    compactions: list[Compaction] = field(default_factory=list)
    tokens: int = 0
    """The size of the context, as the provider last reported it."""

    @property
    def latest_summary(self) -> Compaction:
        return next((c for c in reversed(self.compactions) if c.status == "completed"), Compaction(covers=0))

    @property
    def awaits_answer(self) -> bool:
        return bool(self.messages) and self.messages[-1].role != "assistant"

    @property
    def answer(self) -> str:
        """The text that the history ends with, if the model had the last word."""
        return self.messages[-1].text if self.messages and not self.awaits_answer else ""

    def context(self, end: int | None = None) -> list[Message]:
        """What the model is shown: the latest summary, then the messages since."""
        latest = self.latest_summary
        summary = [Message("user", f"Summary: {latest.summary}")] if latest.summary else []
        return summary + self.messages[latest.covers : end]

    @contextmanager
    def record_turn(self) -> Iterator[Turn]:
        self.turns.append(turn := Turn())
        try:
            yield turn
        except Exception as error:
            turn.status, turn.error = "failed", error
            raise
        except BaseException:
            turn.status = "interrupted"
            raise

    def close_unfinished_calls(self) -> None:
        """Answer the calls that a process left open when it died. No provider accepts them as they are."""
        answered: set[str] = set()
        for index, message in reversed(list(enumerate(self.messages))):
            if message.role == "tool":
                answered |= {part.id for part in message.content if isinstance(part, ToolResultPart)}
                continue
            calls = [p for p in message.content if isinstance(p, ToolCallPart) and not p.provider_executed]
            if results := [error_result(call, "interrupted") for call in calls if call.id not in answered]:
                self._insert(index + 1, Message("tool", results))
            answered = set()

    def _insert(self, index: int, message: Message) -> None:
        self.messages.insert(index, message)
        for compaction in self.compactions:
            if compaction.covers >= index:
                compaction.covers += 1


def error_result(call: ToolCallPart, reason: str) -> ToolResultPart:
    return ToolResultPart(call.id, call.name, Result("error", reason), call.provider_executed)
