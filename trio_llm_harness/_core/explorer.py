"""What the core asks of whoever is exploring a test."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from trio.lowlevel import Task

    from .._data.reply import Reply
    from .aio import Host
    from .call import Call
    from .endpoint import Endpoint, Pushed
    from .job import Job
    from .sites import Site
    from .world import World

T = TypeVar("T")


class Explorer(Protocol):
    """Makes the choices of one explored run."""

    def attach(self, world: World) -> Callable[[list[Task]], None]:
        """The run begins. Returns what takes each batch of runnable tasks, in place of the watch."""

    def meet_asyncio(self, host: Host) -> None:
        """An asyncio loop is about to start."""

    def pushed(self, endpoint: Endpoint[Any], pushed: Pushed) -> None:
        """Replies were queued. They are unused only if no run uses them."""

    def scripted(self, reply: Reply) -> None:
        """The test has scripted a reply that has `break_anywhere`."""

    def choose(self, options: Sequence[T], site: Site) -> T:
        """One of the options."""

    def cut(self, reply: Reply, call: Call) -> Reply:
        """What to play for a reply that has `break_anywhere`."""

    async def interrupt(self, job: Job[Any] | None, action: Callable[[], object], site: Site) -> bool:
        """Call `action` at one checkpoint of the job, or with no job of any task but the test's."""
