"""`harness.patch_time`: the `time` module's clocks, following the virtual one."""

import functools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .clock import Clock
from .patches import Patches

# A whole base plus a multiple of a power of two is exact, so differences do not depend on the base.
_GRAINS = {"time": 2.0**-22, "monotonic": 2.0**-28, "perf_counter": 2.0**-28}


class _Follower:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._bases: dict[str, int] = {name: math.ceil(getattr(time, name)()) for name in _GRAINS}
        self._start = clock.since_open(clock.read())

    def read(self, name: str) -> float:
        base = name.removesuffix("_ns")
        passed = self.clock.since_open(self.clock.read()) - self._start
        passed = round(passed / _GRAINS[base]) * _GRAINS[base]
        return self._bases[base] + passed if name == base else self._bases[base] * 10**9 + round(passed * 1e9)


_followers: list[_Follower] = []  # one entry for each open block; blocks may overlap without nesting


def _following(name: str, real: Callable[[], float]) -> Callable[[], float]:
    # A `from time import ...` inside a block keeps this function, so it must work afterwards too.
    return lambda: next((follower.read(name) for follower in _followers[-1:]), None) or real()


_NAMES = [name + unit for name in _GRAINS for unit in ("", "_ns")]
_PATCHES = Patches({"time": {name: functools.partial(_following, name) for name in _NAMES}})


@contextmanager
def patch_time(clock: Clock) -> Iterator[None]:
    follower = next((follower for follower in _followers if follower.clock is clock), None) or _Follower(
        clock
    )
    _PATCHES.hold(block := object())
    _followers.append(follower)
    try:
        yield
    finally:
        _followers.remove(follower)
        _PATCHES.release(block)
