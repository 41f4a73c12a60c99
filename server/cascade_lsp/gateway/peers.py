"""Finds out whether the other end of a loopback connection belongs to the account that runs the gateway."""

import asyncio
import contextlib
import os
import socket
import struct
import sys
from collections import deque
from collections.abc import Iterable
from typing import Any

Address = tuple[str, int]

# From linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ANY = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")
_recent_pids: deque[int] = deque(maxlen=8)
"""Processes that connected lately. They are searched first."""


async def is_own(peer: Address, local: Address) -> bool:
    """False also if the owner cannot be found, as for a program that has already closed its socket."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # Some sandboxes, and WSL 1, have no such look-up.
            if (uid := kernel_owner(peer, local)) is not None:
                return uid == os.geteuid()
    return await asyncio.to_thread(is_in_own_process, peer, local)


def kernel_owner(peer: Address, local: Address) -> int | None:
    """The user id of the peer's socket, from one hash look-up in the Linux kernel."""
    family = socket.AF_INET6 if ":" in peer[0] else socket.AF_INET
    ports = struct.pack("!HH", peer[1], local[1])
    hosts = b"".join(socket.inet_pton(family, host).ljust(16, b"\0") for host, _ in (peer, local))
    request = struct.pack("=BBxxI4s32sIII", family, socket.IPPROTO_TCP, _ANY, ports, hosts, 0, _ANY, _ANY)
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + request)
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    found_ports, uid, inode = struct.unpack_from("=4x4s56xII", answer, _HEADER.size)
    # With no such connection the kernel may answer with a listener. A closed socket reads as root's.
    return int(uid) if found_ports == ports and inode else None


def is_in_own_process(peer: Address, local: Address) -> bool:
    """For every system: searches the sockets of the user's own processes, which needs no privilege."""
    import psutil

    def holds(connections: Iterable[Any]) -> list[Any]:
        return [c for c in connections if (_plain(c.laddr), _plain(c.raddr)) == (peer, local)]

    me = psutil.Process().username()
    if sys.platform == "win32":  # Windows lists every connection with its process, in one call.
        pids = [connection.pid for connection in holds(psutil.net_connections("tcp")) if connection.pid]
    else:
        pids = [*_recent_pids.copy(), *reversed(psutil.pids())]
    for pid in dict.fromkeys(pids):
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.username() == me and holds(process.net_connections("tcp")):
                if pid not in _recent_pids.copy():
                    _recent_pids.appendleft(pid)
                return True
    return False


def _plain(address: Any) -> Address | None:
    """Some runtimes reach an IPv4 address through an IPv6 socket."""
    return (address.ip.removeprefix("::ffff:"), address.port) if address else None
