"""Pausing Python's cyclic garbage collector, which has one switch for all threads."""

import gc
import threading


class _Pause:
    """Threads may overlap in it. The last to leave puts the switch back as the first found it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._depth = 0
        self._was_on = False

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self._was_on = gc.isenabled()
            gc.disable()
            self._depth += 1

    def __exit__(self, *exc_info: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth and self._was_on:
                gc.enable()


collector_paused = _Pause()
