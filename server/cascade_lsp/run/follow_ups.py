"""Which change a follow-up builds on, and what becomes of that change."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from cascade_lsp.errors import UsageError
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.record.entries import Marked
from cascade_lsp.record.runs import TURNED_DOWN, Attempt, Run, Task


@dataclass(frozen=True)
class Past:
    """What a task takes from the runs before it."""

    followed: Run | None = None
    standing: Run | None = None
    """The run whose change it builds on."""
    failed: Attempt | None = None
    """A failed attempt that came after that change, and is to be carried on."""
    rejected: Run | None = None


def past(task: Task, logs: RunLogs) -> Past:
    rejected = logs.load(task.redoes) if task.redoes else None
    followed = logs.load(task.follows) if task.follows else None
    if followed and task.follows == "latest" and followed.task.answer_only and not task.answer_only:
        # A question in between must strand neither a model's own question nor a waiting change.
        work = latest_work(logs)
        followed = work if work.outcome == "question" else waiting(logs) or followed
    base, failed = standing(followed, logs), None
    for run in () if rejected else _chain(followed, logs):
        if run.stands or run.state in TURNED_DOWN:
            break
        if run.state == "failed" and run.last_tried:
            tried = run.attempts[run.last_tried - 1]
            failed = None if _may_hold_turned_down(tried, run, logs) else tried
            break
    return Past(followed, base, failed, rejected)


def latest_work(logs: RunLogs) -> Run:
    """The latest run that has ended, leaving out questions about the code."""
    ended = (run for run in logs.runs() if run.state != "running" and run.outcome != "answered")
    return next((run for run in ended if not run.task.answer_only), None) or logs.load()


def waiting(logs: RunLogs) -> Run | None:
    """The change that awaits review: the latest run's, or the one that a failed follow-up left."""
    try:
        run = standing(latest_work(logs), logs)
    except UsageError:
        return None
    return run if run and run.is_waiting else None


def standing(earlier: Run | None, logs: RunLogs) -> Run | None:
    """The nearest run whose change still stands: this one, or one that it follows."""
    is_undone = False  # Undoing a follow-up also takes out the waiting changes that it included.
    for run in _chain(earlier, logs):
        if run.stands and not (is_undone and run.state == "superseded"):
            return run
        is_undone = is_undone or run.state == "undone"
    return None


def pass_on(run: Run, logs: RunLogs) -> None:
    """A follow-up's change includes the waiting one before it. If it is turned down, that one waits again."""
    try:
        earlier = standing(logs.load(run.task.follows), logs) if run.task.follows else None
    except UsageError:
        return
    if earlier and earlier.state == ("waiting" if run.stands else "superseded"):
        with logs.amend(earlier.id) as log:
            log.append(Marked("superseded" if run.stands else "waiting"))


def including(run: Run, logs: RunLogs) -> Run | None:
    """The follow-up whose change includes this superseded run's, unless that has been turned down."""
    for later in logs.runs() if run.state == "superseded" else ():
        part = later if later.stands and later.state != "superseded" else None
        while part and (part is later or part.state == "superseded"):
            if part.id == run.id:
                return later
            part = standing(next(islice(_chain(part, logs), 1, None), None), logs)
    return None


def _may_hold_turned_down(tried: Attempt, run: Run, logs: RunLogs) -> bool:
    """A follow-up's attempt includes the change that was waiting, which may have been turned down since."""
    since = takewhile(lambda earlier: not earlier.stands, _chain(run, logs))
    unwanted = {path for earlier in since if earlier.state in TURNED_DOWN for path in earlier.changes.paths}
    return not unwanted.isdisjoint(tried.changes.paths)


def _chain(run: Run | None, logs: RunLogs) -> Iterator[Run]:
    while run:
        yield run
        try:
            run = logs.load(run.task.follows) if run.task.follows else None
        except UsageError:  # It has been pruned.
            return
