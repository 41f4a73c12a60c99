"""What is known, on the user's side, about whether each of a workspace's checks may use the network."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from cascade_lsp.config.paths import state_dir
from cascade_lsp.config.settings import Check
from cascade_lsp.config.storage import write_atomically
from cascade_lsp.workspace.identity import identity

log = logging.getLogger(__name__)

Known = Literal["allowed", "refused", "unneeded", "unknown"]


def with_answers(workspace: Path, checks: Sequence[Check]) -> tuple[Check, ...]:
    """As if the user had written each answer in cascade.toml."""

    def answered(check: Check) -> Check:
        answer = recall(workspace, check) if is_open(check) else ""
        is_given = answer in ("allowed", "refused")
        return check.model_copy(update={"network": answer == "allowed"}) if is_given else check

    return tuple(map(answered, checks))


def is_open(check: Check) -> bool:
    """Whether nobody has said yes or no."""
    return "network" not in check.model_fields_set


def recall(workspace: Path, check: Check) -> str:
    try:
        return _file(workspace, check).read_text("ascii", "replace")
    except OSError:
        return "unknown"


def remember(workspace: Path, check: Check, known: Known) -> None:
    try:
        if recall(workspace, check) != known:
            write_atomically(_file(workspace, check), known.encode())
    except OSError as error:
        log.warning("could not record whether `%s` uses the network: %s", check.name, error)


def _file(workspace: Path, check: Check) -> Path:
    """An answer holds only for the repository and the command that it was given for."""
    what_runs = check.model_dump_json(include={"name", "kind", "run", "cwd", "env", "options"})
    key = hashlib.sha256(f"{identity(workspace)} {what_runs}".encode()).hexdigest()
    return state_dir(workspace) / "network" / key[:32]
