"""Every private name of an SDK or an HTTP library that the library relies on."""

import inspect
import math
import pkgutil
import sys
import time
from collections.abc import Awaitable, Callable
from traceback import walk_tb
from typing import Any, TypeAlias

from .._core.patches import Change, Patches
from .._core.world import World
from .._data.extras import need
from ._bridge import sleep


def _inline(function: Callable[..., object]) -> Callable[..., Awaitable[object]]:
    async def call(*args: object, **kwargs: object) -> object:
        return function(*args, **kwargs)

    return call


class _RetryTime:
    """The `time` module, as a sync client's retry loop sees it."""

    sleep = staticmethod(sleep)

    def __getattr__(self, name: str) -> Any:
        return getattr(time, name)


def _pass_scripted_errors(wrap: Callable[[Any, Any, Exception], Any]) -> Callable[[Any, Any, Exception], Any]:
    """Anthropic's client would retry a harness error as a connection error. The others raise it as it is."""

    def make_connection_error(client: Any, request: Any, cause: Exception) -> Any:
        ours = any(
            frame.f_globals.get("__package__") == __package__ for frame, _ in walk_tb(cause.__traceback__)
        )
        if ours and not isinstance(cause, sys.modules["httpx2"].RequestError):
            raise cause
        return wrap(client, request, cause)

    return make_connection_error


# A path starts at the package, so that a module which has moved is missed as loudly as any other name.
_STAINLESS: dict[str, Change] = {
    "_base_client.asyncify": lambda _: _inline,
    "_base_client.time": lambda _: _RetryTime(),
}
_STEADY = Patches(
    {
        "openai": _STAINLESS,
        "anthropic": _STAINLESS,
        "anthropic._base_client": {"BaseClient._make_connection_error": _pass_scripted_errors},
        "urllib3.util.retry": {"time": lambda _: _RetryTime()},
        "tenacity": {"nap.time": lambda _: _RetryTime()},
    }
)


def steady_sdks(world: World) -> None:
    """Until the test ends, keep the SDKs from starting threads and from sleeping for real.

    Each OpenAI or Anthropic client, and each copy of one, looks up the platform in a thread on its first
    request. The clock would wait for it, but task order would then depend on when the thread finished.
    """
    if _STEADY.hold(world):
        world.cleanup.callback(_STEADY.release, world)


def _prefer_httpx(uses_aiohttp: Callable[[Any], bool]) -> Callable[[Any], bool]:
    # The constructor, which sets `_retry` last, is told the truth, so the client still works afterwards.
    return lambda client: not hasattr(client, "_retry") and uses_aiohttp(client)


def _allow_trio(client_for_loop: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def choose(client: Any) -> Any:
        try:
            sys.modules["asyncio"].get_running_loop()
        except RuntimeError:
            return super(sys.modules["google.genai._api_client"]._PerLoopAsyncClientMixin, client)
        return client_for_loop(client)

    return choose


SELF_BUILT_GEMINI: dict[str, dict[str, Change]] = {
    "google.genai._api_client": {
        "BaseApiClient._use_aiohttp": _prefer_httpx,
        "_PerLoopAsyncClientMixin._client_for_running_loop": _allow_trio,
    }
}
"""Left to itself, Gemini's client picks aiohttp if that is installed, and needs an asyncio loop."""

AIOHTTP_TRANSPORTS = {
    "openai._vendor.httpx_aiohttp.transport": "AiohttpTransport.handle_async_request",
    "anthropic._vendor.httpx_aiohttp.transport": "AiohttpTransport.handle_async_request",
    "litellm.llms.custom_httpx.aiohttp_transport": "LiteLLMAiohttpTransport.handle_async_request",
    "httpx_aiohttp.transport": "AiohttpTransport.handle_async_request",
}
"""Where the httpx transports that are built on aiohttp send, by module."""


def reconnects(transport: object) -> list[float]:
    """The waits of an httpx transport that was given `retries=`. One that sends with aiohttp has no pool."""
    pool = getattr(transport, "_pool", None)
    return [0.25 * 2**attempt if attempt else 0 for attempt in range(getattr(pool, "_retries", 0))]


GEMINI_LOGGER = "google_genai._api_client"


def destination(connection: Any) -> tuple[str, int]:
    """The host and port that an `http.client` connection leads to, beyond any proxy."""
    if connection._tunnel_host:
        return connection._tunnel_host, connection._tunnel_port
    return connection.host, connection.port


Server: TypeAlias = Callable[[Callable[..., Awaitable[None]], object], Awaitable[None]]


def hypercorn_server() -> Server:
    """What serves an ASGI app on one connection. Hypercorn's public `serve` gives no way to break one."""
    need("hypercorn", "server")
    from hypercorn.config import Config

    # Its other timeouts are off by default. This one would run on virtual time.
    config = Config.from_mapping(
        keep_alive_timeout=math.inf, errorlog=None, include_date_header=False, include_server_header=False
    )
    try:
        server = pkgutil.resolve_name("hypercorn.trio.tcp_server:TCPServer")
        context = pkgutil.resolve_name("hypercorn.trio.worker_context:WorkerContext")
        inspect.signature(server).bind(app=None, config=config, context=context(None), state={}, stream=None)
    except (ImportError, AttributeError, TypeError) as error:
        raise RuntimeError(
            f"trio_llm_harness does not work with the installed version of hypercorn: {error}. "
            "Upgrade trio_llm_harness, or install another version."
        ) from error
    return lambda app, stream: server(app=app, config=config, context=context(None), state={}, stream=stream)
