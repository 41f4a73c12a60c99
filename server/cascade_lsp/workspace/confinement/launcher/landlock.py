"""Limits what a command may read and write, where it cannot be given namespaces."""

import os
import stat
import struct

from cascade_lsp.workspace.confinement.launcher.kernel import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF, _PATH_BENEATH = 444, 445, 446, 1
_OLDEST_VERSION = 3
"""Before it, any file could be truncated."""
_WRITE_FILE, _READ_FILE, _TRUNCATE = 1 << 1, 1 << 2, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_CHANGE_FOLDER = (1 << 14) - (1 << 4)
_ON_FILES = _READ_FILE | _WRITE_FILE | _TRUNCATE
_SCOPED_SINCE, _OWN_ABSTRACT_SOCKETS, _OWN_SIGNALS = 6, 1, 2


def restrict(writable: list[str], hidden: list[str], sockets: bool) -> None:
    version = call("syscall", _CREATE_RULESET, None, 0, 1)
    if version < _OLDEST_VERSION:
        raise OSError(0, "it needs Linux 6.2 or newer")
    scope = _OWN_SIGNALS | (0 if sockets else _OWN_ABSTRACT_SOCKETS) if version >= _SCOPED_SINCE else 0
    handled = struct.pack("3Q", _ON_FILES | _CHANGE_FOLDER, 0, scope)
    rules = call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    _allow_reading(rules, "", hidden)
    for path in writable:
        _allow(rules, path, _ON_FILES | _CHANGE_FOLDER & ~_MAKE_DEVICES)
    call("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)


def _allow_reading(rules: int, path: str, hidden: list[str]) -> None:
    """Landlock has no rule that forbids, so all that lies beside the way to a hidden path is allowed."""
    if path in hidden:
        return
    below = [other for other in hidden if other.startswith(f"{path}/")]
    if not below:
        _allow(rules, path or "/", _READ_FILE)
    elif os.access(path or "/", os.R_OK):
        for name in os.listdir(path or "/"):
            _allow_reading(rules, f"{path}/{name}", below)


def _allow(rules: int, path: str, access: int) -> None:
    try:
        place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    if not stat.S_ISDIR(os.fstat(place).st_mode):
        access &= _ON_FILES
    call("syscall", _ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", access, place), 0)
    os.close(place)
