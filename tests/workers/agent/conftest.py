from contextlib import AsyncExitStack

import pytest

from cascade_lsp.config.settings import WorkspaceSettings
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.scratch import lease
from tests.projects import write


@pytest.fixture
async def draft_of(tmp_path):
    """A draft over a real scratch copy of these files, in which nothing is protected."""
    async with AsyncExitStack() as stack:

        async def make(files, task="fix add", **settings):
            root = write(tmp_path / "project", files)
            copy = lease(root, WorkspaceSettings(isolation="copy", **settings), secrets=())
            return Draft(await stack.enter_async_context(copy), lambda change: None, ChangeSet(), task)

        yield make
