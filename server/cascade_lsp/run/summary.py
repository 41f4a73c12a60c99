"""A finished run in words, the same in a terminal and in an editor."""

from itertools import groupby

from cascade_lsp.record.runs import Attempt, Run, money

_EVIDENCE = {
    "proven": "a failing check now passes",
    "unbroken": "the checks reach the change, and nothing newly fails",
}


def headline(run: Run) -> str:
    models = " → ".join(model for model, _ in groupby(attempt.model for attempt in run.attempts))
    return " · ".join(filter(None, [outcome(run), models, cost(run.cost_usd), f"{run.seconds:.1f} s"]))


def outcome(run: Run) -> str:
    if run.state in ("running", "interrupted"):
        return f"{run.state.capitalize()}: {run.reason}"
    if run.evidence:
        return f"Verified ({run.evidence}: {_EVIDENCE[run.evidence]})"
    return run.outcome.capitalize() + ("" if run.outcome == "cancelled" else f": {run.reason}")


def lines(run: Run) -> list[str]:
    return [*map(_step, run.attempts), balance(run), *run.notes]


def _step(attempt: Attempt) -> str:
    verdict = "stopped" if attempt.interrupted else attempt.verdict
    spent = f"{attempt.seconds:.1f} s, {cost(attempt.cost_usd)}"
    return f"{attempt.lane} {attempt.model}: {verdict} ({attempt.reason}), {spent}"


def cost(usd: float | None) -> str:
    return "cost unknown" if usd is None else money(usd)


def balance(run: Run) -> str:
    """The cost beside the frontier-only estimate, and the time that the primary added."""
    spent, alone = run.cost_usd, run.frontier_only_usd
    text = f"Cost {money(spent)}"
    tried = any(attempt.lane == "primary" for attempt in run.attempts)
    escalated = any(attempt.lane == "escalation" and attempt.is_finished for attempt in run.attempts)
    if tried and run.escalation and (run.changes or escalated):
        text += f"; {run.escalation} alone: {money(alone)}" + ("" if alone is None else " (estimate)")
        if spent is not None and alone is not None and spent > alone:
            text += f", a loss of {money(spent - alone)}"
        elif spent is not None and alone is not None and spent < alone and run.stands:
            text += f", a saving of {money(alone - spent)}"
    added = run.primary_added_seconds
    return f"{text}." + (f" The primary added {added:.1f} s." if added else "")
