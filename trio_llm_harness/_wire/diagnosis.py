"""Which error a recorded failure is. Hosts mix each other's words, so one reading serves every format."""

import re
from collections.abc import Mapping
from typing import Any

from .. import errors
from .._data.http import HttpResponse
from .reading import Json
from .writing import as_text

_BY_WORDS: list[tuple[type[errors.LLMError], tuple[int, ...], re.Pattern[str]]] = [
    (kind, statuses, re.compile(words, re.IGNORECASE))
    for kind, statuses, words in [
        (
            errors.ContextOverflowError,
            (400, 413, 422),
            "context.(length|window)|prompt is too long|exceeds the maximum number of tokens",
        ),
        (
            errors.QuotaError,
            (400, 403, 429),
            "insufficient_quota|credit balance|billing_(error|hard_limit)|spend_limit|PerDay",
        ),
        (errors.AuthenticationError, (400,), "API_KEY_INVALID|invalid_api_key"),
        (errors.ContentPolicyError, (400, 403), "content.(policy|filter)|PROHIBITED_CONTENT"),
        (errors.NoRouteError, (400,), "model_not_found"),
    ]
]
_BY_STATUS: dict[int, type[errors.LLMError]] = {
    401: errors.AuthenticationError,
    402: errors.QuotaError,
    403: errors.AuthenticationError,
    404: errors.NoRouteError,
    408: errors.ServerError,
    429: errors.RateLimitError,
    503: errors.OverloadedError,
    529: errors.OverloadedError,
}
_OWN_STATUS = (errors.OverloadedError, errors.QuotaError)
"""Each provider has its own status for these, so the recorded one is kept only in `error.http`."""
_SECONDS = re.compile(r"\d{1,15}(\.\d+)?")
_RETRY_DELAY = re.compile(r'"retryDelay":"([\d.]+)s"')


def diagnose(body: Any, response: HttpResponse | None, statuses: Mapping[str, int]) -> errors.LLMError:
    """With no `response` it came inside a 200, and `statuses` says what its words stand for."""
    inner, text = _innermost(body), as_text(body)
    status = min(response.status, 599) if response else _implied_status(inner, statuses)
    by_words = (kind for kind, among, words in _BY_WORDS if status in among and words.search(text))
    usual = errors.ServerError if status >= 500 else errors.InvalidRequestError
    kind = next(by_words, None) or _BY_STATUS.get(status, usual)
    headers = dict(response.headers) if response else {}
    code = inner.get("code")
    error = kind(
        as_text(inner.get("message") or inner.get("detail") or (body if body else f"HTTP {status}")),
        status=None if kind in _OWN_STATUS else status,
        retry_after=_wait(headers, text),
        code=code if isinstance(code, str) else None,
        headers={name: value for name, value in headers.items() if name == "x-should-retry"},
        http=errors.HttpContext(None, response.status, headers) if response else None,
    )
    if isinstance(error, errors.InvalidRequestError) and isinstance(inner.get("param"), str):
        error.parameter = inner["param"]
    return error


def _innermost(body: Any) -> Json:
    body = body[0] if isinstance(body, list) and body else body
    if not isinstance(body, dict):
        return {}
    inner = body.get("error") or body
    return inner if isinstance(inner, dict) else body | {"message": inner}


def _implied_status(inner: Json, statuses: Mapping[str, int]) -> int:
    for key in ("code", "status_code", "status", "type"):
        word = inner.get(key)
        if type(word) is int and 400 <= word <= 599:
            return word
        if isinstance(word, str) and word in statuses:
            return statuses[word]
    return 500


def _wait(headers: Mapping[str, str], text: str) -> float | None:
    delay = _RETRY_DELAY.search(text)
    given = [(headers.get("retry-after-ms"), 1000), (headers.get("retry-after"), 1), (delay and delay[1], 1)]
    return next((float(value) / per for value, per in given if value and _SECONDS.fullmatch(value)), None)
