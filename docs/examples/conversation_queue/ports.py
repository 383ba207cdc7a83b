"""What the queue needs from the rest of the application."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from .clients import Message

Decision = Literal["continue", "yield"]


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Usage:
    tokens: int


class Retry(Exception):
    """Raised by the loop for a failure that a second attempt may not meet."""


class AgentLoop(Protocol):
    async def __call__(
        self,
        *,
        texts: Sequence[str],
        attachments: Sequence[bytes],
        stored_id: int,
        emit: Callable[[Text | Usage], Awaitable[None]],
        checkpoint: Callable[[], Decision],
    ) -> None:
        """Answer the messages. Between steps, ask `checkpoint`, and return if it says `"yield"`."""


class Store(Protocol):
    async def save(self, message: Message) -> int:
        """Store a message and return its id."""

    async def commit(self) -> None:
        """Make the turn's changes durable."""
