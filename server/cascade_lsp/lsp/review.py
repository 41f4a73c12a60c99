"""What the user does with a run's change: look at it, apply it, or turn it down."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from cascade_lsp.config import files, paths
from cascade_lsp.errors import ConflictError, UsageError, WorkspaceError
from cascade_lsp.lsp import edits, route, run_view, words
from cascade_lsp.lsp.arguments import Arguments
from cascade_lsp.lsp.folder import Folder
from cascade_lsp.lsp.working import conclude, working
from cascade_lsp.record.runs import TURNED_DOWN, Run
from cascade_lsp.run import summary
from cascade_lsp.workspace.changes import ChangeSet

APPLY, SHOW, DISCARD = "Apply", "Show diff", "Discard"


async def apply(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    run = await meant(folder, arguments)
    if run.state in TURNED_DOWN and not arguments.run:
        problem = f"{words.named(run)} was {run.state}"
        raise UsageError(problem, code="turned_down", hint="to apply it anyway, name that run")
    if not arguments.force:
        _require_not_superseded(run)
    only = [folder.name_for(file) for file in arguments.files] or None
    work = partial(folder.engine.apply, run.id, only=only, attempt=arguments.attempt, force=arguments.force)
    return (await deliver(folder, run, work)).to_json()


async def undo(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    with working(folder):
        done = await folder.engine.undo(arguments.run, write=_taking_back(folder))
        await _turned_down(folder, done)
    if done.obstacle:
        folder.warn(f"{words.named(done)} was undone. {done.obstacle}", run=done.id)
    return done.to_json()


async def discard(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    run = await meant(folder, arguments)
    _require_not_superseded(run)
    # A follow-up that is running would bring the change back.
    with working(folder):
        done = folder.engine.discard(run.id)
        if run.stands:
            await _turned_down(folder, done)
    return done.to_json()


async def reject(folder: Folder, arguments: Arguments) -> Run:
    run = await meant(folder, arguments)
    _require_not_superseded(run)
    with working(folder):
        done = await folder.engine.reject(run.id, write=_taking_back(folder))
        await _turned_down(folder, done)
    return done


async def show(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    run = await meant(folder, arguments)
    changes, view = _changes(run, arguments.attempt), run_view.view(run, None, folder.editor.reworded)
    if not folder.editor.reviews:
        folder.editor.spawn(open_run(folder, run, changes))

    def shown(content: bytes | None) -> str | None:
        return None if content is None else content.decode("utf-8-sig", "backslashreplace")

    each = [
        {"path": c.path, "uri": folder.uri_of(c.path), "before": shown(c.before), "after": shown(c.after)}
        for c in changes
    ]
    more = {"workspace": folder.uri, "summary": summary.lines(run), "diff": changes.diff(), "files": each}
    return {**view, **more}


async def meant(folder: Folder, arguments: Arguments) -> Run:
    """The run that is named. Else the latest, unless that left no change and an earlier one's is waiting."""
    if arguments.run:
        return folder.engine.find(arguments.run)
    await folder.runs.read()
    latest, waiting = folder.engine.latest_change(), folder.runs.waiting
    return waiting if waiting and not latest.changes else latest


async def deliver(folder: Folder, offered: Run, apply: Callable[..., Awaitable[Run]]) -> Run:
    await folder.require_trust()  # A merged or partial change is checked again.
    with working(folder), folder.editor.progress("Cascade: applying") as report:
        try:
            view = route.RouteView(folder, report, words.named(offered))
            done = await apply(write=partial(edits.write, folder, label="Cascade"), emit=view)
        except WorkspaceError:
            await conclude(folder, offered)
            raise
        if done.applied:
            folder.clear([route.SLOT])
        await conclude(folder, done)
    announce(folder, done)
    return done


async def offer(folder: Folder, done: Run) -> None:
    """For an editor with no review of its own. Left unanswered, the change stays on offer."""
    question = f"{words.named(done)}: {summary.headline(done)}. It changes {', '.join(done.changes.paths)}."
    if tests := done.deciding and done.deciding.test_edits:
        question += f" It alters existing tests: {', '.join(tests[:8])}."
    otherwise = f"a code action shows or applies the change. {question}"
    while answer := await folder.editor.ask(question, (APPLY, SHOW, DISCARD), otherwise):
        if answer == SHOW:
            await open_run(folder, done, done.changes)
            continue
        # The question may have been on screen for a long time.
        if not (now := folder.engine.find(done.id)).is_waiting:
            folder.warn(f"{words.named(now)} is {now.state} by now, so nothing was done", run=now.id)
        else:
            await (apply if answer == APPLY else discard)(folder, Arguments(run=done.id))
        return


def announce(folder: Folder, done: Run) -> None:
    """An editor with its own review takes the news from the command's result."""
    news = f"{words.named(done)}: {summary.headline(done)}" if done.id else summary.headline(done)
    if done.obstacle and not done.conflicts:
        folder.warn(f"{news}. {done.obstacle}", run=done.id)
    elif folder.editor.reviews:
        return
    elif done.conflicts:
        folder.warn(f"{words.named(done)} is not applied: {done.obstacle or ConflictError(done.conflicts)}")
    elif done.applied:
        folder.say(f"{news}. Changed {', '.join(done.written.paths)}")
    elif done.outcome in ("verified", "cancelled"):
        folder.say(news)
    elif done.outcome == "answered":
        folder.editor.spawn(open_text(folder, f"{done.id}.md", done.message + "\n"))
    elif done.outcome == "question":
        folder.warn(f"{words.named(done)} asks: {done.message} Answer with a follow-up.")
    else:
        failures = done.deciding.failures[:3] if done.deciding else ()
        folder.warn(". ".join([news, *(f"{f.id or f.path or 'A check'}: {f.message}" for f in failures)]))


async def open_run(folder: Folder, run: Run, changes: ChangeSet) -> None:
    """The route is the diff's preamble, which `git apply` and `patch` pass over."""
    story = run_view.as_text(run_view.view(run, None, folder.editor.reworded))
    preamble = "".join(f"# {line}\n" for line in story.splitlines())
    await open_text(folder, f"{run.id}.diff", preamble + changes.diff())


async def open_text(folder: Folder, name: str, text: str) -> None:
    file = paths.cache_dir(folder.root) / "review" / name
    for older in file.parent.glob("*"):
        older.unlink(missing_ok=True)
    files.write_text(file, text)
    await folder.editor.show(file)


def _changes(run: Run, attempt: int | None) -> ChangeSet:
    """A failed run offers nothing, but its last attempt is there to look at."""
    number = attempt or (None if run.changes else run.last_tried)
    if number and number > len(run.attempts):
        raise UsageError(f"run {run.id} has no attempt {number}", code="no_change")
    return run.attempts[number - 1].changes if number else run.changes


def _require_not_superseded(run: Run) -> None:
    if run.state == "superseded":
        problem = f"the change of {words.named(run)} is now part of its follow-up's"
        raise UsageError(problem, code="superseded", hint="decide on that one")


def _taking_back(folder: Folder) -> Callable[[ChangeSet], Awaitable[None]]:
    return partial(edits.write, folder, label="Undo Cascade")


async def _turned_down(folder: Folder, done: Run) -> None:
    await folder.runs.read()
    waiting, message = folder.runs.waiting, f"{words.named(done)} was {done.state}"
    folder.clear([route.SLOT])
    if waiting:
        folder.status.conclude(waiting, waiting)
    else:
        folder.status.update(phase="idle", message=message, run=done.id, state=done.state, pending=None)
    if not folder.editor.reviews and not done.obstacle:
        folder.say(message)
