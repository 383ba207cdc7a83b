"""Serving a fake model on a loopback port, with Hypercorn."""

from __future__ import annotations

import functools
import math
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import trio

from .._core.lifecycle import lone_failure_nursery
from .._core.llm import FakeLLM
from .._core.ports import Port
from .._core.sites import Site, direct_caller, remote_site
from .._data.extras import need
from ._asgi import AsgiRequest, Message
from ._intercept import LISTENING
from ._processes import watch_processes
from ._transport import check_llm

__tracebackhide__ = True

_HOST = "127.0.0.1"


def listen(llm: FakeLLM) -> AbstractAsyncContextManager[str]:
    """`async with` this to serve `llm` on a loopback port. It gives a URL like `http://127.0.0.1:40123`.

    Requests are routed by the end of their path, so that is every SDK's base URL, with or without `/v1`.
    A body may be up to 64 MiB. Leaving closes every connection, and abandons the calls that are under way.
    """
    check_llm(llm)
    need("hypercorn", "server")
    return _listen(llm, direct_caller())


@asynccontextmanager
async def _listen(llm: FakeLLM, site: Site) -> AsyncIterator[str]:
    [listener] = await trio.open_tcp_listeners(0, host=_HOST)
    with listener.socket, watch_processes(llm._world, listener.socket) as port:
        LISTENING.add(address := "{}:{}".format(*port.address))
        try:
            async with lone_failure_nursery() as nursery:
                converse = functools.partial(_converse, llm, port, site)
                nursery.start_soon(trio.serve_listeners, converse, [listener])
                yield f"http://{address}"
        finally:
            LISTENING.discard(address)


@functools.cache
def _config() -> Any:
    from hypercorn.config import Config

    # Its other timeouts are off by default. This one would run on virtual time.
    return Config.from_mapping(
        keep_alive_timeout=math.inf, errorlog=None, include_date_header=False, include_server_header=False
    )


async def _converse(llm: FakeLLM, port: Port, site: Site, stream: trio.SocketStream) -> None:
    # Hypercorn is given one connection at a time, since an ASGI app has no way to break one.
    from hypercorn.trio.tcp_server import TCPServer
    from hypercorn.trio.worker_context import WorkerContext

    async def app(scope: Message, receive: Any, send: Any, *_: object) -> None:
        await AsgiRequest(llm, port, stream, scope, receive, send).handle()

    async def close_at_the_end() -> None:
        try:
            await trio.sleep_forever()
        finally:
            stream.socket.close()  # Hypercorn shields its writes, which block if the client does not read

    remote_site.set(site)
    untyped: Any = TCPServer
    async with trio.open_nursery() as nursery:
        nursery.start_soon(close_at_the_end)
        await untyped(app, _config(), WorkerContext(None), {}, stream).run()
        nursery.cancel_scope.cancel()
