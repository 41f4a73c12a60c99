"""The two spellings of a Windows path. Only the one that starts with `\\\\?\\` can pass 260 characters."""

import ntpath
import re

_PREFIX = "\\\\?\\"


def plain(path: str) -> str:
    """The usual spelling, for comparing paths. A link's target is read back in the long one."""
    if path.upper().startswith(f"{_PREFIX}UNC\\"):
        return "\\" + path[len(f"{_PREFIX}UNC") :]
    return path[len(_PREFIX) :] if re.match(r"\\\\\?\\[A-Za-z]:", path) else path


def extended(path: str) -> str:
    """The long spelling, for opening files. Anything but an absolute Windows path stays as it is."""
    if re.match(r"[A-Za-z]:[\\/]", path):
        return _PREFIX + ntpath.normpath(path)
    if re.match(r"\\\\[^?.]", path):
        return f"{_PREFIX}UNC{ntpath.normpath(path)[1:]}"
    return path
