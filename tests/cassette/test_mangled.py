"""Files that would otherwise lose a recording silently."""

import gzip
import random
import zlib

import brotli
import pytest
import yaml
import zstandard

from trio_llm_harness import cassette

from .support import folded, recorded

STREAM = 'data: {"choices": [{"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}]}\n\n'
REQUEST = '{"model": "m", "stream": true, "messages": [{"role": "user", "content": "hi"}]}'


def text(request=REQUEST, response=STREAM, encoding="identity"):
    asked = {"method": "POST", "uri": "https://example.invalid/v1/chat/completions", "body": request}
    answered = {
        "status": {"code": 200},
        "headers": {"content-encoding": [encoding]},
        "body": {"string": response},
    }
    return yaml.safe_dump({"interactions": [{"request": asked, "response": answered}], "version": 1})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text() + text(), "two cassettes had been joined"),
        (text(response=b"\x01\x02\x03" + random.Random(0).randbytes(99)), "interaction 1: .*binary"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
    ],
    ids=["joined", "binary", "pointer"],
)
def test_is_refused(tmp_path, content, message):
    (path := tmp_path / "cassette.yaml").write_text(content)
    with pytest.raises(cassette.CassetteError, match=message):
        cassette.load(path)


@pytest.mark.parametrize(
    ("encoding", "module"), [("gzip", gzip), ("deflate", zlib), ("br", brotli), ("zstd", zstandard)]
)
def test_compressed_data_that_ends_early_is_refused(tmp_path, encoding, module):
    packed, path = module.compress(STREAM.encode()), tmp_path / "cassette.yaml"
    path.write_text(text(response=packed, encoding=encoding))
    assert str(cassette.load(path)[0].reply) == "text 'Hi'"
    path.write_text(text(response=packed[:-12], encoding=encoding))
    with pytest.raises(cassette.CassetteError, match="compressed data is damaged"):
        cassette.load(path)


@pytest.mark.parametrize("placeholder", ["<FILTERED>", "[REDACTED]", "REDACTED", "***"])
async def test_a_scrubbed_request_keeps_its_reply(llm, tmp_path, placeholder):
    (path := tmp_path / "cassette.yaml").write_text(text(request=placeholder))
    llm.push(*cassette.load(path).replies)
    assert (await llm.client.generate("hi")).text == "Hi"


@pytest.mark.parametrize(
    ("wire", "body"),
    [
        (
            "openai-chat",
            {"choices": [{"index": "0", "message": {"content": "Hi"}}], "usage": {"prompt_tokens": "7"}},
        ),
        (
            "gemini",
            {
                "candidates": [{"index": "0", "content": {"parts": [{"text": "Hi"}]}}],
                "usageMetadata": {"promptTokenCount": "7"},
            },
        ),
    ],
)
async def test_numbers_may_be_quoted(llm, tmp_path, wire, body):
    turn = await folded(llm, recorded(tmp_path, wire, body, stream=False))
    assert (turn.text, turn.usage.input_tokens) == ("Hi", 7)
