"""Dummy API keys."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._private import GEMINI_LOGGER

__tracebackhide__ = True

DUMMY_KEY = "not-a-real-key"

_SUPPLIED = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "GOOGLE_API_KEY",
    "GEMINI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "DEEPSEEK_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "XAI_API_KEY",
    "TOGETHER_API_KEY",
    "FIREWORKS_API_KEY",
    "CEREBRAS_API_KEY",
)
# Setting one of these changes how a client signs in, so they are only replaced.
_REPLACED = ("ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN", "AZURE_API_KEY", "OPENAI_ADMIN_KEY")
_SETTINGS = {
    "OPENAI_AGENTS_DISABLE_TRACING": "true",  # or traces go to OpenAI from a thread, seconds later
    "LITELLM_RUST": "false",  # its optional native client would send without going through Python
}
_SHORTEST_SECRET = 8

_blocks: list[object] = []
_found: dict[str, str | None] = {}


@contextmanager
def dummy_keys() -> Iterator[Callable[[str], str]]:
    """Put dummy keys in the environment. It gives a function that takes the real ones out of a text.

    Blocks in different tasks may overlap: the last to leave restores what the first found.
    """
    if not _blocks:
        replaced = [name for name in _REPLACED if name in os.environ]
        values = dict.fromkeys([*_SUPPLIED, *replaced], DUMMY_KEY) | _SETTINGS
        _found.update({name: os.environ.get(name) for name in values})
        os.environ.update(values)
        logging.getLogger(GEMINI_LOGGER).addFilter(_is_not_about_both_keys)
    secrets = [value for value in _found.values() if value and len(value) >= _SHORTEST_SECRET]

    def hide(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, DUMMY_KEY)
        return text

    _blocks.append(hide)
    try:
        yield hide
    finally:
        _blocks.remove(hide)
        if not _blocks:
            logging.getLogger(GEMINI_LOGGER).removeFilter(_is_not_about_both_keys)
        while _found and not _blocks:
            name, value = _found.popitem()
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _is_not_about_both_keys(record: logging.LogRecord) -> bool:
    """Code may read either of Gemini's two variables. Each of its clients would warn that both are set."""
    return not str(record.msg).startswith("Both GOOGLE_API_KEY and GEMINI_API_KEY")
