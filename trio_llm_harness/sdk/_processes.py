"""Keeping track of the clients of `listen`, and reporting one that blocks the thread that would answer it."""

from __future__ import annotations

import functools
import itertools
import selectors
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import trio

from .._core.patches import Patches
from .._core.ports import Port, is_alive
from .._core.sites import quote, user_caller
from .._core.world import World
from .._data.failures import HarnessError
from ._unwaiting import USE_A_THREAD

__tracebackhide__ = True

_LOOK_EVERY = 0.5
_SENT_AT_ONCE = 4096

_open: dict[Port, tuple[World, trio.socket.SocketType]] = {}


@contextmanager
def watch_processes(world: World, listener: trio.socket.SocketType) -> Iterator[Port]:
    port = Port(listener.getsockname())
    _PATCHES.hold(port)
    _open[port] = world, listener
    world.watch.outside.ports.append(port)
    try:
        yield port
    finally:
        world.watch.outside.ports.remove(port)
        del _open[port]
        _PATCHES.release(port)


def _noted(start: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(start)
    def __init__(process: Any, *args: Any, **kwargs: Any) -> None:
        start(process, *args, **kwargs)
        for port in _open.copy():
            port.processes.append(process)

    return __init__


def _watched_wait(wait: Callable[..., int]) -> Callable[..., int]:
    @functools.wraps(wait)
    def watched(process: Any, timeout: float | None = None) -> Any:
        if timeout is not None or not _blocked_ports():
            return wait(process, timeout)
        return _without_deadlock(process, lambda _: wait(process, _LOOK_EVERY))

    return watched


def _watched_communicate(communicate: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(communicate)
    def watched(process: Any, input: Any = None, timeout: float | None = None) -> Any:
        # An interrupted `communicate` may not send the rest of its input, so that case is left alone.
        if timeout is not None or not _blocked_ports() or len(input or "") > _SENT_AT_ONCE:
            return communicate(process, input, timeout)
        return _without_deadlock(process, lambda n: communicate(process, None if n else input, _LOOK_EVERY))

    return watched


def _blocked_ports() -> list[Port]:
    """Those that this thread serves."""
    me = threading.get_ident()
    return [port for port, (world, _) in _open.copy().items() if world.watch.outside.trio_thread == me]


def _without_deadlock(process: subprocess.Popen[Any], attempt: Callable[[int], Any]) -> Any:
    numbers = itertools.count()
    while True:
        with suppress(subprocess.TimeoutExpired):
            return attempt(next(numbers))
        for port in _blocked_ports():
            world, listener = _open[port]
            asked = port.waiting or listener.is_readable()
            if asked and [other for other in port.processes if is_alive(other)] == [process]:
                process.kill()
                process.wait(60)  # with a timeout, so this wait is not watched
                raise world.ledger.record(
                    HarnessError(
                        "the test blocks Trio's thread on a subprocess that is waiting for sdk.listen, so no "
                        f"answer can be sent. The process was killed.\n  at {quote(user_caller())}\n"
                        "Use `await trio.run_process(...)`, or wait in `trio.to_thread.run_sync`."
                    )
                )


def _watched_read(read: Callable[..., Any]) -> Callable[..., Any]:
    def watched(sock: socket.socket, *args: Any, **kwargs: Any) -> Any:
        for port in _blocked_ports() if sock.getblocking() else ():
            if _waits_on(sock, port):
                raise _open[port][0].ledger.record(
                    HarnessError(
                        "a blocking client was called on Trio's own thread, where sdk.listen runs, so no "
                        f"answer can be sent.\n  sent from {quote(user_caller())}\n{USE_A_THREAD}"
                    )
                )
        return read(sock, *args, **kwargs)

    return watched


def _waits_on(sock: socket.socket, port: Port) -> bool:
    """Whether it is connected to the port, and has nothing to read."""
    with suppress(OSError):
        if sock.getpeername() == port.address:
            with selectors.DefaultSelector() as selector:
                selector.register(sock, selectors.EVENT_READ)
                return not selector.select(_LOOK_EVERY)  # what has been sent may still be on its way
    return False


_PATCHES = Patches(
    {
        "subprocess": {
            "Popen.__init__": _noted,
            "Popen.wait": _watched_wait,
            "Popen.communicate": _watched_communicate,
        },
        "socket": {"socket.recv": _watched_read, "socket.recv_into": _watched_read},
    }
)
