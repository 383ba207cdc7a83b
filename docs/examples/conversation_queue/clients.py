"""What clients send, and what they are told."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import trio

Kind = Literal[
    "queued",
    "dequeued",
    "refused",
    "answer",
    "working",
    "text",
    "usage",
    "done",
    "handoff",
    "cancelled",
    "error",
]


@dataclass(frozen=True)
class Notice:
    kind: Kind
    request_id: str
    detail: str = ""


class Client:
    """One connection. Its own task reads `notices`, so a slow one holds up nobody else."""

    def __init__(self, interface: str) -> None:
        self.interface = interface
        self._outbox, self.notices = trio.open_memory_channel[Notice](math.inf)

    def tell(self, notice: Notice) -> None:
        with suppress(trio.BrokenResourceError):  # it closed `notices` when it disconnected
            self._outbox.send_nowait(notice)


@dataclass(frozen=True)
class Message:
    sender: Client
    request_id: str
    text: str
    attachments: tuple[bytes, ...] = ()
    is_action: bool = False
    """Whether it comes from a button or a form, and not from typing."""

    @property
    def is_command(self) -> bool:
        return not self.is_action and self.text.startswith("/")

    @property
    def size(self) -> int:
        return len(self.text.encode()) + sum(map(len, self.attachments))

    def reply(self, kind: Kind, detail: str = "") -> None:
        self.sender.tell(Notice(kind, self.request_id, detail))
