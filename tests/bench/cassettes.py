"""Loading a 10 MB cassette, beside parsing its YAML with libyaml."""

import json
import tempfile
from functools import partial
from pathlib import Path

import yaml

from trio_llm_harness import cassette

from .timing import compare, timed_call

SIZE = 10_000_000
ROUNDS = 3
URL = "https://host.invalid/v1/chat/completions"
ENVELOPE = {
    "id": "chatcmpl-0123456789",
    "created": 1_700_000_000,
    "model": "gpt-5",
    "service_tier": "default",
}


def interaction(number, *, stream):
    asked = {
        "model": "gpt-5",
        "messages": [{"role": "user", "content": f"question {number}"}],
        "stream": stream,
    }
    if stream:
        choices = [{"index": 0, "delta": {"content": f"word{n} "}, "finish_reason": None} for n in range(100)]
        choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
        body = "".join(f"data: {json.dumps(ENVELOPE | {'choices': [choice]})}\n\n" for choice in choices)
    else:
        message = {"role": "assistant", "content": "word " * 100}
        body = json.dumps(ENVELOPE | {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})

    def headers():
        return {f"x-header-{n}": [f"value {number}"] for n in range(12)}

    return {
        "request": {"method": "POST", "uri": URL, "headers": headers(), "body": json.dumps(asked)},
        "response": {"status": {"code": 200}, "headers": headers(), "body": {"string": body}},
    }


def write(path, size, *, stream):
    dump = partial(yaml.dump, Dumper=yaml.CSafeDumper)
    count = size // len(dump([interaction(0, stream=stream)]))
    path.write_text(dump({"interactions": [interaction(n, stream=stream) for n in range(count)]}))
    return path


def measure():
    with tempfile.TemporaryDirectory() as folder:
        for name, stream in (("streams", True), ("whole bodies", False)):
            path = write(Path(folder, "large.yaml"), SIZE, stream=stream)
            tenth = write(Path(folder, "small.yaml"), SIZE // 10, stream=stream)
            parse = partial(timed_call, lambda path: yaml.load(path.read_bytes(), yaml.CSafeLoader), path)
            ten_tenths = partial(timed_call, lambda path: [cassette.load(path) for _ in range(10)], tenth)
            others = {"parsing its YAML": (parse, 1.5), "ten loads of 1 MB": (ten_tenths, 1.3)}
            ours = partial(timed_call, cassette.load, path)
            yield from compare(f"load 10 MB of {name}", ours, others, unit="ms", rounds=ROUNDS)
            if stream:
                ours = partial(timed_call, lambda path: cassette.load(path).replies, path)
                others = {"parsing its YAML": (parse, None)}
                yield from compare(
                    "load 10 MB of streams, and decode all", ours, others, unit="ms", rounds=ROUNDS
                )
