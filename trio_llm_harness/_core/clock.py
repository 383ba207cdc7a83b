"""Virtual time, kept exact although Trio's clock is a float."""

import functools
import math
import time

from trio.testing import MockClock

real_time = (
    functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC)
    if hasattr(time, "clock_gettime")
    else functools.partial(time.monotonic)
)
"""`time.monotonic`, out of reach of `patch_time`, freezegun and their like."""


class Clock:
    """A view of a `MockClock` from the moment the harness opened."""

    def __init__(self, mock: MockClock) -> None:
        self.mock = mock
        self.read = mock.current_time
        self._origin = self.read()
        self._last_target = self._carry = 0.0

    def since_open(self, reading: float) -> float:
        """Seconds from the opening to a reading, less the digits that are only rounding error."""
        return round(reading - self._origin, int(-math.log10(tolerance(reading)) + 0.01))

    def target(self, seconds: float) -> float:
        """The reading `seconds` from now. Rounding errors do not add up over many short moves."""
        now = self.read()
        carry = self._carry if now == self._last_target else 0.0
        self._last_target = target = max(now, math.fsum((now, carry, seconds)))
        self._carry = math.fsum((now, carry, seconds, -target))
        return target


def tolerance(reading: float) -> float:
    """How far past a reading a timer may lie and still be due: 1 ns, or what a float can tell apart."""
    return max(1e-9, 4 * math.ulp(reading))
