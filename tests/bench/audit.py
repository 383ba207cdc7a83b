"""A whole audit of a small agent, beside the 5 s that it may take."""

import functools

from trio_llm_harness import audit

from ..audit import sound
from .timing import best, row, timed_call

GOAL_SECONDS = 5
AGENTS = {
    "llm.client": ("plain", False),
    "the OpenAI SDK": ("chat", False),
    "the OpenAI SDK, on asyncio": ("chat", True),
    "the Anthropic SDK": ("anthropic", False),
    "the Gemini SDK": ("gemini", False),
    "sdk.intercept": ("self-built", False),
    "a sync client in threads": ("threads", False),
    "sdk.listen": ("loopback", False),
}


def measure():
    for route, (design, asyncio) in AGENTS.items():
        whole = functools.partial(audit, sound.ON_TRIO[design], asyncio=asyncio)
        seconds = best({route: functools.partial(timed_call, whole)}, rounds=2)[route]
        yield row(f"an audit through {route}", seconds, "the goal", GOAL_SECONDS, "s", 1)
