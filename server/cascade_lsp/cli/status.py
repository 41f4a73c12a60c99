"""Exit statuses."""

from typing import TYPE_CHECKING

from cascade_lsp.errors import CascadeError, ConflictError, ModelError

if TYPE_CHECKING:
    from cascade_lsp.record.runs import Run

OK, FAILED, USAGE, UNVERIFIED, MODEL, CONFLICT, QUESTION, CANCELLED = 0, 1, 2, 3, 4, 5, 6, 130
OF_OUTCOME = {
    "verified": OK,
    "passed": OK,
    "answered": OK,
    "question": QUESTION,
    "failed": FAILED,
    "unverified": UNVERIFIED,
    "error": MODEL,
    "cancelled": CANCELLED,
}


def of_run(run: "Run") -> int:
    return CONFLICT if run.conflicts or run.obstacle else OF_OUTCOME[run.outcome]


def of_error(error: CascadeError) -> int:
    return CONFLICT if isinstance(error, ConflictError) else MODEL if isinstance(error, ModelError) else USAGE
