"""One call of an agent's `send`, and what the model says during it."""

import itertools
from collections.abc import Callable
from typing import TypeAlias

import outcome

from .._core.call import Call
from .._core.job import Job
from .._data.reply import ReplyLike
from .._data.request import Request
from .._data.values import brief
from .evidence import describe_error
from .habits import holds

Script: TypeAlias = Callable[[Request], ReplyLike]


def in_order(*replies: ReplyLike) -> Script:
    """Each reply once, and the last for good."""
    endless = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda request: next(endless)


class Turn:
    def __init__(self, job: Job[object], holder: Job[None], script: Script) -> None:
        self.job = job
        self._holder = holder
        self.script = script
        self.calls: list[Call] = []
        """Its requests, less the side requests."""
        self.ran_away = False

    @property
    def ended(self) -> bool:
        return self.job.done or self._holder.done  # a crash in the adapter's nursery ends its block

    @property
    def returned(self) -> bool:
        return isinstance(self.job._result, outcome.Value)

    @property
    def value(self) -> object:
        return self.job._result.value if isinstance(self.job._result, outcome.Value) else None

    @property
    def error(self) -> BaseException | None:
        return self.job.error or self._holder.error

    def says(self, text: str) -> bool:
        return isinstance(self.value, str) and holds(self.value, text)

    def __str__(self) -> str:
        if self.returned:
            return f"send returned {brief(self.value)}"
        if self.error is not None:
            return f"send raised {describe_error(self.error)}"
        return "send was cancelled" if self.ended else "send was still running"
