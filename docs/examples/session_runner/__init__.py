"""An agent session: it keeps a history, streams the model's answers into it, and runs tools."""

from .agent import Agent
from .history import Compaction, History, Turn
from .session import Interrupted, Session
from .tools import Permission

__all__ = ["Agent", "Compaction", "History", "Interrupted", "Permission", "Session", "Turn"]
