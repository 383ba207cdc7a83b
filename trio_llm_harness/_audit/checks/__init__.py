"""The checks. Each scripts only what the agent's route can carry, and judges only what it could see."""

from ..check import CHECKS
from . import plain, retries, streams, tools, unwinding, whole_history  # noqa: F401

__all__ = ["CHECKS"]
