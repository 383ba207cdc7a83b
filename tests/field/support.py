"""Faults that people have met in the field. Each case holds a consumer in two versions, faulty and fixed."""

import json

import pytest

from trio_llm_harness import run, sdk

HI = [{"role": "user", "content": "hi"}]


def case(caught_by, words):
    """Make a test of `async def scenario(harness, llm, fixed)`: fixed it passes, and faulty it fails so."""

    def decorate(scenario):
        def test():
            run(lambda harness: scenario(harness, harness.llm, True))
            with pytest.raises(caught_by, match=words):
                run(lambda harness: scenario(harness, harness.llm, False))

        test.__name__ = scenario.__name__
        return test

    return decorate


async def chat_chunks(llm, **options):
    create = sdk.openai(llm).chat.completions.create
    async with await create(model="m", messages=HI, stream=True, **options) as stream:
        return [chunk async for chunk in stream]


def post(client, path="/v1/chat/completions"):
    return client.stream("POST", path, json={"model": "m", "messages": HI, "stream": True})


def payloads(text):
    return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]
