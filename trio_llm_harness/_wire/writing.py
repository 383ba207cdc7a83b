"""Writing JSON and server-sent events."""

from collections.abc import Mapping
from typing import Any

import msgspec

from .._data.http import HttpResponse

dumps = msgspec.json.Encoder().encode
NO_JSON_FORM = (TypeError, UnicodeError)
"""What `dumps` raises."""

CREATED = 1_700_000_000
"""The time on everything that needs one. The real time would make two runs differ."""
JSON_TYPE = ("content-type", "application/json")
SSE_TYPE = ("content-type", "text/event-stream; charset=utf-8")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value).decode()


def json_response(value: object) -> HttpResponse:
    return HttpResponse(200, (JSON_TYPE,), dumps(value))


def data_event(value: object) -> bytes:
    return b"data: %b\n\n" % dumps(value)


def named_event(value: Mapping[str, Any]) -> bytes:
    """An event that is named for its `type`."""
    return b"event: %b\ndata: %b\n\n" % (value["type"].encode(), dumps(value))


def decimal(number: float) -> str:
    """A number with no exponent and no needless zeros, exact to the ninth place."""
    return f"{number:.9f}".rstrip("0").rstrip(".")
