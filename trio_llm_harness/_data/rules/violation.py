"""A broken rule, as the caller and the test's author each hear of it."""

from ...errors import LLMError
from ..common import Value


class Violation(Value, frozen=True):
    rule: str
    error: LLMError
    """What the caller gets: the provider's own words, status and code."""
    explanation: str
    """For the test's author: the offending message, and the usual fix."""
