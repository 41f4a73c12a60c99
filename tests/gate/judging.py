"""Drives a real Gate, on a real scratch copy, with change sets written out by hand."""

from contextlib import asynccontextmanager

from cascade_lsp.config.settings import GateSettings, WorkspaceSettings
from cascade_lsp.events import CheckStarted, ignore
from cascade_lsp.gate.gate import Gate
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import lease
from tests.projects import PYTEST


def edits(root, files):
    """Each value is the file's new text, None to delete it, or (old, new) to replace a part."""
    changes = []
    for path, edit in files.items():
        before = (root / path).read_bytes() if (root / path).exists() else None
        if isinstance(edit, tuple):
            assert edit[0].encode() in before, f"{edit[0]!r} is not in {path}"
            edit = before.decode().replace(*edit, 1)
        changes.append(Change(path, before, edit.encode() if isinstance(edit, str) else edit))
    return ChangeSet(tuple(changes))


@asynccontextmanager
async def gate_at(root, checks=(PYTEST,), *, isolation="copy", allow_edit=(), emit=ignore, **settings):
    async with lease(root, WorkspaceSettings(isolation=isolation), secrets=()) as scratch:
        gate = Gate(GateSettings(checks=checks, **settings), scratch, allow_edit=allow_edit, emit=emit)
        try:
            yield gate
        finally:
            await gate.aclose()


async def judge(root, files, checks=(PYTEST,), *, existing="fix", target=None, task=None, **options):
    async with gate_at(root, checks, **options) as gate:
        return await gate.judge(edits(root, files), existing=existing, target=target, task=task)


class Starts(list):
    """A listener that keeps the name and stage of each check that starts."""

    def __call__(self, event):
        if isinstance(event, CheckStarted):
            self.append((event.name, event.stage))
