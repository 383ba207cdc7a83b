"""HTTP messages as plain data, free of any HTTP library."""

from collections.abc import Mapping
from typing import Any

import msgspec

from .common import Value


class HttpRequest(Value, frozen=True):
    """A request as it left the SDK. Header names are in lower case."""

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        """The body, parsed."""
        return msgspec.json.decode(self.body)

    def __repr__(self) -> str:
        # Headers and the query may hold a real key, and pytest prints the repr of what an assertion names.
        return f"<HttpRequest {self.method} {self.url.partition('?')[0]}, {len(self.body)} bytes>"


class HttpResponse(Value, frozen=True):
    """A whole response, or with no `body` the head of a streamed one."""

    status: int
    headers: tuple[tuple[str, str], ...]
    body: bytes = b""
