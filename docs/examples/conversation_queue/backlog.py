"""The messages that wait, and how they are grouped. It does no I/O."""

from collections import deque

from .clients import Message


class Backlog:
    def __init__(self, budget: int) -> None:
        self._messages: deque[Message] = deque()
        self._bytes_left = budget

    def __len__(self) -> int:
        return len(self._messages)

    def offer(self, message: Message) -> bool:
        """Add the message, unless that would pass the byte budget."""
        if message.size > self._bytes_left:
            return False
        self._bytes_left -= message.size
        self._messages.append(message)
        return True

    def take_batch(self) -> list[Message]:
        """The oldest message, and those after it that can share its run."""
        batch = [self._take()]
        while self._messages and _share_a_run(batch[-1], self._messages[0]):
            batch.append(self._take())
        return batch

    def take_all(self) -> list[Message]:
        return [self._take() for _ in range(len(self))]

    def _take(self) -> Message:
        message = self._messages.popleft()
        self._bytes_left += message.size
        return message


def _share_a_run(first: Message, second: Message) -> bool:
    plain = not any(message.is_command or message.is_action for message in (first, second))
    return plain and first.sender.interface == second.sender.interface
