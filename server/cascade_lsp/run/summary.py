"""A finished run in words, the same in a terminal and in an editor."""

from collections.abc import Sequence
from itertools import groupby

from cascade_lsp.gate import data_diff
from cascade_lsp.gate.brief import listed
from cascade_lsp.record.runs import Attempt, Challenge, Run, money

_EVIDENCE = {
    "proven": "a failing check now passes",
    "tested": "the challenger's test fails before the change, and passes after it",
    "unbroken": "tests run the change, and nothing newly fails",
}


def headline(run: Run) -> str:
    models = " → ".join(model for model, _ in groupby(attempt.model for attempt in run.attempts))
    return " · ".join(filter(None, [outcome(run), models, _marked(run), f"{run.seconds:.1f} s"]))


def outcome(run: Run) -> str:
    if run.state in ("running", "interrupted"):
        return f"{run.state.capitalize()}: {run.reason}"
    if run.evidence and run.outcome == "verified":
        return f"Verified ({run.evidence}: {_EVIDENCE[run.evidence]})"
    return run.outcome.capitalize() + ("" if run.outcome in ("cancelled", "answered") else f": {run.reason}")


def lines(run: Run) -> list[str]:
    steps = [line for attempt in run.attempts for line in (_step(attempt), *_challenge(attempt.challenge))]
    return [
        *steps,
        balance(run),
        *(f"Data of {line}" for line in data_diff.describe(run.deciding.data_diff if run.deciding else ())),
        *(_to_read(run.deciding) if run.deciding and run.changes else ()),
        *run.notes,
    ]


def _challenge(challenge: Challenge | None) -> list[str]:
    if not challenge:
        return []
    why = f" ({challenge.reason})" if challenge.result in ("inconclusive", "error") else ""
    spent = f"{challenge.seconds:.1f} s and {cost(challenge.cost_usd)} of that"
    return [f"  challenge by {challenge.model}: {challenge.result}{why}, {spent}"]


def _to_read(attempt: Attempt) -> list[str]:
    """The parts of a change that no test vouches for."""
    places = [f"{path}:{ranges(numbers)}" for path, numbers in attempt.unreached_lines.items()]
    return [f"No test ran these changed lines: {listed(places, 8)}"] if places else []


def ranges(numbers: Sequence[int]) -> str:
    runs = [[n for _, n in part] for _, part in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _step(attempt: Attempt) -> str:
    verdict = "stopped" if attempt.interrupted else attempt.verdict
    spent = f"{attempt.seconds:.1f} s, {_marked(attempt)}"
    why = "" if verdict in ("question", "answered") else f" ({attempt.reason})"
    return f"{attempt.lane} {attempt.model}: {verdict}{why}, {spent}"


def _marked(work: Run | Attempt) -> str:
    return cost(work.cost_usd) + " at list price" * bool(work.cost_usd and work.list_price_usd)


def cost(usd: float | None) -> str:
    return "cost unknown" if usd is None else money(usd)


def balance(run: Run) -> str:
    """The cost beside the frontier-only estimate, and the time that the primary added."""
    spent, alone = run.cost_usd, run.frontier_only_usd
    text = f"Cost {money(spent)}"
    if listed_usd := run.list_price_usd:
        text += f" ({money(listed_usd)} is a list price, which your subscription covers)"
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
