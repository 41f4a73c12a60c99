"""Reads back what a model's command did to the copy."""

import os
import stat
from collections.abc import Collection

from cascade_lsp.errors import Refused
from cascade_lsp.workspace import disk
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.ignore import is_environment
from cascade_lsp.workspace.snapshot import LINK
from cascade_lsp.workspace.tree import Tree
from cascade_lsp.workspace.view import View

MAX_CAPTURED_BYTES = 64 * 2**20


def differences(view: View, tree: Tree, held: Collection[str], reserved: Collection[str]) -> ChangeSet:
    """Only regular files count: links, and new files that are ignored, never enter a change set."""
    changes, seen, size = [], set(), 0
    wanted = {*view.entries, *held}
    holders = {path[:end] for path in held for end, character in enumerate(path) if character == "/"}
    pending = [""]
    while pending:
        prefix = pending.pop()
        for name in os.listdir(tree.root / prefix):
            path = prefix + name
            file = f"{tree.root}/{path}"
            status = os.lstat(file)
            if path in reserved or disk.is_link(status):
                seen.add(path)
            elif stat.S_ISDIR(status.st_mode):
                made = is_environment(file) or os.path.exists(f"{file}/CACHEDIR.TAG")
                known = path in view.snapshot.listing.remembered or path in holders
                if known or not (made or view.snapshot.rules.ignores(path, True)):
                    pending.append(path + "/")
            elif stat.S_ISREG(status.st_mode) and (path in wanted or not view.snapshot.rules.ignores(path)):
                seen.add(path)
                was_link = path in view.entries and view.entries[path].mode == LINK
                if was_link or (path not in held and tree.is_untouched(path, status)):
                    continue
                if (size := size + status.st_size) > MAX_CAPTURED_BYTES:
                    raise Refused(f"the command wrote more than {MAX_CAPTURED_BYTES >> 20} MiB, as in {path}")
                with open(file, "rb") as content:
                    mode = None if path in view.entries else status.st_mode & 0o777
                    changes.append(Change(path, view.read(path), content.read(), mode))
    for path in view.entries.keys() - seen:
        if view.entries[path].mode != LINK:
            changes.append(Change(path, view.read(path), None, view.mode(path)))
    real = (change for change in changes if change.before != change.after)
    return ChangeSet(tuple(sorted(real, key=lambda change: change.path)))
