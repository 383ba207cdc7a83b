"""Input that the model has not been shown yet."""

import enum
from collections import deque
from dataclasses import dataclass, field


class Command(enum.Enum):
    COMPACT = enum.auto()


@dataclass
class Inbox:
    steering: list[str] = field(default_factory=list)
    """For the next request, even in the middle of a turn."""
    queued: deque[str | Command] = field(default_factory=deque)
    """For after the turn, one at a time."""

    def __bool__(self) -> bool:
        return bool(self.steering or self.queued)

    def take_steering(self) -> list[str]:
        taken, self.steering = self.steering, []
        return taken
