"""What the data diff shows about a change whose checks have run."""

from dataclasses import replace

from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.data_diff import ModelDiff, describe
from cascade_lsp.gate.evidence import concluded
from cascade_lsp.gate.results import Finding, Verdict


def weighed(verdict: Verdict) -> Verdict:
    """Any data test passes once the rows that fail it are gone, so a fix that loses rows proves nothing."""
    if verdict.status == "failed":
        return replace(verdict, brief="\n".join(filter(None, [verdict.brief, in_words(verdict)])))
    unknown = _uncompared(verdict)
    notes = [note for check in verdict.checks for note in check.notes]
    notes += [f"The rows could not be compared for {listed(unknown)}."] if unknown else []
    verdict = replace(verdict, notes=(*verdict.notes, *notes))
    lost = [loss for diff in verdict.data_diff if (loss := _loss(diff))]
    if not verdict.proof or not (lost or unknown):
        return verdict
    why = listed(lost) if lost else "rows may be lost"
    note = f"No proof: what failed now passes, but {why}."
    return concluded(replace(verdict, proof="", notes=(*verdict.notes, note)))


def held_to_the_same(verdict: Verdict) -> Verdict:
    """For a task that must not change behaviour. A new model is no difference."""
    if verdict.status == "failed":
        return verdict
    diffs = [diff for diff in verdict.data_diff if diff.rows_before is not None]
    if other := [diff for diff in diffs if diff.rows_after is not None and not diff.is_same]:
        return replace(
            verdict,
            status="failed",
            reason=f"the rows had to stay the same; {other[0]}",
            evidence=None,
            proof="",
            failing_check=next(check.name for check in verdict.checks if check.data_diff),
            failures=tuple(Finding(str(diff), diff.path, 1, rule="same-rows") for diff in other),
            brief=f"The task must leave every model's rows and columns as they are.\n{in_words(verdict)}",
        )
    if unknown := _uncompared(verdict):
        gap = f"the rows could not be compared for {listed(unknown, 2)}"
    elif gone := [diff.model for diff in diffs if diff.rows_after is None]:
        gap = f"it removes {listed(gone)}"
    elif not any(diff.rows_before for diff in diffs):
        gap = "there were no rows to compare"
    elif later := [model for check in verdict.checks for model in check.altered_increments]:
        gap = f"it changes the incremental code of {listed(later)}, and no new rows have tried that"
    else:
        return replace(verdict, has_same_rows=True)
    return concluded(replace(verdict, gaps=(*verdict.gaps, gap)))


def in_words(verdict: Verdict) -> str:
    """For a model. Empty if no data was compared."""
    lines = describe(verdict.data_diff)
    return (
        "\n".join(["The data, before and after the change:", *(f"- {line}" for line in lines)])
        if lines
        else ""
    )


def _uncompared(verdict: Verdict) -> list[str]:
    return [model for check in verdict.checks for model in check.uncompared]


def _loss(diff: ModelDiff) -> str | None:
    """New rows do not make up for lost ones. With no key, a changed row cannot be told from a lost one."""
    lost = diff.removed if diff.key else (diff.rows_before or 0) - (diff.rows_after or 0)
    if lost > 0:
        return f"{diff.model} loses {lost:,} of its {diff.rows_before:,} rows"
    if diff.removed:
        return f"{diff.model}, which has no key, loses or changes {diff.removed:,} of its rows"
    return None
