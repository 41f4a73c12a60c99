"""Lets a command reach the servers that it has started, and no others. Notes the others that it tries."""

from __future__ import annotations

import errno
import os
import struct
import sys

from cascade_lsp.workspace.confinement.launcher import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

_UNSPECIFIED, _UNIX, _IPV4, _IPV6, _NETLINK = 0, 1, 2, 10, 16
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"
_LISTENING = b"0A"
_LONGEST_ADDRESS = 128


class SocketRules:
    def __init__(self, writable: list[str] | None, network: bool, note: Callable[[str, str], None]) -> None:
        """`writable` is None in namespaces. With `network`, only Unix sockets are guarded."""
        self._writable, self._network, self._note = writable, network, note
        self._bound: set[bytes] = set()
        self._own: set[int | str] = set()
        """Ports, and the names of Unix sockets."""

    def decide(self, call: str, process: int, memory: int, arguments: list[int]) -> int:
        socket, address = arguments[0], _address(call, memory, arguments)
        family = int.from_bytes(address[:2], sys.byteorder)
        if family == _UNIX:
            return self._unix(call, _name(process, address[2:]))
        if self._network:
            return 0
        if family not in (_IPV4, _IPV6):
            return 0 if family in (_UNSPECIFIED, _NETLINK) else errno.EACCES
        port = int.from_bytes(address[2:4])
        if call != "bind":
            host = address[4:8] if family == _IPV4 else address[8:24].removeprefix(_IPV4_IN_IPV6)
            return self._internet(host, port)
        if self._writable is None:
            self._own.add(port)
        else:  # The call may yet fail because a server of the user's has the port.
            self._bound.add(os.readlink(b"/proc/%d/fd/%d" % (process, socket))[len("socket:[") : -1])
        return 0

    def _unix(self, call: str, name: str) -> int:
        if call == "bind":
            self._own.add(name)
            return 0
        if name.startswith("\0"):
            has_own_network = self._writable is None and not self._network
            return 0 if has_own_network or name in self._own else errno.ECONNREFUSED
        if not os.path.exists(name):
            return errno.ENOENT
        if name not in self._own:
            self._note("socket", name)
        if self._writable is None:
            # All that can be written is an overlay or new, and no outside socket works through an overlay.
            is_own = not os.statvfs(name).f_flag & os.ST_RDONLY
        else:
            is_own = name.startswith(tuple(f"{folder}/" for folder in self._writable))
        return 0 if is_own else errno.ECONNREFUSED

    def _internet(self, host: bytes, port: int) -> int:
        is_local = not any(host) or (host[0] == 127 if len(host) == 4 else int.from_bytes(host) == 1)
        if is_local and self._writable is not None and port not in self._own:
            servers = listeners(port)
            if servers and servers <= self._bound:
                self._own.add(port)
        if is_local and port in self._own:
            return 0
        self._note("port" if is_local else "host", str(port))
        return 0 if self._writable is None else errno.ECONNREFUSED if is_local else errno.ENETUNREACH


def listeners(port: int) -> set[bytes]:
    """The inodes of the sockets that take connections or datagrams on a port."""
    found = set()
    for table in ("tcp", "tcp6", "udp", "udp6"):
        if os.path.exists(f"/proc/self/net/{table}"):
            with open(f"/proc/self/net/{table}", "rb") as rows:
                for row in map(bytes.split, rows):
                    if row[1].endswith(b":%04X" % port) and (row[3] == _LISTENING or "udp" in table):
                        found.add(row[9])
    return found


def _address(call: str, memory: int, arguments: list[int]) -> bytes:
    start, length = arguments[4:] if call == "sendto" else arguments[1:3]
    if call in ("sendmsg", "sendmmsg"):
        start, length = struct.unpack("QI", os.pread(memory, 12, start))
    return os.pread(memory, min(length & 0xFFFFFFFF, _LONGEST_ADDRESS), start) if start else b""


def _name(process: int, raw: bytes) -> str:
    if raw[:1] in (b"", b"\0"):
        return "\0" + os.fsdecode(raw)
    path = os.fsdecode(raw.partition(b"\0")[0]).replace("/proc/self/", f"/proc/{process}/")
    return os.path.realpath(os.path.join(f"/proc/{process}/cwd", path))
