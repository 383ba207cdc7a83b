"""The vendors' own clients, talking to a fake model. No SDK is imported until it is asked for."""

from ._clients import anthropic, gemini, openai
from ._intercept import intercept
from ._listen import listen
from ._transport import transport

__all__ = ["anthropic", "gemini", "intercept", "listen", "openai", "transport"]
