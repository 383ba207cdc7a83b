"""Cassettes written on the spot, and ways to play a reply."""

import json
from pathlib import Path

import pytest
import yaml

from trio_llm_harness import Response, cassette

from ..wire.drivers import PATHS, http_client

RECORDINGS = Path(__file__).parents[3] / "shared" / "recordings"
FILES = sorted(RECORDINGS.glob("*/*"))
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason=f"there are no recordings in {RECORDINGS}"))
each_file = pytest.mark.parametrize(
    "path", FILES or [ABSENT], ids=lambda p: p and f"{p.parent.name}/{p.stem}"
)

HI = [{"role": "user", "content": "hi"}]


def url_of(wire, stream):
    path = PATHS[wire]
    return path.replace(":generate", ":streamGenerate") + "?alt=sse" if stream and wire == "gemini" else path


def body_of(wire, stream):
    if wire == "gemini":
        return {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
    return {"model": "m", "input" if wire == "openai-responses" else "messages": HI, "stream": stream}


def interaction(wire, body, *, stream=True, status=200, headers=None):
    return {
        "request": {
            "method": "POST",
            "uri": "https://host.invalid" + url_of(wire, stream),
            "body": json.dumps(body_of(wire, stream)),
            "headers": {},
        },
        "response": {
            "status": {"code": status},
            "headers": headers or {},
            "body": {"string": json.dumps(body) if isinstance(body, dict) else body},
        },
    }


def save(folder, *interactions):
    path = folder / "tape.yaml"
    path.write_text(yaml.safe_dump({"interactions": list(interactions), "version": 1}))
    return path


def recorded(folder, wire, body, **options):
    (exchange,) = cassette.load(save(folder, interaction(wire, body, **options)))
    return exchange.reply


def sse(*payloads):
    return "".join(f"data: {p if isinstance(p, str) else json.dumps(p)}\n\n" for p in payloads)


def chunk(delta=None, finish=None, **more):
    return {"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}], **more}


async def reads(llm, reply, wire, *, stream=True, url=None, body=None):
    """Each read of the response's body."""
    llm.push(reply)
    post = http_client(llm).stream("POST", url or url_of(wire, stream), json=body or body_of(wire, stream))
    async with post as response:
        return [data async for data in response.aiter_bytes()]


async def raw(llm, reply, wire, **options):
    return b"".join(await reads(llm, reply, wire, **options))


async def folded(llm, reply):
    """What the fake client gets, whether or not it finishes."""
    llm.push(reply)
    async with llm.client.stream("hi") as events:
        return Response([event async for event in events])
