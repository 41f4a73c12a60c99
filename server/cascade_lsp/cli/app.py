"""The commands, and the one place where an error becomes a message and an exit status."""

import importlib
import logging
import os
import sys
from collections.abc import Iterable
from typing import Literal

from cyclopts import App, CycloptsError, Parameter

from cascade_lsp import __version__
from cascade_lsp.cli import status, terminal
from cascade_lsp.errors import CascadeError, UsageError, WorkspaceError

HELP = """A cheap model tries first, your own checks judge it, and a frontier model takes over if they fail.

For example,

    cascade init                        find the checks, and choose the models
    cascade run "fix the failing test"  do a task; a verified change is applied
    cascade undo                        take it back
    cascade reject --why "..."          redo it on the escalation model
    cascade ask "how does this work?"   answer from the code
    cascade report                      see what the cascade saves and costs
"""
# Each command's module, which is imported only when it is needed.
COMMANDS = {
    "init": "init",
    "doctor": "doctor",
    "trust": "trust",
    "run": "run",
    "ask": "talk",
    "batch": "batch",
    "gate": "gate",
    "verify": "verify",
    "hook": "hook",
    "show": "changes",
    "apply": "changes",
    "undo": "changes",
    "reject": "talk",
    "report": "report",
    "memory": "report",
    "models": "models",
    "clean": "clean",
    "lsp": "servers",
    "gateway": "servers",
    "schema": "servers",
    "completion": "app",
}


def _app(names: Iterable[str]) -> App:
    app = App(
        name="cascade",
        help=HELP,
        help_format="plaintext",
        version=__version__,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for order, name in enumerate(names):
        module = importlib.import_module(f"cascade_lsp.cli.{COMMANDS[name]}")
        app.command(getattr(module, name), sort_key=order)
    return app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a shell's completion script.

    For example,

        eval "$(cascade completion bash)"
    """
    print(_app(COMMANDS).generate_completion(shell=shell))


def dispatch(arguments: list[str]) -> int:
    terminal.prepare()
    arguments = _command_first(arguments)
    # `-` is the usual way to ask for standard input, which is the default.
    if arguments[:1] in (["run"], ["ask"]):
        arguments = [argument for argument in arguments if argument != "-"]
    named = [name for name in arguments[:1] if name in COMMANDS]
    try:
        code = _app(named or COMMANDS)(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
        return int(code or 0)
    except CycloptsError as error:
        command = " ".join(["cascade", *named])
        return _failed(UsageError(str(error).removesuffix("."), hint=f"see `{command} --help`"), arguments)
    except CascadeError as error:
        return _failed(error, arguments)
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted; keep Python from trying again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return status.FAILED
    except OSError as error:
        logging.getLogger(__name__).debug("The fault's origin:", exc_info=True)
        place = f"{error.filename}: " if error.filename else ""
        return _failed(WorkspaceError(f"{place}{error.strerror or error}"), arguments)


def _command_first(arguments: list[str]) -> list[str]:
    """The flags that all commands share may stand before the command, as in `git -C DIR status`."""
    at = 0
    while at < len(arguments) and arguments[at] in ("-C", "-v", "--verbose"):
        at += 2 if arguments[at] == "-C" else 1
    return [*arguments[at : at + 1], *arguments[:at], *arguments[at + 1 :]]


def _failed(error: CascadeError, arguments: list[str]) -> int:
    terminal.tell(f"cascade: {error}", "red")
    if "--json" in arguments:
        terminal.document(error.to_json())
    return status.of_error(error)
