"""Files as recorders write them and as people save them, and files that are broken."""

import gzip
import json
import random
import zlib
from base64 import b64encode

import brotli
import pytest
import yaml
import zstandard

from trio_llm_harness import Response, cassette

from .support import HI, body_of, chunk, interaction, save, sse

CHAT = "openai-chat"
BODY = sse(chunk({"content": "Grüße 🌍"}), chunk(finish="stop"), "[DONE]")
URL = "https://host.invalid/v1/chat/completions"
ASKED = json.dumps(body_of(CHAT, True))
DOCUMENT = {"interactions": [interaction(CHAT, BODY)], "version": 1}
TEXT = yaml.safe_dump(DOCUMENT, allow_unicode=True)


def load(folder, content):
    path = folder / "tape.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return cassette.load(path)


def check(exchanges):
    (exchange,) = exchanges
    assert (exchange.format, exchange.request.user_texts) == (CHAT, ["hi"])
    assert Response(exchange.reply.source.events).text == "Grüße 🌍"
    assert exchange.reply.source.tape.response.body == BODY.encode()


def b64(text):
    return b64encode(text.encode()).decode()


SAVED = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no bom": TEXT.encode("utf-16-be"),
    "gzip": gzip.compress(TEXT.encode()),
    "comments": f"# recorded\n---\n{TEXT}...\n\n",
    "flow": yaml.safe_dump(DOCUMENT, default_flow_style=True),
    "json": json.dumps(DOCUMENT, indent="\t"),
    "json in utf-16": json.dumps(DOCUMENT, ensure_ascii=False).encode("utf-16"),
    "a bare list": yaml.safe_dump(DOCUMENT["interactions"]),
    "two lists": yaml.safe_dump({f"{key}s": [value] for key, value in interaction(CHAT, BODY).items()}),
    "betamax": json.dumps(
        {
            "http_interactions": [
                {
                    "request": {"method": "post", "uri": URL, "body": {"encoding": "utf-8", "string": ASKED}},
                    "response": {
                        "status": {"code": "200"},
                        "body": {"base64_string": b64(BODY), "string": ""},
                    },
                }
            ]
        }
    ),
    "go-vcr": yaml.safe_dump(
        {
            "interactions": [
                {
                    "request": {"method": "POST", "url": URL, "body": ASKED},
                    "response": {"status": "200 OK", "code": 200, "body": BODY},
                }
            ]
        }
    ),
    "tags and anchors": f"""
shared: &post {{method: !!python/unicode POST, uri: {URL}}}
interactions:
- request:
    <<: *post
    body: !!python/object/new:_io.BytesIO
      state: !!python/tuple [!!binary {b64(ASKED)}, 0, null]
  response:
    status_code: 200
    headers:
      ? !!python/object/new:multidict._multidict.istr [Content-Type]
      : text/event-stream
    content: !binary {b64(BODY)}
""",
}


@pytest.mark.parametrize("form", SAVED)
def test_each_form_of_a_file_reads_alike(tmp_path, form):
    check(load(tmp_path, SAVED[form]))


