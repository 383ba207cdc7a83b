"""Serving a fake model on a loopback port, with Hypercorn."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from typing import Any

import trio

from .._core.lifecycle import lone_failure_nursery
from .._core.llm import FakeLLM
from .._core.ports import Port
from .._core.sites import Site, direct_caller, remote_site
from ._asgi import AsgiRequest, Message
from ._certificates import load_certificates_lazily
from ._intercept import LISTENING
from ._private import Server, hypercorn_server, steady_sdks
from ._processes import watch_processes
from ._transport import check_llm

__tracebackhide__ = True

_HOST = "127.0.0.1"

_serving = ContextVar("serving", default=False)


def listen(llm: FakeLLM) -> AbstractAsyncContextManager[str]:
    """`async with` this to serve `llm` on a loopback port. It gives a URL like `http://127.0.0.1:40123`.

    Requests are routed by the end of their path, so that is every SDK's base URL, with or without `/v1`.
    A body may be up to 64 MiB. Leaving closes every connection, and abandons the calls that are under way.
    """
    check_llm(llm)
    server = hypercorn_server()
    steady_sdks(llm._world)
    load_certificates_lazily(llm._world)
    return _listen(llm, server, direct_caller())


@asynccontextmanager
async def _listen(llm: FakeLLM, server: Server, site: Site) -> AsyncIterator[str]:
    [listener] = await trio.open_tcp_listeners(0, host=_HOST)
    with listener.socket, watch_processes(llm._world, listener.socket) as port:
        address = "{}:{}".format(*port.address)
        LISTENING.update(names := {address, f"localhost:{port.address[1]}"})
        try:
            async with lone_failure_nursery() as nursery:
                nursery.start_soon(_accept, listener, functools.partial(_converse, llm, server, port), site)
                yield f"http://{address}"
        finally:
            LISTENING.difference_update(names)


def belongs_to_server(task: trio.lowlevel.Task) -> bool:
    return task.context.get(_serving, False)


async def _accept(
    listener: trio.SocketListener, converse: Callable[[trio.SocketStream], Awaitable[None]], site: Site
) -> None:
    _serving.set(True)
    remote_site.set(site)
    await trio.serve_listeners(converse, [listener])


async def _converse(llm: FakeLLM, server: Server, port: Port, stream: trio.SocketStream) -> None:
    async def app(scope: Message, receive: Any, send: Any, *_: object) -> None:
        await AsgiRequest(llm, port, stream, scope, receive, send).handle()

    async def close_at_the_end() -> None:
        try:
            await trio.sleep_forever()
        finally:
            stream.socket.close()  # Hypercorn shields its writes, which block if the client does not read

    async with trio.open_nursery() as nursery:
        nursery.start_soon(close_at_the_end)
        await server(app, stream)
        nursery.cancel_scope.cancel()
