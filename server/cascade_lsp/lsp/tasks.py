"""A task in the editor, from the command that starts it to the edit that lands."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from cascade_lsp.config import files, paths
from cascade_lsp.errors import ConflictError, UsageError, WorkspaceError
from cascade_lsp.lsp import edits, route
from cascade_lsp.lsp.arguments import Arguments, Selection
from cascade_lsp.lsp.documents import path_of
from cascade_lsp.lsp.editor import explain
from cascade_lsp.lsp.folder import Folder
from cascade_lsp.lsp.status import NO_RUN
from cascade_lsp.record.runs import Run, Task
from cascade_lsp.run import summary

APPLY, SHOW, DISCARD = "Apply", "Show diff", "Discard"


async def run(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    task, editor, engine = _task(folder, arguments), folder.editor, folder.engine
    await folder.require_trust()
    with _working(folder), editor.progress("Cascade", engine.cancel) as report:
        folder.clear([route.SLOT])
        folder.status.update(**NO_RUN, phase="working", message="starting", route=[])
        view = route.RouteView(folder, report, task.files)
        done = await engine.run(
            task, emit=view, ask=lambda question: editor.ask(question.text, question.choices)
        )
        report(summary.headline(done))

    wish = folder.settings.apply if arguments.apply is None else arguments.apply
    if done.outcome == "verified" and wish in (True, "auto"):
        return (await _deliver(folder, done, partial(engine.apply_if_verified, done))).to_json()
    _conclude(folder, done)
    if done.changes and wish is not False and not editor.reviews:
        editor.spawn(_review(folder, done))
    else:
        _announce(folder, done)
    return done.to_json()


async def apply(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    only = [_name(folder, file) for file in arguments.files] or None
    work = partial(folder.engine.apply, arguments.run, only=only, force=arguments.force)
    return (await _deliver(folder, folder.engine.find(arguments.run), work)).to_json()


async def undo(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    with _working(folder):
        done = await folder.engine.undo(
            arguments.run, write=partial(edits.write, folder, label="Undo Cascade")
        )
    if done.obstacle:
        folder.editor.warn(f"{done.id} was undone. {done.obstacle}")
    folder.clear([route.SLOT])
    folder.status.update(
        phase="idle", message=f"{done.id} was undone", state=done.state, pending=folder.waiting()
    )
    return done.to_json()


async def discard(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    done = folder.engine.discard(arguments.run)
    if folder.status["pending"] == done.id:
        folder.clear([route.SLOT])
        message = f"{done.id} was discarded"
        folder.status.update(phase="idle", message=message, state=done.state, pending=folder.waiting())
    return done.to_json()


async def show(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    done = folder.engine.find(arguments.run)
    # A failed run offers nothing, but its last attempt is there to look at.
    changes = done.changes or next((a.changes for a in reversed(done.attempts) if a.changes), done.changes)
    if changes and not folder.editor.reviews:
        folder.editor.spawn(_open_diff(folder, done.id, changes.diff()))

    def shown(content: bytes | None) -> str | None:
        return None if content is None else content.decode("utf-8-sig", "backslashreplace")

    each = [
        {"path": c.path, "uri": folder.uri_of(c.path), "before": shown(c.before), "after": shown(c.after)}
        for c in changes
    ]
    more = {"workspace": folder.uri, "summary": summary.lines(done), "diff": changes.diff(), "files": each}
    return {**done.to_json(), **more}


async def _deliver(folder: Folder, offered: Run, apply: Callable[..., Awaitable[Run]]) -> Run:
    await folder.require_trust()  # A merged or partial change is checked again.
    with _working(folder), folder.editor.progress("Cascade: applying") as report:
        try:
            view = route.RouteView(folder, report)
            done = await apply(write=partial(edits.write, folder, label="Cascade"), emit=view)
        except WorkspaceError:
            _conclude(folder, offered)
            raise
    _conclude(folder, done)
    _announce(folder, done)
    return done


async def _review(folder: Folder, done: Run) -> None:
    """For an editor with no review of its own. Left unanswered, the change stays on offer."""
    question = f"{summary.headline(done)}. It changes {', '.join(done.changes.paths)}."
    otherwise = f"a code action shows or applies the change. {question}"
    while answer := await folder.editor.ask(question, (APPLY, SHOW, DISCARD), otherwise):
        if answer == SHOW:
            await _open_diff(folder, done.id, done.changes.diff())
            continue
        await (apply if answer == APPLY else discard)(folder, Arguments(run=done.id))
        return


async def _open_diff(folder: Folder, run_id: str, diff: str) -> None:
    file = paths.cache_dir(folder.root) / "review" / f"{run_id}.diff"
    for older in file.parent.glob("*.diff"):
        older.unlink(missing_ok=True)
    files.write_text(file, diff)
    await folder.editor.show(file)


@contextmanager
def _working(folder: Folder) -> Iterator[None]:
    if folder.working:
        raise UsageError(
            "a task is already running in this workspace", code="busy", hint="wait for it, or cancel it"
        )
    folder.working = asyncio.current_task()
    try:
        yield
    except asyncio.CancelledError:
        folder.status.update(phase="cancelled", message="cancelled")
        raise
    except Exception as error:
        if folder.status["phase"] in ("working", "checking", "escalating"):
            folder.status.update(phase="error", message=explain(error))
        raise
    finally:
        folder.working = None


def _conclude(folder: Folder, done: Run) -> None:
    steps = [
        {"lane": a.lane, "model": a.model, "verdict": a.verdict, "reason": a.reason} for a in done.attempts
    ]
    folder.status.update(
        run=done.id or None,
        phase=done.outcome,
        lane=done.lane,
        cost_usd=done.cost_usd,
        message=summary.headline(done),
        route=steps,
        state=done.state,
        pending=done.id if done.is_waiting else folder.waiting(),
    )
    for line in summary.lines(done):
        folder.editor.log(line)


def _announce(folder: Folder, done: Run) -> None:
    if done.obstacle and not done.conflicts:
        folder.editor.warn(f"{summary.headline(done)}. {done.obstacle}")
    elif folder.editor.reviews:
        return
    elif done.conflicts:
        folder.editor.warn(f"not applied: {done.obstacle or ConflictError(done.conflicts)}")
    elif done.applied:
        folder.editor.say(f"{summary.headline(done)}. Changed {', '.join(done.written.paths)}")
    else:
        tell = folder.editor.say if done.outcome in ("verified", "cancelled") else folder.editor.warn
        tell(summary.headline(done))


def _task(folder: Folder, arguments: Arguments) -> Task:
    if not arguments.task.strip():
        raise UsageError('say what to do: cascade.run takes {"task": "..."}', code="no_task")
    words, names = arguments.task, [_name(folder, file) for file in arguments.files]
    if arguments.selection:
        names.insert(0, _name(folder, arguments.selection.uri))
        words += _selected(folder, names[0], arguments.selection)
    follows = "latest" if arguments.follows is True else arguments.follows or None
    return Task(
        words,
        tuple(dict.fromkeys(names)),
        arguments.allow_edit,
        target=arguments.target,
        follows=follows,
        keep_test=arguments.keep_test,
        same_rows=arguments.same_rows,
    )


def _selected(folder: Folder, name: str, selection: Selection) -> str:
    """The lines are named, not quoted: the engine alone decides what a model may see of a file."""
    start, end = selection.range.start, selection.range.end
    last = end.line if end.character or end.line == start.line else end.line - 1
    return f"\n\nThe selection is lines {start.line + 1} to {last + 1} of {name}."


def _name(folder: Folder, file: str) -> str:
    path = path_of(file) if file.startswith("file:") else (folder.root / Path(file)).resolve()
    if path is None or not path.is_relative_to(folder.root):
        raise UsageError(f"{file} is not a file of the workspace {folder.root}", code="no_file")
    return folder.name_of(path)
