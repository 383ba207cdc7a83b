"""The provider's side of HTTP for one fake model."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TypeAlias

from .._data.http import HttpRequest, HttpResponse
from .exchange import Exchange, WireError
from .memory import Memory
from .reading import NOT_JSON, Unreadable
from .routes import Route, find_route

Endpoint: TypeAlias = Callable[[HttpRequest, Route, Memory], Exchange | HttpResponse]

_ESCAPE = re.compile(rb"\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)|\\.", re.IGNORECASE)


class Provider:
    """Routes each request to its format, and remembers what a real server would."""

    __slots__ = ("_memory",)

    def __init__(self) -> None:
        self._memory = Memory()

    def receive(self, http: HttpRequest) -> Exchange | HttpResponse:
        """An exchange to play a reply through, or the answer of an endpoint that uses up no reply."""
        if (route := find_route(http.method, http.url)) is None:
            raise WireError(
                f"the fake model has no endpoint {_shown(http)}. It serves OpenAI Chat Completions and "
                "Responses, Anthropic Messages and Gemini generateContent, with their token counts, "
                "embeddings and model lists. Put a harness.stub() in place of the code that makes this call."
            )
        try:
            return _endpoint(route.format or _sender(http), route.action)(http, route, self._memory)
        except (Unreadable, *NOT_JSON) as error:
            cause = _half_character(http.body) or error
            raise WireError(f"the body of {_shown(http)} cannot be read: {cause}") from None


@cache
def _endpoint(format: str, action: str) -> Endpoint:
    endpoint: Endpoint = import_module(f".{format}", __package__).ENDPOINTS[action]
    return endpoint


def _sender(http: HttpRequest) -> str:
    if "anthropic-version" in http.headers:
        return "anthropic"
    return "gemini" if "x-goog-api-key" in http.headers or ".googleapis.com/" in http.url else "chat"


def _half_character(body: bytes) -> str | None:
    """The JSON library's own words for a lone surrogate do not say what is wrong."""
    if lone := next((found[1] for found in _ESCAPE.finditer(body) if found[1]), None):
        return f"it holds {lone.decode()}, half of a surrogate pair. Was some text cut inside a character?"
    return None


def _shown(http: HttpRequest) -> str:
    # The query may hold a key.
    return f"{http.method} {http.url.partition('?')[0]}"
