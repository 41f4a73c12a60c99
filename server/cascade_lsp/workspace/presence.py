"""Whether a change is in the user's files. They may have stashed, reverted or edited it since."""

from collections.abc import Mapping
from pathlib import Path

from cascade_lsp.errors import ConflictError
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.merge import rebase


def is_in_files(changes: ChangeSet, root: Path, buffers: Mapping[str, bytes] = {}) -> bool:
    """False only where that is plain: taking the change out would leave every file as it is."""
    try:
        return not changes or bool(rebase(changes.reversed(), root, buffers))
    except ConflictError:
        return True
