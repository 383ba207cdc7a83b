"""A whole audit of a small agent, beside the 5 s that it may take."""

import functools
from unittest import mock

import httpx2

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


_OWN_CLIENTS = ("self-built", "threads", "loopback")
"""These share one SSL context. A client that is given none loads the certificates, once for each run."""


def _certificates(open_agent):
    """A function that loads them as often as an audit opens the agent."""
    counted = mock.Mock(side_effect=open_agent)
    audit(counted)

    def load():
        for _ in range(counted.call_count):
            httpx2.create_ssl_context()

    return load


def measure():
    for route, (design, asyncio) in AGENTS.items():
        whole = functools.partial(audit, sound.ON_TRIO[design], asyncio=asyncio)
        seconds = best({route: functools.partial(timed_call, whole)}, rounds=2)[route]
        yield row(f"an audit through {route}", seconds, "the goal", GOAL_SECONDS, "s", 1)
        if design in _OWN_CLIENTS:
            floor = timed_call(_certificates(sound.ON_TRIO[design]))
            yield row(
                f"an audit through {route}", seconds, "what an SSL context for each client adds", floor, "s"
            )
