"""Telling the sockets whose other end belongs to this Trio run from those that lead outside."""

from __future__ import annotations

import gc
import os
import socket
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import trio

from . import procfs, socket_pairs


class Ends(NamedTuple):
    inode: int
    local: object
    peer: object
    """It is `None` for a listening socket."""


def ends_of(waited_on: Any) -> Ends | None:
    """For a file descriptor or its owner. `None` unless that is a connected or a listening socket."""
    try:
        fd = waited_on if isinstance(waited_on, int) else waited_on.fileno()
        status = os.fstat(fd)
        if not stat.S_ISSOCK(status.st_mode):
            return None
        sock = socket.socket(fileno=fd) if isinstance(waited_on, int) else waited_on
        try:
            listening = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
            return Ends(status.st_ino, sock.getsockname(), None if listening else sock.getpeername())
        finally:
            if sock is not waited_on:
                sock.detach()
    except (OSError, AttributeError, ValueError):
        return None


class Pairs:
    def __init__(self) -> None:
        self._known: dict[Ends, bool] = {}

    def is_in_run(self, ends: Ends, awaited: Iterable[Ends]) -> bool:
        if ends not in self._known:
            # Trio keeps no list of its sockets, so one that no task waits on has to be found on the heap.
            self._known[ends] = _has_peer(ends, awaited) or (_is_local(ends) and _has_peer(ends, _of_trio()))
        return self._known[ends]


def _has_peer(ends: Ends, others: Iterable[Ends]) -> bool:
    if not (ends.local or ends.peer):  # a socket pair has no names
        with suppress(OSError):
            peer = socket_pairs.other_end(ends.inode) if procfs.AVAILABLE else None
            return any(other.inode == peer for other in others)
        return False
    return any(other.local == ends.peer and other.peer in (None, ends.local) for other in others)


def _is_local(ends: Ends) -> bool:
    return (
        not (isinstance(ends.local, tuple) and isinstance(ends.peer, tuple)) or ends.local[0] == ends.peer[0]
    )


def _of_trio() -> list[Ends]:
    kinds = tuple(trio.socket.SocketType.__subclasses__())
    return [ends for sock in gc.get_referrers(*kinds) if type(sock) in kinds and (ends := ends_of(sock))]
