"""Request rules: their names, which are in force, and the one that needs no wire format."""

from .ruleset import RuleSet
from .violation import Violation

__all__ = ["RuleSet", "Violation"]
