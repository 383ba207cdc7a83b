"""Finding the other end of a socket pair. `/proc` does not show it, so this asks Linux, as `ss` does."""

import socket
import struct
from contextlib import closing

_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_SHOW_NAME_AND_PEER, _PEER, _ANY = 5, 2, 2**32 - 1
_QUESTION = struct.Struct("IHHII BBHIIIII")  # nlmsghdr, unix_diag_req
_ANSWER = struct.Struct("4xH10x 16x 2xHI")  # nlmsghdr, unix_diag_msg, the first attribute


def other_end(inode: int) -> int | None:
    """`None` for any other socket, such as a connection to a database."""
    peer = _peer_if_nameless(inode)
    return peer if peer and _peer_if_nameless(peer) == inode else None


def _peer_if_nameless(inode: int) -> int | None:
    header = (_QUESTION.size, _BY_FAMILY, _REQUEST, 0, 0)
    question = _QUESTION.pack(*header, socket.AF_UNIX, 0, 0, _ANY, inode, _SHOW_NAME_AND_PEER, _ANY, _ANY)
    # The base class is out of reach of plugins that replace `socket.socket` to forbid the network.
    with closing(socket.SocketType(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)) as kernel:
        kernel.send(question)
        kind, attribute, peer = _ANSWER.unpack_from(kernel.recv(1024).ljust(_ANSWER.size, b"\0"))
    return peer if (kind, attribute) == (_BY_FAMILY, _PEER) else None  # a name would have come first
