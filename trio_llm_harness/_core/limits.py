"""The bounds that turn a hang into a report."""

from dataclasses import dataclass

__tracebackhide__ = True


@dataclass(slots=True)
class Limits:
    """Settable bounds, as in `harness.limits.requests = 5000`. `math.inf` lifts one."""

    requests: float = 1_000
    """Model requests in one test."""
    virtual_seconds: float = 30 * 86_400
    """Virtual time that may pass by itself. `advance` does not spend it."""
    idle_steps: float = 200_000
    """Task steps in a row with no request, no delivered content and no job ending."""
    jobs: float = 200_000
    """Jobs started in one test."""
    stream_events: float = 2_000_000
    """Events from one `reply.stream` function."""
    real_seconds: float = 20
    """How long the clock waits for one thread, subprocess or socket."""

    def __setattr__(self, name: str, value: float) -> None:
        if type(value) not in (int, float) or not value >= 0:
            raise ValueError(f"limits.{name} must be a number from 0 to math.inf, not {value!r}")
        object.__setattr__(self, name, value)
