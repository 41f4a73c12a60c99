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
    file = _file(call, process, memory, arguments)
    # Of /dev, only what is inside a writable folder can be the command's own.
    is_own = (file in writable and not file.startswith("/dev/")) or file.startswith(
        tuple(f"{folder}/" for folder in writable)
    )
    # What has no path is a pipe or the like, or is missing, which the kernel will say.
    return 0 if is_own or not os.path.lexists(file) else errno.EPERM


def _file(call: str, process: int, memory: int, arguments: list[int]) -> str:
    if call in _BY_DESCRIPTOR:
        descriptor, text = arguments[0], 0
    else:
        descriptor, text = arguments[:2] if call in _FROM_A_FOLDER else (_CURRENT_FOLDER, arguments[0])
    descriptor = (descriptor + 2**31) % 2**32 - 2**31  # A C int, in a wider register.
    start = f"/proc/{process}/" + ("cwd" if descriptor == _CURRENT_FOLDER else f"fd/{descriptor}")
    name = os.fsdecode(os.pread(memory, _LONGEST_PATH, text).partition(b"\0")[0]) if text else ""
    if not name:
        return os.path.join("/proc", os.readlink(start))
    for own, theirs in (("/proc/self/", ""), ("/proc/thread-self/", ""), ("/dev/fd/", "fd/")):
        if name.startswith(own):
            name = f"/proc/{process}/{theirs}{name.removeprefix(own)}"
    folder, last = os.path.split(os.path.join(start, name))
    on_the_link = call in _ON_THE_LINK or (call in _FLAGS_AT and arguments[_FLAGS_AT[call]] & _NO_FOLLOW)
    if on_the_link and last not in ("", ".", ".."):
        return os.path.join(os.path.realpath(folder), last)
    return os.path.realpath(os.path.join(folder, last))
