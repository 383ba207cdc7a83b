"""Serving the `requests` library."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .._data.http import HttpRequest, HttpResponse
from ..errors import RequestTimeoutError, TransportError
from ._body import BlockingBody, ConnectionFault, Timeouts

__tracebackhide__ = True

Serve = Callable[[HttpRequest, Timeouts], tuple[HttpResponse, BlockingBody | None]]


def headers_of(request: Any) -> dict[str, str]:
    return {_text(name).lower(): _text(value) for name, value in request.headers.items()}


def send(serve: Serve, request: Any, timeout: Any) -> Any:
    """What `HTTPAdapter.send` does."""
    requests = sys.modules["requests"]
    http = HttpRequest(request.method, request.url, headers_of(request), _content(request.body))
    read = timeout[1] if isinstance(timeout, tuple) else getattr(timeout, "read_timeout", timeout)
    try:
        head, body = serve(http, {"read": read})
    except RequestTimeoutError as fault:
        raise requests.ReadTimeout(str(fault), request=request) from fault
    except TransportError as fault:
        raise requests.ConnectionError(str(fault), request=request) from fault
    response = requests.Response()
    response.status_code, response.reason = (
        head.status,
        sys.modules["http.client"].responses.get(head.status, ""),
    )
    response.headers.update(head.headers)
    response.encoding = requests.utils.get_encoding_from_headers(response.headers)
    response.url, response.request = request.url, request
    response.raw = io.BytesIO(head.body) if body is None else _Raw(body)
    return response


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode("latin-1")


def _content(body: Any) -> bytes:
    """A body is missing, text, bytes, or an iterable of either, as a file is."""
    parts = [body or b""] if isinstance(body, str | bytes | bytearray | None) else body
    return b"".join(part.encode() if isinstance(part, str) else part for part in parts)


class _Raw:
    """A streamed body, as `Response.iter_content` reads it: chunk by chunk, with urllib3's errors."""

    def __init__(self, body: BlockingBody) -> None:
        self._body = body
        self.close = self.release_conn = body.close

    def stream(self, amt: int | None = None, decode_content: bool = True) -> Iterator[bytes]:
        errors = sys.modules["urllib3.exceptions"]
        try:
            for chunk in iter(self._body.read, b""):
                size = amt or len(chunk)
                yield from (chunk[start : start + size] for start in range(0, len(chunk), size))
        except ConnectionFault as fault:
            if isinstance(fault, RequestTimeoutError):
                raise errors.ReadTimeoutError(None, None, str(fault)) from fault
            raise errors.ProtocolError(str(fault)) from fault
        finally:
            self.close()  # urllib3 too closes a chunked response whose reader is dropped
