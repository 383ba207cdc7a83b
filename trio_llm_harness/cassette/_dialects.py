"""Where each recorder puts the parts of an HTTP exchange."""

import json
import re
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import msgspec

from .._data.http import HttpResponse
from .._data.values import brief, is_header
from ._compression import decompress
from ._limits import Budget, CassetteError
from ._yaml import LIST_KEYS, parse_yaml

_BODY_KEYS = {"string", "base64_string", "encoding"}
# These describe the recorded connection, or bytes that have since been rewritten.
_NOT_REPLAYED = {
    "connection",
    "content-encoding",
    "content-length",
    "keep-alive",
    "set-cookie",
    "transfer-encoding",
}
_METHOD = re.compile("[A-Za-z-]+")


def parse(text: str, budget: Budget) -> Any:
    if text.startswith("version https://git-lfs"):
        raise CassetteError("it is a Git LFS pointer, and not the cassette itself: run `git lfs pull`")
    if not text.lstrip().startswith(("{", "[")):
        return parse_yaml(text, budget)
    try:
        return json.loads(text)
    except RecursionError:
        raise CassetteError("it is nested too deep") from None
    except ValueError as error:
        try:
            return parse_yaml(text, budget)
        except CassetteError as other:
            raise CassetteError(f"it is not valid JSON ({error}), and {other}") from None


def interactions(document: Any) -> Iterator[Any]:
    if isinstance(document, dict):
        asked, answered = document.get("requests"), document.get("responses")
        if isinstance(asked, list) and isinstance(answered, list) and len(asked) == len(answered):
            return ({"request": q, "response": a} for q, a in zip(asked, answered, strict=True))
        for key in LIST_KEYS:
            if key in document:
                document = [] if document[key] is None else document[key]
                break
    if document is None:
        raise CassetteError("it is empty")
    if not isinstance(document, list):
        raise CassetteError("it has no list of 'interactions' or 'http_interactions', so it is no cassette")
    return iter(document)


def side(interaction: Any, name: str) -> dict[str, Any]:
    found = interaction.get(name) if isinstance(interaction, dict) else None
    if not isinstance(found, dict):
        raise CassetteError(f"it has no {name!r} mapping")
    return found


def target(request: dict[str, Any]) -> tuple[str, str]:
    """The method and the URL."""
    method, url = _text(request.get("method")), _text(request.get("uri") or request.get("url"))
    if not (method and url):
        raise CassetteError(f"its request has no {'uri' if method else 'method'!r}")
    if not _METHOD.fullmatch(method):
        raise CassetteError(f"its request's method, {brief(method)}, is no HTTP method")
    return method.upper(), url


def status_of(response: dict[str, Any]) -> int:
    given = response.get("status_code") or response.get("code") or response.get("status")
    code = given.get("code") if isinstance(given, dict) else given
    if not re.fullmatch(r"[1-9][0-9]{2}(\.0)?", str(code)):
        raise CassetteError(f"its response has no HTTP status: found {brief(code)}")
    return int(str(code)[:3])


def response_of(response: dict[str, Any], budget: Budget) -> HttpResponse:
    headers = [
        (name, value)
        for name, value in _headers(response).items()
        if name not in _NOT_REPLAYED and is_header(name, value)
    ]
    return HttpResponse(status_of(response), tuple(headers), body_of(response, budget))


def body_of(message: dict[str, Any], budget: Budget) -> bytes:
    try:
        data = _stored_body(message)
    except (TypeError, ValueError, RecursionError) as error:
        raise CassetteError(f"a body cannot be read: {error}") from None
    return decompress(data, budget, _headers(message).get("content-encoding", "").lower())


def _stored_body(message: dict[str, Any]) -> bytes:
    if (parsed := message.get("parsed_body")) is not None:
        return msgspec.json.encode(parsed)
    body = message.get("content") if message.get("body") is None else message["body"]
    if isinstance(body, dict) and (body.keys() <= _BODY_KEYS or "string" in body):
        if body.get("base64_string"):
            return b64decode(body["base64_string"])
        body = body.get("string")
    if isinstance(body, list) and all(isinstance(chunk, str | bytes) for chunk in body):
        return b"".join(map(_bytes, body))
    return msgspec.json.encode(body) if isinstance(body, dict | list) else _bytes(body)


def _bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    if value is None or isinstance(value, bytes):
        return value or b""
    raise TypeError(f"it is {brief(value)}, and not text")


def _headers(message: dict[str, Any]) -> dict[str, str]:
    given = message.get("headers")
    return {
        _text(name).lower(): ", ".join(map(_text, value)) if isinstance(value, list) else _text(value)
        for name, value in (given.items() if isinstance(given, dict) else ())
    }


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return (
        value.decode("latin-1") if isinstance(value, bytes) else "" if value is None else str(value)
    ).strip()
