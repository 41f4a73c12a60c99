"""Keeps a command from changing the mode, owner, times or extended attributes of the user's files.

Landlock has no rule for these.
"""

import errno
import os

_CURRENT_FOLDER, _NO_FOLLOW = -100, 0x100
_LONGEST_PATH = 4096
_BY_DESCRIPTOR = ("fchmod", "fchown", "fsetxattr", "fremovexattr")
_ON_THE_LINK = ("lchown", "lsetxattr", "lremovexattr")
_FLAGS_AT = {"fchownat": 4, "utimensat": 3, "fchmodat2": 3, "setxattrat": 2, "removexattrat": 2}
_FROM_A_FOLDER = (*_FLAGS_AT, "fchmodat", "futimesat")


def decide(call: str, process: int, memory: int, arguments: list[int], writable: list[str]) -> int:
    """0 to let the call go on, or else an errno. `memory` is the process's, open for reading."""
    try:
        opened = _open(call, process, memory, arguments)
    except OSError as error:  # Such as a missing file. The call would fail in the same way.
        return error.errno or errno.EPERM
    try:
        file = os.readlink(f"/proc/self/fd/{opened}")
    finally:
        os.close(opened)
    is_inside = file.startswith(tuple(f"{folder}/" for folder in writable))
    is_own_folder = file in writable and not file.startswith("/dev/")
    has_no_path = not file.startswith("/") or file.startswith("/memfd:")
    return 0 if is_inside or is_own_folder or has_no_path else errno.EPERM


def _open(call: str, process: int, memory: int, arguments: list[int]) -> int:
    """The file that the call is about, found as the kernel will find it."""
    if call in _BY_DESCRIPTOR:
        descriptor, text = arguments[0], 0
    else:
        descriptor, text = arguments[:2] if call in _FROM_A_FOLDER else (_CURRENT_FOLDER, arguments[0])
    descriptor = (descriptor + 2**31) % 2**32 - 2**31  # A C int, in a wider register.
    start = f"/proc/{process}/" + ("cwd" if descriptor == _CURRENT_FOLDER else f"fd/{descriptor}")
    name = os.fsdecode(os.pread(memory, _LONGEST_PATH, text).partition(b"\0")[0]) if text else ""
    for own, theirs in (("/proc/self/", ""), ("/proc/thread-self/", ""), ("/dev/fd/", "fd/")):
        if name.startswith(own):
            name = f"/proc/{process}/{theirs}{name.removeprefix(own)}"
    on_the_link = call in _ON_THE_LINK or (call in _FLAGS_AT and arguments[_FLAGS_AT[call]] & _NO_FOLLOW)
    path = os.path.join(start, name) if name else start
    return os.open(path, os.O_PATH | (os.O_NOFOLLOW if name and on_the_link else 0))
