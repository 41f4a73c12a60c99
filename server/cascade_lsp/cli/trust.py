"""`cascade trust`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cascade_lsp.cli import terminal
from cascade_lsp.cli.options import COMMON, Common
from cascade_lsp.config import layers
from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.run import permissions


def trust(
    *,
    revoke: Annotated[bool, Parameter(help="Take back all that it has allowed here.")] = False,
    common: Common = COMMON,
) -> None:
    """Allow what this cascade.toml asks for: no confinement, the network, or database rows for models."""
    root = common.root()
    if revoke:
        permissions.revoke(root)
        terminal.say(f"{PROJECT_FILE} in {root} can no longer lift a protection.")
    elif not allow(root):
        terminal.say(f"Nothing in {root} asks to lift a protection.")


def allow(root: Path) -> bool:
    """False if there is nothing to allow."""
    wanted = permissions.wanted(layers.load(root))
    permissions.grant(root, wanted)
    for permission in wanted:
        terminal.say(f"{PROJECT_FILE} may now {permission.words}.", "yellow")
    return bool(wanted)
