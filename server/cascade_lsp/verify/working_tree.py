"""`cascade verify`, for any front end: the saved files against a commit."""

import asyncio
from pathlib import Path

from cascade_lsp.config.layers import Overrides
from cascade_lsp.events import Emit
from cascade_lsp.record.runs import Task
from cascade_lsp.run.assignments import checked
from cascade_lsp.run.follow_ups import Past
from cascade_lsp.run.questions import Ask
from cascade_lsp.verify import commits
from cascade_lsp.verify.judging import Verifier
from cascade_lsp.verify.result import Verification
from cascade_lsp.verify.settings import config_for


async def verify(
    root: Path,
    ref: str,
    overrides: Overrides | None,
    text: str | None,
    allow_edit: tuple[str, ...],
    *,
    emit: Emit,
    ask: Ask | None,
) -> Verification:
    task = None if text is None else checked(Task(text), Past())
    base = await asyncio.to_thread(commits.read, root, ref)
    config = config_for(root, base, overrides, with_model=task is not None)
    return await Verifier(root, config, allow_edit, emit, ask).verify(base, task)
