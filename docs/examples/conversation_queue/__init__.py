"""A conversation that several clients write to, while one agent loop runs at a time."""

from .clients import Client, Message, Notice
from .ports import AgentLoop, Retry, Store, Text, Usage
from .queue import ConversationQueue, open_queue

__all__ = [
    "AgentLoop",
    "Client",
    "ConversationQueue",
    "Message",
    "Notice",
    "Retry",
    "Store",
    "Text",
    "Usage",
    "open_queue",
]
