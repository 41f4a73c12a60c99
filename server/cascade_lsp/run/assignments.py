"""Turns the user's task into what every attempt is given, or refuses it before anything is spent."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from cascade_lsp.errors import ConflictError, Refused, UsageError
from cascade_lsp.record.runs import FOLLOWS, Run, Task
from cascade_lsp.routing.classes import is_question, own_words
from cascade_lsp.run.follow_ups import Past
from cascade_lsp.workers.agent import instructions
from cascade_lsp.workers.agent.source import Source
from cascade_lsp.workers.assignment import Assignment
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.merge import rebase
from cascade_lsp.workspace.scratch import Scratch

MAX_TASK_CHARS = 200_000
_MAX_DIFF_CHARS, _MAX_HISTORY_CHARS = 12_000, 4000


def checked(task: Task, past: Past) -> Task:
    """The task as it will run. A follow-up carries the words, files and permissions of the one before."""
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
    earlier = past.followed
    if earlier is None or past.rejected:
        return replace(task, text=text)
    if earlier.outcome == "question":
        state, said = "which waits for that answer", f"\n\nThe question was:\n{earlier.message}"
    elif earlier.outcome == "answered":
        state, said = "a question", f"\n\nThe answer was:\n{earlier.message}"
    else:
        state, said = "whose change is in the files" if earlier.stands else "which was not done", ""
    # A task that is still to be done goes on whole. Of any other, only what came before it is cut.
    old, is_open = earlier.task, earlier.outcome != "answered" and not earlier.stands
    room = MAX_TASK_CHARS if is_open else max(len(own_words(old)), _MAX_HISTORY_CHARS)
    task = replace(task, text=f"{text}{FOLLOWS}, {state}:\n{old.text[:room]}{said}", follows=earlier.id)
    if is_open and not task.answer_only:
        task = replace(
            task,
            same_rows=task.same_rows or old.same_rows,
            keep_test=task.keep_test or old.keep_test,
            allow_install=task.allow_install or old.allow_install,
        )
    if earlier.outcome == "question":
        task = replace(task, target=task.target or old.target)
    files = (*task.files, *_carried_files(past))
    return replace(task, files=files, allow_edit=(*task.allow_edit, *earlier.allow_edit))


def redo(rejected: Run, why: str, builds_on: Run | None) -> Task:
    """The reason joins the task itself, so that the challenger tests for it too."""
    reason = f"The reason: {why.strip()}" if why.strip() else "Find what is wrong with it, and do it better."
    text = f"{rejected.task.text}\n\nThe user rejected an earlier change for this task. {reason}"
    follows = builds_on.id if builds_on else None
    return replace(rejected.task, text=text, follows=follows, redoes=rejected.id, unattended=False)


def waiting_change(past: Past, scratch: Scratch, buffers: Mapping[str, bytes]) -> ChangeSet:
    """The part of the standing change that is not yet in the user's files."""
    run = past.standing
    waiting = tuple(c for c in run.changes if c.path not in run.applied_paths) if run else ()
    return rebase(ChangeSet(waiting), scratch.workspace, buffers)


def assignment(
    task: Task,
    past: Past,
    waiting: ChangeSet,
    scratch: Scratch,
    buffers: Mapping[str, bytes],
    *,
    commands: bool,
) -> Assignment:
    files = list(_context_files(task, past, scratch))
    if path := instructions.file_in(".", scratch):
        _require_readable(path, scratch)
    start, background, resumes = waiting, "", False
    built_on = past.standing.changes if past.standing else ChangeSet()
    if past.standing:
        background = _shown(
            "The earlier change, which is in the files", built_on, past.standing.message, scratch
        )
    if failed := past.failed:
        with suppress(ConflictError):  # The user has edited those lines since, so it starts afresh.
            start, built_on = rebase(failed.changes, scratch.workspace, buffers), failed.changes
            background = _shown("An earlier try, which is in the files", built_on, failed.message, scratch)
            background += f"\nIt failed:\n{failed.brief or failed.reason}"
            resumes = not task.answer_only
    if rejected := past.rejected:
        background = _shown(
            "The rejected change, which is not in the files", rejected.changes, rejected.message, scratch
        )
    files += [change.path for change in built_on if change.after is not None]
    return Assignment(
        task.text,
        tuple(dict.fromkeys(files)),
        background=scratch.secrets.hide(background),
        is_question=is_question(task),
        answer_only=task.answer_only,
        start=start,
        resumes=resumes,
        commands=commands,
    )


def _shown(title: str, changes: ChangeSet, words: str, scratch: Scratch) -> str:
    """A file may have been made private since."""
    diff = ChangeSet(tuple(change for change in changes if not scratch.is_private(change.path))).diff()
    cut = "\n[The rest is left out.]" if diff[_MAX_DIFF_CHARS:] else ""
    return f"{title}:\n{diff[:_MAX_DIFF_CHARS]}{cut}" + (f"\nIts author said: {words}" if words else "")


def _require_readable(path: str, scratch: Scratch) -> None:
    """A file that the user meant for the model must not go missing from its prompt in silence."""
    try:
        Source(path, scratch.original(path) or b"")
    except Refused as refusal:
        raise UsageError(f"{refusal}, so no model can read it") from None


def _carried_files(past: Past) -> tuple[str, ...]:
    earlier = past.rejected or past.followed
    return earlier.task.files if earlier and not earlier.stands else ()


def _context_files(task: Task, past: Past, scratch: Scratch) -> Iterator[str]:
    """A file that only an earlier task named is left out if it has since been deleted or made private."""
    named_now = Counter(task.files) - Counter(_carried_files(past))
    for file in task.files:
        try:
            path = _context_file(file, scratch)
            _require_readable(path, scratch)
        except UsageError:
            if file in named_now:
                raise
        else:
            yield path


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
