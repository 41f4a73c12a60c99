"""Which change a follow-up builds on, and what becomes of that change."""

from cascade_lsp.errors import UsageError
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.record.entries import Marked
from cascade_lsp.record.runs import Run


def standing(earlier: Run | None, logs: RunLogs) -> Run | None:
    """The nearest run whose change still stands: this one, or one that it follows."""
    is_undone = False  # Undoing a follow-up also takes out the waiting changes that it included.
    while earlier and (not earlier.stands or (is_undone and earlier.state == "superseded")):
        is_undone = is_undone or earlier.state == "undone"
        try:
            earlier = logs.load(earlier.task.follows) if earlier.task.follows else None
        except UsageError:  # It has been pruned.
            return None
    return earlier


def pass_on(run: Run, logs: RunLogs) -> None:
    """A follow-up's change includes the waiting one before it. If it is turned down, that one waits again."""
    try:
        earlier = standing(logs.load(run.task.follows), logs) if run.task.follows else None
    except UsageError:
        return
    if earlier and earlier.state == ("waiting" if run.stands else "superseded"):
        with logs.amend(earlier.id) as log:
            log.append(Marked("superseded" if run.stands else "waiting"))
