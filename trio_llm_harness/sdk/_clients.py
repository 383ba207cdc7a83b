"""The three vendors' clients, each on the in-process transport."""

from __future__ import annotations

import functools
import ssl
from typing import TYPE_CHECKING, Any

from .._core.llm import FakeLLM
from .._data.extras import need
from .._wire.routes import ANTHROPIC_HOST, GEMINI_HOST, OPENAI_HOST
from ._keys import DUMMY_KEY
from ._transport import transport

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from google.genai import Client as GeminiClient
    from openai import AsyncOpenAI

__tracebackhide__ = True


def openai(llm: FakeLLM, **options: Any) -> AsyncOpenAI:
    """A real `openai.AsyncOpenAI`, with its own retries and timeouts. `options` go to its constructor."""
    vendor = need("openai", "openai")
    client: AsyncOpenAI = vendor.AsyncOpenAI(**_options(llm, f"https://{OPENAI_HOST}/v1", options))
    return client


def anthropic(llm: FakeLLM, **options: Any) -> AsyncAnthropic:
    """A real `anthropic.AsyncAnthropic`, with its own retries and timeouts. `options` go to it."""
    vendor = need("anthropic", "anthropic")
    client: AsyncAnthropic = vendor.AsyncAnthropic(**_options(llm, f"https://{ANTHROPIC_HOST}", options))
    return client


def gemini(llm: FakeLLM, **options: Any) -> GeminiClient:
    """A real `google.genai.Client`, to be called through `.aio`.

    `options` go to its constructor. Fields of `HttpOptions`, such as `retry_options` and `timeout` (in
    milliseconds), may be given directly or in `http_options`.
    """
    genai = need("google.genai", "gemini")
    kind = genai.types.HttpOptions
    given = kind.model_validate(options.pop("http_options", None) or {})
    http = {name: value for name, value in given if value is not None}
    http |= {name: options.pop(name) for name in kind.model_fields if name in options}
    _refuse_own_client(http, "httpx_async_client", "httpx_client", "aiohttp_client")
    # Given a context, the client does not load the system's certificates, which takes 30 ms.
    tls = _unused_tls()
    http = {"base_url": f"https://{GEMINI_HOST}", **http, "httpx_async_client": _http_client(llm)}
    http["client_args"] = {"verify": tls, **http.get("client_args", {}), "transport": transport(llm)}
    http["async_client_args"] = {"verify": tls, "ssl": tls, **http.get("async_client_args", {})}
    options = {"api_key": DUMMY_KEY, "vertexai": False, **options}
    client: GeminiClient = genai.Client(http_options=kind(**http), **options)
    return client


def _options(llm: FakeLLM, base_url: str, options: dict[str, Any]) -> dict[str, Any]:
    _refuse_own_client(options, "http_client")
    # Given explicitly, so that the environment's real key and URL are not used.
    return {"api_key": DUMMY_KEY, "base_url": base_url, **options, "http_client": _http_client(llm)}


def _http_client(llm: FakeLLM) -> Any:
    return need("httpx2", "openai").AsyncClient(transport=transport(llm))


def _refuse_own_client(options: dict[str, Any], *names: str) -> None:
    for name in names:
        if name in options:
            raise TypeError(
                f"{name}= would bypass the fake model. To use an HTTP client of your own, build it on "
                "transport=sdk.transport(llm) and pass it to the vendor's constructor."
            )


@functools.cache
def _unused_tls() -> ssl.SSLContext:
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
