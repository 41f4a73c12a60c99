"""Turns the user's task into what every attempt is given, or refuses it before anything is spent."""

from collections.abc import Mapping
from dataclasses import replace

from cascade_lsp.errors import Refused, UsageError
from cascade_lsp.record.runs import Run, Task
from cascade_lsp.workers.agent.prompts import CONVENTIONS_FILE
from cascade_lsp.workers.agent.source import Source
from cascade_lsp.workers.assignment import Assignment
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.merge import rebase
from cascade_lsp.workspace.scratch import Scratch

MAX_TASK_CHARS = 200_000


def checked(task: Task, earlier: Run | None) -> Task:
    """The task as it will run. A follow-up carries the words and the permissions of the one before."""
    text = task.text.encode(errors="backslashreplace").decode().replace("\r\n", "\n").strip()
    if not text:
        raise UsageError(
            "the task is empty", code="no_task", hint='say what to do, such as "fix the failing test"'
        )
    if len(text) > MAX_TASK_CHARS:
        raise UsageError(
            f"the task is over the limit of {MAX_TASK_CHARS:,} characters",
            code="task_too_long",
            hint="pass text as a file",
        )
    if earlier is None:
        return replace(task, text=text)
    state = "whose change is in the files" if earlier.stands else "which was not done"
    text = f"{text}\n\nThis follows an earlier task, {state}:\n{earlier.task.text[:4000]}"
    return replace(
        task, text=text, allow_edit=(*task.allow_edit, *earlier.task.allow_edit), follows=earlier.id
    )


def assignment(
    task: Task, earlier: Run | None, scratch: Scratch, buffers: Mapping[str, bytes], *, commands: bool
) -> Assignment:
    files = [_context_file(file, scratch) for file in task.files]
    for path in (CONVENTIONS_FILE, *files):
        _require_readable(path, scratch)
    start = ChangeSet()
    if earlier:
        files += [change.path for change in earlier.changes if change.after is not None]
        waiting = tuple(change for change in earlier.changes if change.path not in earlier.applied_paths)
        start = rebase(ChangeSet(waiting), scratch.workspace, buffers)
    return Assignment(task.text, tuple(dict.fromkeys(files)), start=start, commands=commands)


def _require_readable(path: str, scratch: Scratch) -> None:
    """A file that the user meant for the model must not go missing from its prompt in silence."""
    try:
        Source(path, scratch.original(path) or b"")
    except Refused as refusal:
        raise UsageError(f"{refusal}, so no model can read it") from None


def _context_file(file: str, scratch: Scratch) -> str:
    try:
        place = (scratch.workspace / file).resolve()
        exists = place.is_file()
    except (OSError, ValueError, RuntimeError):  # Too long, with a NUL, or a link in a circle.
        raise UsageError(f"{file[:200]!r} is not a file in the workspace", code="no_file") from None
    if not place.is_relative_to(scratch.workspace.resolve()):
        raise UsageError(f"{file} is outside the workspace, {scratch.workspace}")
    try:
        path = scratch.resolve(place.relative_to(scratch.workspace.resolve()).as_posix())
    except Refused as refusal:
        raise UsageError(str(refusal)) from None
    if scratch.is_private(path):
        raise UsageError(
            f"{file} is private, and is never shown to a model", code="private_file", hint="leave it out"
        )
    if path not in scratch.files:
        why = "is ignored; add it to workspace.include" if exists else "is not a file in the workspace"
        raise UsageError(f"{file} {why}")
    return path
