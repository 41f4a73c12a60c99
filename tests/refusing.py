"""Runs a command on a kernel that refuses some calls, as a container's or a hardened system's does.

python refusing.py unshare,landlock COMMAND...
"""

import ctypes
import errno
import os
import struct
import sys

WITHOUT_NAMESPACES = (sys.executable, "-I", "-S", __file__, "unshare")
WITHOUT_CONFINEMENT = (sys.executable, "-I", "-S", __file__, "unshare,landlock")


def refuse(names):
    numbers = {"unshare": 272 if os.uname().machine == "x86_64" else 97, "landlock": 444}
    load_number, if_equal, give, fail, allow = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
    program = [(load_number, 0, 0, 0)]
    for name in names:
        program += [(if_equal, 0, 1, numbers[name]), (give, 0, 0, fail | errno.EPERM)]
    program += [(give, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    prctl, no_new_privileges, seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(no_new_privileges, *map(ctypes.c_long, (1, 0, 0, 0))) == 0
    assert prctl(seccomp, ctypes.c_long(2), struct.pack("HP", len(program), ctypes.addressof(code))) == 0


if __name__ == "__main__":
    refuse(sys.argv[1].split(","))
    os.execvp(sys.argv[2], sys.argv[2:])
