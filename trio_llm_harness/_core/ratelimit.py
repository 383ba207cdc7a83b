"""Limits on requests and tokens a minute. As at the providers, each is a bucket that refills steadily."""

import math
from collections.abc import Callable

from .._data.request import Request
from .._data.tokens import request_tokens
from .._data.values import check_count
from ..errors import RateLimit, RateLimitError

__tracebackhide__ = True

_MINUTE = 60
_SLACK = 1e-6
"""Seconds. A caller that waits exactly as long as it should is not refused for a rounding error."""


class _Bucket:
    def __init__(self, limit: int, now: float) -> None:
        self.limit = limit
        self._full_at = now

    def wait_for(self, cost: int, now: float) -> float:
        """Seconds until it holds `cost`, rounded up to a millisecond."""
        wait = self._full_at - now - (self.limit - cost) * _MINUTE / self.limit
        return max(0, math.ceil((wait - _SLACK) * 1000)) / 1000

    def take(self, cost: int, now: float) -> None:
        self._full_at = max(self._full_at, now) + cost * _MINUTE / self.limit

    def level(self, now: float) -> RateLimit:
        used = math.ceil(max(0, self._full_at - now - _SLACK) * self.limit / _MINUTE)
        return RateLimit(None, self.limit, max(0, self.limit - used), self.wait_for(self.limit, now))


class Limiter:
    def __init__(self, clock: Callable[[], float], requests: int | None, tokens: int | None) -> None:
        self._clock = clock
        self._buckets = {
            unit: _Bucket(check_count(f"{unit}_per_minute", limit, least=1), clock())
            for unit, limit in {"requests": requests, "tokens": tokens}.items()
            if limit is not None
        }

    def levels(self) -> dict[str, RateLimit]:
        return {unit: bucket.level(self._clock()) for unit, bucket in self._buckets.items()}

    def admit(self, request: Request) -> RateLimitError | None:
        """Charge for the request, or else return its refusal, which costs nothing."""
        now, buckets = self._clock(), self._buckets
        costs = {unit: 1 if unit == "requests" else _tokens(request) for unit in buckets}
        if (tokens := buckets.get("tokens")) and costs["tokens"] > tokens.limit:
            message = (
                f"Request too large on tokens per min: Limit {tokens.limit}, Requested {costs['tokens']}."
            )
            return RateLimitError(message, rate_limit=tokens.level(now))
        waits = [(buckets[unit].wait_for(cost, now), unit) for unit, cost in costs.items()]
        wait, unit = max(waits, default=(0, ""))
        if not wait:
            for unit, cost in costs.items():
                buckets[unit].take(cost, now)
            return None
        level = buckets[unit].level(now)
        return RateLimitError(
            f"Rate limit reached on {unit} per min: Limit {level.limit}, Requested {costs[unit]}. "
            f"Please try again in {wait:g}s.",
            rate_limit=RateLimit(wait, level.limit, level.remaining, level.reset),
        )


def _tokens(request: Request) -> int:
    """The estimate of its input, and the most output that it allows."""
    allowed = request.options.get("max_tokens")
    return request_tokens(request) + (max(0, allowed) if isinstance(allowed, int) else 0)
