"""The calls to Linux that Python does not wrap."""

import ctypes
import os
import struct

SET_PARENT_DEATH_SIGNAL, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVILEGES = 1, 36, 38
_CAPABILITIES_VERSION = 0x20080522
# What root needs to run a test suite: to use files, to become another user, and to listen on a low port.
_ORDINARY_CAPABILITIES = sum(1 << number for number in (0, 1, 3, 4, 5, 6, 7, 10))

_libc = ctypes.CDLL(None, use_errno=True)

Argument = int | str | bytes | ctypes.Array[ctypes.c_char] | None


def call(name: str, *arguments: Argument) -> int:
    """A function of the C library. Raises OSError if it fails."""
    converted = [
        ctypes.c_long(value)
        if isinstance(value, int)
        else os.fsencode(value)
        if isinstance(value, str)
        else value
        for value in arguments
    ]
    result: int = getattr(_libc, name)(*converted)
    if result == -1:
        about = " ".join([name, *(value for value in arguments if isinstance(value, str))])
        raise OSError(ctypes.get_errno(), f"{about}: {os.strerror(ctypes.get_errno())}")
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def drop_capabilities() -> None:
    """Root would otherwise keep the right to undo the confinement."""
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_VERSION, 0))
    held = ctypes.create_string_buffer(24)
    call("capget", header, held)
    kept = struct.unpack("6I", held.raw)[1] & _ORDINARY_CAPABILITIES
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
