"""`cascade.verify`: the gate's verdict on what the user has changed since a commit."""

import asyncio
from typing import Any

from cascade_lsp.errors import UsageError
from cascade_lsp.lsp import review, route, run_view
from cascade_lsp.lsp.arguments import Arguments
from cascade_lsp.lsp.folder import Folder
from cascade_lsp.lsp.status import NO_RUN
from cascade_lsp.lsp.working import working
from cascade_lsp.verify import commits, summary
from cascade_lsp.verify.settings import config_for


async def verify(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    editor, task = folder.editor, arguments.task.strip() or None
    folder.require_settings()
    await _require_trust(folder, arguments.base)
    with working(folder), editor.progress("Cascade: verifying", folder.cancel) as report:
        folder.status.update(**NO_RUN, phase="checking", message="verifying the working tree", route=[])
        result = await folder.engine.verify(
            arguments.base,
            task=task,
            allow_edit=arguments.allow_edit,
            emit=route.RouteView(folder, report, "the working tree"),
            ask=lambda question: editor.ask(question.text, question.choices),
        )
        headline = editor.reworded(summary.headline(result))
        folder.status.update(phase="idle", message=headline)

    found = result.to_json()
    if not editor.reviews:
        (folder.say if result.verdict.status == "passed" else folder.warn)(headline)
        if details := [*map(run_view.failure_line, found["failures"]), *summary.lines(result)]:
            editor.spawn(review.open_text(folder, "verify.txt", "\n".join([headline, *details, ""])))
    notes = list(filter(None, map(editor.reworded, result.verdict.notes)))
    return {**found, "headline": headline, "sections": summary.sections(result), "notes": notes}


async def _require_trust(folder: Folder, base: str) -> None:
    """The checks that run are the commit's, and the user may have allowed only today's."""
    if folder.editor.trusts and folder.trust.covers(folder.engine.config):
        return
    commit = await asyncio.to_thread(commits.read, folder.root, base)
    config = config_for(folder.root, commit, folder.settings.overrides, with_model=False)
    if not await folder.trust.ask(lambda: config, again=True):
        raise UsageError(f"nothing was run: allow the checks of {base} first", code="not_trusted")