@pytest.mark.parametrize(
    ("declared", "compress"),
    [
        ("gzip", gzip.compress),
        ("", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("br", brotli.compress),
        ("zstd", zstandard.compress),
        *[(stale, bytes) for stale in ("gzip", "deflate", "br")],
    ],
)
def test_compressed_bodies(tmp_path, declared, compress):
    headers = {"Content-Encoding": [declared], "CONTENT-LENGTH": 3, "Set-Cookie": ["a=b"], "X-Id": ["1", "2"]}
    exchanges = cassette.load(save(tmp_path, interaction(CHAT, compress(BODY.encode()), headers=headers)))
    check(exchanges)
    assert dict(exchanges[0].reply.source.tape.response.headers).keys() == {"content-type", "x-id"}


def test_parsed_bodies_keep_what_looks_like_a_date(tmp_path):
    (exchange,) = load(
        tmp_path,
        f"""
interactions:
- request:
    method: POST
    uri: {URL}
    parsed_body: {{messages: [{{role: user, content: 2025-01-02}}], top_p: 0.5}}
  response:
    status: {{code: 200}}
    parsed_body: {{choices: [{{message: {{content: '12'}}}}], usage: {{prompt_tokens: 12}}}}
""",
    )
    answer = Response(exchange.reply.source.events)
    assert (exchange.request.user_texts, exchange.request.options) == (["2025-01-02"], {"top_p": 0.5})
    assert (answer.text, answer.usage.input_tokens) == ("12", 12)


def test_other_traffic_is_counted(tmp_path):
    def other(method, url, body=None, status=200):
        return {
            "request": {"method": method, "uri": url, "body": body},
            "response": {"status": {"code": status}},
        }

    exchanges = cassette.load(
        save(
            tmp_path,
            other("GET", "https://host.invalid/v1/models"),
            other("POST", "https://host.invalid/v1/embeddings", '{"model": "e"}'),
            other("POST", "https://host.invalid/v1/threads/t/messages", json.dumps(HI[0])),
            other("POST", "https://chat.invalid/v1/messages", '{"to": "x"}'),
            other("POST", URL, ASKED, 307),
            interaction(CHAT, BODY),
        )
    )
    check(exchanges)
    assert exchanges.skipped == 5


def test_a_request_may_have_been_filtered_out(tmp_path):
    scrubbed = interaction(CHAT, BODY)
    scrubbed["request"] |= {"body": None, "uri": URL + "?key=SECRET", "headers": {"x-api-key": "SECRET"}}
    (exchange,) = cassette.load(save(tmp_path, scrubbed))
    assert (exchange.request.messages, exchange.request.stream) == ((), True)
    assert "SECRET" not in repr((exchange, exchange.http, exchange.http.headers, exchange.reply))


def changed(side, **fields):
    second = interaction(CHAT, BODY)
    second[side] |= fields
    return yaml.safe_dump({"interactions": [interaction(CHAT, BODY), second]})


LAUGHS = "a0: &a0 [laugh]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
BROKEN = {
    "it is empty": "",
    "no cassette": "name: x",
    "not valid YAML at line 2, column 3": "a: b\n c: [",
    "not valid JSON": json.dumps(DOCUMENT)[:-20],
    "not text": b"\xff\x00\xc3\x28\xa0" * 9,
    "second YAML document": f"{TEXT}---\n{TEXT}",
    "interaction 1: it has no 'request'": "interactions: [7]",
    "interaction 2: its request has no 'uri'": changed("request", uri=None),
    "interaction 2: .* 'POST.', is no HTTP method": changed("request", method="POST."),
    "interaction 2: .* 'messages' must be an array": changed("request", body='{"messages": 1}'),
    "interaction 2: its response has no HTTP status": changed("response", status={"code": "fine"}),
    "interaction 2: its compressed data is damaged": changed("response", body=gzip.compress(b"x" * 99)[:-9]),
    "interaction 2: .* not JSON": changed("response", body='{"choices": ['),
    "interaction 2: .* 'choices' is missing": changed("response", body="{}"),
    "would run Python code": "interactions: !!python/object/apply:builtins.print [hello]",
    "limit of 128 MiB": LAUGHS,
    "names no finished value": "a: &a [*a]",
    "nested over 200 deep": "a: " + "[" * 201 + "]" * 201,
    "nest": "a: " + "[" * 100_000,
    "nested too deep": "[" * 100_000,
    "line 2 is not a JSON event": json.dumps(chunk()) + "\n{",
}


@pytest.mark.parametrize("words", BROKEN)
def test_a_broken_file_is_named_with_the_cause(tmp_path, words, capsys):
    with pytest.raises(cassette.CassetteError, match=rf"tape\.yaml: .*{words}"):
        load(tmp_path, BROKEN[words])
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("where", ["disk", "file", "bodies"])
def test_the_size_limit_counts_what_is_compressed(tmp_path, monkeypatch, where):
    monkeypatch.setattr("trio_llm_harness.cassette._limits.MOST_BYTES", 2**20)
    bomb = gzip.compress(b": " + b"x" * 600_000)
    content = {
        "disk": b"#" * (2**20 + 1),
        "file": bomb * 2,
        "bodies": yaml.safe_dump([interaction(CHAT, bomb), interaction(CHAT, bomb)]),
    }
    with pytest.raises(cassette.CassetteError, match="limit of 1 MiB"):
        load(tmp_path, content[where])


def test_damage_anywhere_gives_a_cassette_error_or_a_reply(tmp_path):
    draw = random.Random(0)
    for _ in range(300):
        data = bytearray(draw.choice([TEXT, SAVED["json"], SAVED["tags and anchors"]]).encode())
        for _ in range(2):
            at = draw.randrange(len(data))
            data[at : at + draw.randrange(4)] = draw.choice([b"", b"[", b"{", b'"', b":", b"\n", b"1", b"*"])
        try:
            exchanges = load(tmp_path, bytes(data))
        except cassette.CassetteError:
            continue
        assert all(str(reply) for reply in exchanges.replies)
