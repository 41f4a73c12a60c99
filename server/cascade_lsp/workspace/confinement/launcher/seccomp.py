"""Has the kernel pause a command each time that it names a socket's address, and ask us."""

import ctypes
import errno
import os
import struct
from collections.abc import Callable

from cascade_lsp.workspace.confinement.launcher.kernel import call

_NAMES = ("seccomp", "bind", "connect", "sendto", "sendmsg", "sendmmsg")
_MACHINES = {
    "x86_64": (0xC000003E, (317, 49, 42, 44, 46, 307)),
    "aarch64": (0xC00000B7, (277, 200, 203, 206, 211, 269)),
}
_IO_URING_SETUP, _OTHER_ABI = 425, 0x40000000
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _SIXTH_ARGUMENT = 0, 4, 56
_ALLOW, _ASK, _UNSUPPORTED = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS
_SET_FILTER, _NEW_LISTENER, _UNINTERRUPTED = 1, 1 << 3, 1 << 5
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_LONGEST_ADDRESS = 128

Decide = Callable[[str, int, int, bytes], int]
"""From the call's name, the process, the socket and the address: 0 to let it go on, or else an errno."""


def install(strict: bool) -> int:
    """Returns what to `answer` on. `strict` also closes every way to send that does not use `connect`."""
    if os.uname().machine not in _MACHINES:
        raise OSError(errno.ENOSYS, f"sockets cannot be watched on {os.uname().machine}")
    architecture, numbers = _MACHINES[os.uname().machine]
    seccomp, bind, connect, sendto, sendmsg, sendmmsg = numbers
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture)]
    program += [(_RETURN, 0, 0, _UNSUPPORTED if strict else _ALLOW), (_LOAD, 0, 0, _NUMBER)]
    for number in (bind, connect, sendmsg, sendmmsg) if strict else (bind, connect):
        program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _ASK)]
    if strict:
        for test, number in ((_IF_EQUAL, _IO_URING_SETUP), (_IF_AT_LEAST, _OTHER_ABI)):
            program += [(test, 0, 1, number), (_RETURN, 0, 0, _UNSUPPORTED)]
        # An ordinary `send` is `sendto` with an address of no length.
        program += [(_IF_EQUAL, 0, 3, sendto), (_LOAD, 0, 0, _SIXTH_ARGUMENT), (_IF_EQUAL, 1, 0, 0)]
        program += [(_RETURN, 0, 0, _ASK)]
    program += [(_RETURN, 0, 0, _ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return call("syscall", seccomp, _SET_FILTER, _NEW_LISTENER | _UNINTERRUPTED, header)


def answer(listener: int, decide: Decide, unreadable: int) -> None:
    """Never returns. `unreadable` is the answer for a process that we may not look into."""
    names = dict(zip(_MACHINES[os.uname().machine][1], _NAMES, strict=True))
    while True:
        question = ctypes.create_string_buffer(80)
        try:
            call("ioctl", listener, _RECEIVE, question)
            key, process, number, *arguments = struct.unpack("QI4xi12x6Q", question.raw)
            try:
                address = _address(process, names[number], arguments)
                error = decide(names[number], process, arguments[0], address)
            except (OSError, ValueError, OverflowError, struct.error):
                error = unreadable
            call("ioctl", listener, _SEND, struct.pack("QqiI", key, 0, -error, 0 if error else _CONTINUE))
        except OSError:  # The process was killed meanwhile.
            continue


def _address(process: int, name: str, arguments: list[int]) -> bytes:
    memory = os.open(f"/proc/{process}/mem", os.O_RDONLY)
    try:
        start, length = arguments[4:] if name == "sendto" else arguments[1:3]
        if name in ("sendmsg", "sendmmsg"):
            start, length = struct.unpack("QI", os.pread(memory, 12, start))
        return os.pread(memory, min(length & 0xFFFFFFFF, _LONGEST_ADDRESS), start) if start else b""
    finally:
        os.close(memory)
