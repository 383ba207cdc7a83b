"""Reading a request's JSON, with an error that names the field when it is not as the format says."""

import mimetypes
from base64 import b64decode
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias, TypeVar
from urllib.parse import unquote_to_bytes

import msgspec

from .._data.common import Result
from .._data.parts import MediaPart, Part, TextPart, text_of
from .._data.values import brief

T = TypeVar("T")
Json: TypeAlias = dict[str, Any]
Body: TypeAlias = dict[str, msgspec.Raw]

loads = msgspec.json.Decoder().decode
NOT_JSON = (msgspec.DecodeError, UnicodeError, RecursionError)
"""What `loads` raises."""

_top_level = msgspec.json.Decoder(Body).decode
_NULL = msgspec.Raw(b"null")
_JSON_NAMES = {str: "a string", dict: "an object", list: "an array", bool: "a boolean", int: "an integer"}


class Unreadable(Exception):
    """A body that does not have its format's shape."""


def check(what: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise Unreadable(f"{what} must be {_JSON_NAMES[kind]}, not {brief(value)}")
    return value


def need(data: Json, key: str, kind: type[T]) -> T:
    value = data.get(key)
    if type(value) is kind:
        return value
    if key not in data:
        raise Unreadable(f"{key!r} is missing")
    return check(repr(key), value, kind)


def get(data: Json, key: str, kind: type[T]) -> T:
    """A field that may be absent or null. Then it is the empty value of its kind."""
    value = data.get(key)
    if type(value) is kind:
        return value
    return kind() if value is None else check(repr(key), value, kind)


def one_of(data: Json, key: str, choices: Collection[str]) -> str:
    if (word := need(data, key, str)) not in choices:
        raise Unreadable(f"{key!r} must be one of {', '.join(choices)}, not {brief(word)}")
    return word


def objects(data: Json, key: str) -> list[Json]:
    return [check(f"each item of {key!r}", item, dict) for item in get(data, key, list)]


def blocks(data: Json, key: str) -> list[Json]:
    """Content that may be a string or a list of blocks, as blocks."""
    value = data.get(key)
    if type(value) is str:
        return [{"type": "text", "text": value}]
    if value is not None and type(value) is not list:
        raise Unreadable(f"{key!r} must be a string or an array, not {brief(value)}")
    return objects(data, key)


def read_body(raw: bytes | msgspec.Raw) -> Body:
    """The top level of a body, with each value left as bytes. A null field counts as absent."""
    return {key: value for key, value in _top_level(raw).items() if value != _NULL}


def take(body: Body, key: str) -> msgspec.Raw:
    """Take a field that must be there out of a body."""
    if key not in body:
        raise Unreadable(f"{key!r} is missing")
    return body.pop(key)


def settings(body: Body) -> Json:
    """What is left of a body, parsed."""
    return {key: loads(raw) for key, raw in body.items()}


def common_options(options: Json, names: Mapping[str, str]) -> Json:
    """The options under the names that they have on every wire."""
    renamed = {names.get(key, key): value for key, value in options.items()}
    if type(renamed.get("stop")) is str:
        renamed["stop"] = [renamed["stop"]]
    return renamed


def arguments(text: str) -> Any:
    """A call's input. Text that is not JSON is kept as it is."""
    try:
        return loads(text or "{}")
    except NOT_JSON:
        return text


def from_base64(text: str) -> bytes | None:
    """The bytes of base64 in either alphabet, padded or not."""
    digits = text.rstrip("=").replace("-", "+").replace("_", "/")
    try:
        return b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        return None


def inline_media(media_type: str, data: str, filename: str | None = None) -> MediaPart:
    return MediaPart(media_type, from_base64(data) or data, filename)


def linked_media(reference: str, fallback_type: str, filename: str | None = None) -> MediaPart:
    """Media given as a data URL, a link or a file id."""
    if not reference.startswith("data:"):
        suffix = "." + (filename or reference).partition("?")[0].rpartition(".")[2].lower()
        return MediaPart(mimetypes.types_map.get(suffix, fallback_type), reference, filename)
    head, _, data = reference[5:].partition(",")
    media_type = head.partition(";")[0] or fallback_type
    if head.endswith(";base64"):
        return inline_media(media_type, data, filename)
    return MediaPart(media_type, unquote_to_bytes(data), filename)


def result_of(parts: list[Part], *, failed: bool = False) -> Result:
    """A tool's result that came as parts."""
    if failed or all(type(part) is TextPart for part in parts):
        return Result("error" if failed else "text", text_of(tuple(parts)))
    return Result("content", parts)
