"""Has the kernel pause a command at certain calls, and ask us whether each may go on."""

from __future__ import annotations

import ctypes
import errno
import os
import struct

from cascade_lsp.workspace.confinement.launcher import TYPE_CHECKING
from cascade_lsp.workspace.confinement.launcher.kernel import call

if TYPE_CHECKING:
    from collections.abc import Callable, Collection

    Decide = Callable[[str, int, int, list[int]], int]
    """From the call's name, the process, its open memory and the arguments: 0 to go on, or else an errno."""

# Each machine's code for its calls, and its number for `seccomp`. The tables below follow this order.
_MACHINES = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}
CONNECTING = {"bind": (49, 200), "connect": (42, 203)}
SENDING = {"sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269)}
SETTING_ATTRIBUTES = {
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "lchown": (94, None),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "setxattrat": (463, 463),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "removexattrat": (466, 466),
}
_IO_URING_SETUP, _OTHER_ABI = 425, 0x40000000
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _SIXTH_ARGUMENT = 0, 4, 56
_ALLOW, _ASK, _UNSUPPORTED = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS
_SET_FILTER, _NEW_LISTENER, _UNINTERRUPTED = 1, 1 << 3, 1 << 5
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1


def install(calls: Collection[str], strict: bool) -> int:
    """Returns what to `answer` on. `strict` also closes the other ways to make those calls."""
    if os.uname().machine not in _MACHINES:
        raise OSError(errno.ENOSYS, f"calls cannot be watched on {os.uname().machine}")
    architecture, seccomp = _MACHINES[os.uname().machine]
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture)]
    program += [(_RETURN, 0, 0, _UNSUPPORTED if strict else _ALLOW), (_LOAD, 0, 0, _NUMBER)]
    if strict:
        for test, number in ((_IF_EQUAL, _IO_URING_SETUP), (_IF_AT_LEAST, _OTHER_ABI)):
            program += [(test, 0, 1, number), (_RETURN, 0, 0, _UNSUPPORTED)]
    for number, name in _names().items():
        if name == "sendto" and name in calls:
            # An ordinary `send` is `sendto` with an address of no length.
            program += [(_IF_EQUAL, 0, 4, number), (_LOAD, 0, 0, _SIXTH_ARGUMENT), (_IF_EQUAL, 1, 0, 0)]
            program += [(_RETURN, 0, 0, _ASK), (_RETURN, 0, 0, _ALLOW)]
        elif name in calls:
            program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _ASK)]
    program += [(_RETURN, 0, 0, _ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return call("syscall", seccomp, _SET_FILTER, _NEW_LISTENER | _UNINTERRUPTED, header)


def answer(listener: int, decide: Decide, unreadable: int) -> None:
    """Never returns. `unreadable` is the answer for a process that we may not look into."""
    names = _names()
    while True:
        question = ctypes.create_string_buffer(80)
        try:
            call("ioctl", listener, _RECEIVE, question)
            key, process, number, *arguments = struct.unpack("QI4xi12x6Q", question.raw)
            try:
                with open(f"/proc/{process}/mem", "rb", buffering=0) as memory:
                    error = decide(names[number], process, memory.fileno(), arguments)
            except (OSError, ValueError, OverflowError, struct.error):
                error = unreadable
            call("ioctl", listener, _SEND, struct.pack("QqiI", key, 0, -error, 0 if error else _CONTINUE))
        except OSError:  # The process was killed meanwhile.
            continue


def _names() -> dict[int, str]:
    """By their numbers on this machine."""
    column = list(_MACHINES).index(os.uname().machine)
    calls = {**CONNECTING, **SENDING, **SETTING_ATTRIBUTES}
    return {number: name for name, numbers in calls.items() if (number := numbers[column]) is not None}
