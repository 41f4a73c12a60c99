"""Which branch the workspace is on, and whether git is in the middle of something there."""

from pathlib import Path

from cascade_lsp.workspace.git import Repository

_OPERATIONS = {
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "BISECT_LOG": "a bisect",
}


def checkout(root: Path) -> str:
    """In words that follow "the workspace is"; empty outside a repository. A new commit changes nothing."""
    repository = Repository.around(root)
    if not repository:
        return ""
    operation = next(
        (words for name, words in _OPERATIONS.items() if (repository.folder / name).exists()), ""
    )
    place = f"on {repository.head()}"
    return f"{place}, in the middle of {operation}" if operation else place
