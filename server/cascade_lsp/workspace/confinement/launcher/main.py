"""Confines itself as the plan says, starts the command, and ends with the command's status."""

from __future__ import annotations

import _thread
import errno
import marshal
import os

from cascade_lsp.workspace.confinement.launcher import (
    FAILURE,
    FOR_COMMAND,
    MARK,
    TYPE_CHECKING,
    attributes,
    kernel,
    landlock,
    namespaces,
    seccomp,
)
from cascade_lsp.workspace.confinement.launcher.sockets import SocketRules

if TYPE_CHECKING:
    from collections.abc import Callable

_SIGKILL, _SIGPIPE, _SIGXFSZ = 9, 13, 25
_FAILED, _CANNOT_RUN, _NOT_FOUND = 125, 126, 127
_MAX_NOTES = 200


def main(folder: str) -> None:
    """`folder` has the file `plan`. The outside addresses that the command tries go in the file `notes`."""
    with open(f"{folder}/plan", "rb") as file:
        plan = marshal.loads(file.read())
    env = {
        name.removeprefix(FOR_COMMAND): value
        for name, value in os.environ.items()
        if name.startswith((FOR_COMMAND, MARK))
    }
    writable, network, sockets = plan.get("writable"), plan["network"], plan.get("sockets", False)
    try:
        note = _notebook(f"{folder}/notes")
        kernel.prctl(kernel.SET_NO_NEW_PRIVILEGES, 1)
        if writable is None:
            namespaces.enter(network)
            if first := os.fork():
                _end_with(first)
            kernel.prctl(kernel.SET_PARENT_DEATH_SIGNAL, _SIGKILL)
            namespaces.build(folder, plan["steps"])
        else:
            # Only an ancestor may read a process's memory, so orphans must stay ours.
            kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)
            landlock.restrict(writable, plan["hidden"], sockets)
        os.chdir(plan["cwd"])
        listener = _watch(network, sockets, strict=writable is not None)
    except OSError as error:
        problem = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
        os.write(2, os.fsencode(f"{FAILURE}{problem}"))
        os._exit(_FAILED)
    if not (command := os.fork()):
        _become(plan["argv"], env)
    if listener is not None:
        unreadable = 0 if writable is None else errno.EACCES
        _thread.start_new_thread(seccomp.answer, (listener, _rules(writable, network, note), unreadable))
    _end_with(command)


def _notebook(path: str) -> Callable[[str, str], None]:
    file, noted = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), set[str]()

    def note(kind: str, text: str) -> None:
        if (entry := f"{kind} {text}\0") not in noted and len(noted) < _MAX_NOTES:
            noted.add(entry)
            try:
                os.write(file, os.fsencode(entry))
            except OSError:  # A full disk must not change the answer to the command.
                return

    return note


def _rules(writable: list[str] | None, network: bool, note: Callable[[str, str], None]) -> seccomp.Decide:
    sockets = SocketRules(writable, network, note)

    def decide(call: str, process: int, memory: int, arguments: list[int]) -> int:
        if call in seccomp.SETTING_ATTRIBUTES:
            return attributes.decide(call, process, memory, arguments, writable or [])
        return sockets.decide(call, process, memory, arguments)

    return decide


def _watch(network: bool, sockets: bool, strict: bool) -> int | None:
    """`strict` is for Landlock, where only our answers protect the user's servers and file attributes."""
    calls = [] if sockets else [*seccomp.CONNECTING, *(seccomp.SENDING if strict and not network else ())]
    calls += seccomp.SETTING_ATTRIBUTES if strict else ()
    try:
        return seccomp.install(calls, strict) if calls else None
    except OSError:
        if strict:
            raise
        return None  # The plan hides the sockets that exist now.


def _become(argv: list[str], env: dict[str, str]) -> None:
    status = _CANNOT_RUN
    try:
        kernel.drop_capabilities()
        for ignored_by_python in (_SIGPIPE, _SIGXFSZ):
            kernel.call("signal", ignored_by_python, 0)
        os.execvpe(argv[0], argv, env)
    except (OSError, ValueError) as error:
        status = _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        os.write(2, os.fsencode(f"{argv[0]}: {getattr(error, 'strerror', error)}\n"))
    finally:
        os._exit(status)


def _end_with(child: int) -> None:
    """Also collects the orphans that fall to us. A death by signal gives the status that a shell would."""
    kernel.call("signal", 2, 1)  # A test may interrupt its whole process group.
    while (ended := os.wait())[0] != child:
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)
