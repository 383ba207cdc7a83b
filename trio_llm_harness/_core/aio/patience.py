"""How long the loop stands still for a thread before it goes on without it."""

from ..clock import real_time

LONG = 2.0
_ASLEEP = 0.05  # real seconds, after which a wait is not just a library's passing contention


class Patience:
    def __init__(self) -> None:
        self._began = self._moved = real_time()

    @property
    def waited(self) -> float:
        return real_time() - self._began

    def lasts(self, *, moving: bool) -> bool:
        """Whether to go on waiting for a thread that has just been seen moving, or asleep."""
        now = real_time()
        if moving:
            self._moved = now
        return now - self._moved <= _ASLEEP and now - self._began <= LONG
