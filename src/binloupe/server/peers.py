"""Which local user is at the other end of a TCP connection. Linux tells, through sock_diag(7)."""

import os
import socket
import struct
import sys
from contextlib import suppress

Endpoint = tuple[str, int]
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ANY = 0xFFFF_FFFF
_TCP_LISTEN = 10
_HEADER = struct.Struct("=IHHII")
_STATE_UID_INODE = struct.Struct("=xB62xII")
"""The fields of `inet_diag_msg` that matter here."""


def owner(client: Endpoint, server: Endpoint) -> int | None:
    """The user who made the client's socket, or None if that is not known."""
    if sys.platform != "linux":
        return None
    with suppress(OSError, struct.error):
        family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
        addresses = (socket.inet_pton(family, host) for host in (client[0], server[0]))
        request = (
            struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ANY)
            + struct.pack("!HH16s16s", client[1], server[1], *addresses)
            + struct.pack("=III", 0, _ANY, _ANY)
        )
        header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.settimeout(1)
            kernel.send(header + request)
            reply = kernel.recv(4096)
        if _HEADER.unpack_from(reply)[1] == _SOCK_DIAG_BY_FAMILY:
            state, uid, inode = _STATE_UID_INODE.unpack_from(reply, _HEADER.size)
            # A socket that has been closed has no inode and reads as root's. With none, a listener may answer.
            return int(uid) if inode and state != _TCP_LISTEN else None
    return None


def is_own(client: Endpoint, server: Endpoint) -> bool:
    found = owner(client, server)
    return found is not None and found == os.geteuid()


def can_tell(host: str, family: socket.AddressFamily) -> bool:
    """Tried on a connection of our own, since a container or a sandbox may keep the answer back."""
    with (
        suppress(OSError),
        socket.create_server((host, 0), family=family) as listener,
        socket.create_connection(listener.getsockname()[:2], timeout=5) as client,
    ):
        return is_own(client.getsockname()[:2], client.getpeername()[:2])
    return False
