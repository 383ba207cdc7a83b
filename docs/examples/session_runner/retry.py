"""When a failed request is worth repeating."""

from trio_llm_harness import errors

DELAYS = (2, 4, 8, 16)


def retry_delay(error: errors.LLMError, retries: int) -> float | None:
    """Seconds to wait after `retries` earlier retries, or `None` to give up."""
    if not error.retryable or retries >= len(DELAYS):
        return None
    return max(DELAYS[retries], error.retry_after or 0)
