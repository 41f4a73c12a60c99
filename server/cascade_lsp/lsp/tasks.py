"""A task or a question in the editor, from the command that starts it to its outcome."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from cascade_lsp.errors import UsageError
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.lsp import review, route, run_view, words
from cascade_lsp.lsp.arguments import Arguments, Selection
from cascade_lsp.lsp.folder import Folder
from cascade_lsp.lsp.status import NO_RUN
from cascade_lsp.lsp.working import conclude, working
from cascade_lsp.record.runs import Run, Task
from cascade_lsp.run import summary

_ABOUT_A_FILE = ("usage", "no_file", "private_file")


async def run(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    task = _again(folder, arguments) if arguments.again else _task(folder, arguments)
    return await _carry_out(folder, task, arguments)


async def ask(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    return await _carry_out(folder, replace(_task(folder, arguments), answer_only=True), arguments)


async def reject(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    if not arguments.retry:
        return (await review.reject(folder, arguments)).to_json()
    folder.require_settings()
    await folder.require_trust()
    rejected = await review.reject(folder, arguments)
    return await _carry_out(folder, folder.engine.redo(rejected, arguments.why), arguments)


async def _carry_out(folder: Folder, task: Task, arguments: Arguments) -> dict[str, Any]:
    editor, engine = folder.editor, folder.engine
    folder.require_settings()
    await folder.require_trust()
    with working(folder), editor.progress("Cascade", engine.cancel) as report:
        folder.clear([route.SLOT])
        folder.status.update(**NO_RUN, phase="working", message="starting", route=[], pending=None)
        done = await _with_open_file(folder, task, arguments.open_file, report)
        if editor.is_closing and done.id and done.state == "cancelled":
            RunLogs(folder.root).mark_interrupted(done.id)
        report(summary.headline(done))
        wish = folder.settings.apply if arguments.apply is None else arguments.apply
        applies = done.outcome == "verified" and wish in (True, "auto")
        if not applies:
            await conclude(folder, done)

    if applies:
        return (await review.deliver(folder, done, partial(engine.apply_if_verified, done))).to_json()
    if done.changes and wish is not False and not editor.reviews:
        editor.spawn(review.offer(folder, done))
    else:
        review.announce(folder, done)
    return done.to_json()


async def _with_open_file(folder: Folder, task: Task, file: str | None, report: Callable[[str], None]) -> Run:
    """The user did not name the file that happens to be open, so one that no model may read is left out."""

    async def started(task: Task) -> Run:
        view = route.RouteView(folder, report, f'"{words.first_line(task.text)}"', task.files)
        return await folder.engine.run(
            task, emit=view, ask=lambda question: folder.editor.ask(question.text, question.choices)
        )

    if file:
        try:
            return await started(
                replace(task, files=tuple(dict.fromkeys([*task.files, folder.name_for(file)])))
            )
        except UsageError as error:
            if folder.status["run"] or error.code not in _ABOUT_A_FILE:
                raise
            folder.editor.log(f"Starting without the open file: {error}")
    return await started(task)


def _task(folder: Folder, arguments: Arguments) -> Task:
    text, names = arguments.task or arguments.question, [folder.name_for(file) for file in arguments.files]
    if not text.strip():
        raise UsageError('say what to do: the command takes {"task": "..."}', code="no_task")
    if arguments.selection:
        names.insert(0, folder.name_for(arguments.selection.uri))
        text += _selected(names[0], arguments.selection)
    follows = "latest" if arguments.follows is True else arguments.follows or None
    return Task(
        text,
        tuple(dict.fromkeys(names)),
        arguments.allow_edit,
        target=arguments.target,
        follows=follows,
        keep_test=arguments.keep_test,
        same_rows=arguments.same_rows,
    )


def _again(folder: Folder, arguments: Arguments) -> Task:
    earlier = folder.engine.find(arguments.again)
    task = earlier.task
    text = task.text if task.redoes else run_view.own_words(earlier)
    allowed = (*task.allow_edit, *arguments.allow_edit)
    return replace(task, text=text, allow_edit=allowed, unattended=False, cost_cap_usd=None)


def _selected(name: str, selection: Selection) -> str:
    """The lines are named, not quoted: the engine alone decides what a model may see of a file."""
    start, end = selection.range.start, selection.range.end
    last = end.line if end.character or end.line == start.line else end.line - 1
    return f"\n\nThe selection is lines {start.line + 1} to {last + 1} of {name}."
