"""Gives a command its own view of the files, and its own processes and network."""

import errno
import os
import stat
import struct

from cascade_lsp.workspace.confinement.launcher.kernel import call

_MOUNTS, _IPC, _USERS, _PROCESSES, _NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_NO_SUID_OR_DEVICES, _BIND, _RECURSIVE, _UNBINDABLE, _PRIVATE = 0x6, 0x1000, 0x4000, 0x20000, 0x40000
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _READ_ONLY, _DETACH = 442, -100, 0x8000, 1, 2
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1

Step = tuple[str, str, *tuple[str, ...]]
"""What to do, the path where the command will find it, and the step's own arguments."""


def enter(network: bool) -> None:
    """The next child is the first process of the new namespace."""
    flags = _MOUNTS | _IPC | _PROCESSES | (0 if network else _NETWORK)
    user, group = os.geteuid(), os.getegid()
    try:
        # Root needs no user namespace, and in one it could not use other users' files.
        call("unshare", flags)
    except PermissionError:
        call("unshare", flags | _USERS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "wb") as file:
                file.write(text.encode())
    if not network:
        socket = call("socket", 2, 2, 0)
        call("ioctl", socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        os.close(socket)


def build(folder: str, steps: list[Step]) -> None:
    """Starts from all the files, read-only, and mounts each step over that. `folder` is ours to use."""
    call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)
    root = f"{folder}/root"
    os.mkdir(root)
    _bind(root, "/", writable=False)
    # Or a later step, on a folder above this one, would copy all that is built so far.
    call("mount", None, root, None, _UNBINDABLE, None)
    for number, (action, path, *arguments) in enumerate(steps):
        try:
            _carry_out(action, root + path, arguments, f"{folder}/{number}")
        except FileNotFoundError:
            if action not in ("overlay", "read", "share", "copy", "hide") or os.path.exists(arguments[0]):
                raise  # Otherwise it was deleted after the plan was made.
    os.chdir(root)
    call("mount", None, ".", None, _PRIVATE, None)
    call("pivot_root", ".", ".")
    call("umount2", ".", _DETACH)


def _carry_out(action: str, target: str, arguments: list[str], spare: str) -> None:
    match action, arguments:
        case "overlay", [lower, upper]:
            try:
                _overlay(target, [lower], upper, spare)
            except OSError as error:  # Not every file system can be a layer.
                if error.errno == errno.ENOSPC:
                    raise
                _bind(target, lower, writable=False)
        case "merge", [lower, upper, *left_out]:
            _overlay(target, [_whiteouts(f"{spare}-mask", left_out), lower], upper, spare)
        case "read" | "share", [source]:
            _bind(target, source, writable=action == "share")
        case "hide", [_]:
            if os.path.isdir(target):
                _mount(target, "tmpfs", "mode=700")
            elif os.path.exists(target):
                _bind(target, "/dev/null", writable=False)
        case "copy", [source]:
            with open(source, "rb") as old, open(target, "wb") as new:
                new.write(old.read())
        case "link", [text]:
            os.symlink(text, target)
        case "mount", [kind, options]:
            _mount(target, kind, options)
        case _:
            raise ValueError(action)


def _mount(target: str, kind: str, options: str) -> None:
    os.makedirs(target, exist_ok=True)
    call("mount", kind, target, kind, 0 if kind == "devpts" else _NO_SUID_OR_DEVICES, options)


def _bind(target: str, source: str, *, writable: bool) -> None:
    if stat.S_ISDIR(os.stat(source).st_mode):
        os.makedirs(target, exist_ok=True)
    elif not os.path.lexists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.mknod(target)
    call("mount", source, target, None, _BIND | _RECURSIVE, None)
    if not writable:
        change = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
        call("syscall", _MOUNT_SETATTR, _AT_CWD, target, _AT_RECURSIVE, change, len(change))


def _overlay(target: str, lowers: list[str], upper: str, work: str) -> None:
    os.mkdir(work)
    if not os.path.isdir(upper):
        os.mkdir(upper)
        os.chmod(upper, stat.S_IMODE(os.stat(lowers[-1]).st_mode) | 0o700)
    # By number, because a comma or a colon in a path would be read as syntax.
    opened = [os.open(folder, os.O_PATH) for folder in (upper, work, *lowers)]
    top, spare, *below = (f"/proc/self/fd/{number}" for number in opened)
    try:
        # Without `volatile`, the end of each command would wait for the whole disk to be flushed.
        options = f"lowerdir={':'.join(below)},upperdir={top},workdir={spare},userxattr,volatile,index=off"
        _mount(target, "overlay", options)
    finally:
        for number in opened:
            os.close(number)


def _whiteouts(folder: str, paths: list[str]) -> str:
    """A layer that hides these paths of the layer below it."""
    _mount(folder, "tmpfs", "")
    for parent in {os.path.dirname(path) for path in paths}:
        os.makedirs(f"{folder}/{parent}", exist_ok=True)
    for path in paths:
        os.mknod(f"{folder}/{path}", stat.S_IFCHR)
    return folder
