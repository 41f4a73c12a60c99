"""The entry that ends a run's log: its outcome, its state, and the change that it offers."""

from dataclasses import replace

from cascade_lsp.config.settings import Config
from cascade_lsp.models import prices
from cascade_lsp.record.entries import Ended
from cascade_lsp.record.runs import Run
from cascade_lsp.routing.estimate import frontier_only
from cascade_lsp.routing.policy import Finish


def ending(run: Run, finish: Finish | None, config: Config, seconds: float, *, cancelled: bool) -> Ended:
    """Without a `finish`, the run was cancelled or an error stopped it."""
    frontier = config.model(run.escalation) if run.escalation else None
    alone = frontier_only(run.attempts, lambda usage: prices.cost(frontier, usage) if frontier else None)
    if cancelled:
        return Ended("cancelled", "cancelled", "cancelled", seconds, alone)
    if not finish:
        return Ended("failed", "error", "the run could not go on", seconds, alone)
    last = finish.attempt
    notes = (*last.notes, last.wall) if last.wall else last.notes
    end = Ended("failed", finish.outcome, finish.reason, seconds, alone, last.lane, notes=notes)
    if finish.outcome in ("verified", "unverified"):
        evidence = last.evidence if (finish.outcome == "verified") == (last.verdict == "passed") else None
        return replace(end, state="waiting", changes=last.changes, evidence=evidence)
    is_empty = finish.outcome == "failed" and not run.last_tried
    return replace(end, state="no_change") if is_empty or finish.outcome in ("question", "answered") else end
