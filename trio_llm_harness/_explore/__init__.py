"""Reruns a test over its choices and task orders; shrinks and replays what fails."""

from .failures import BadToken, Counterexample, NotRepeatable
from .search import Exploration
from .standalone import explore

__all__ = ["BadToken", "Counterexample", "Exploration", "NotRepeatable", "explore"]
