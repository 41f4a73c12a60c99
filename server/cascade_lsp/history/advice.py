"""What a report's figures say that the user should do. Each line carries the figures behind it."""

from collections.abc import Iterator, Sequence

from cascade_lsp.history.figures import Figures, Record, runs_by, sum_runs
from cascade_lsp.history.tables import duration
from cascade_lsp.record.runs import money

ENOUGH = 5
"""Nothing is concluded from fewer runs, attempts or turns."""
_OFTEN = 0.2
_NAMED = 3


def advise(figures: Figures, routes: Sequence[Record]) -> list[str]:
    runs = sum_runs(figures.groups)
    finished = [group for group in figures.groups if group["outcome"] not in ("error", "cancelled")]
    advice = [*_primaries(finished), *_gate(figures, runs), *_cut_short(figures, runs), *_gateway(routes)]
    if not advice and sum_runs(finished)["tried_primary"] >= ENOUGH and (runs["saved_usd"] or 0) > 0:
        advice.append(
            f"The cascade is worth its cost: it saved an estimated {money(runs['saved_usd'])}, and its "
            f"escalations added {duration(runs['primary_added_seconds'])} of waiting. Keep it as it is."
        )
    return advice


def _primaries(finished: Sequence[Record]) -> Iterator[str]:
    rows = runs_by(finished, "task_class", "primary")
    losing = [row for row in rows if row["tried_primary"] >= ENOUGH and _is_losing(row)]
    for row in sorted(losing, key=lambda row: row["saved_usd"] or 0)[:_NAMED]:
        escalated = f"{row['escalated']:,} of {row['tried_primary']:,} runs escalated"
        waited = f"{duration(row['primary_added_seconds'])} of waiting"
        if (row["saved_usd"] or 0) < 0:
            finding = (
                f"costs more than it saves on `{row['task_class']}`: {escalated}, "
                f"losing an estimated {money(-row['saved_usd'])} and {waited}"
            )
        else:
            finding = f"rarely finishes `{row['task_class']}`: {escalated}, which added {waited}"
        yield f"`{row['primary']}` {finding}. Try a stronger primary, or `--mode escalation` for such tasks."


def _is_losing(row: Record) -> bool:
    # A free primary never loses money, but it can waste the user's time.
    return bool((row["saved_usd"] or 0) < 0 or row["escalation_rate"] >= 1 - _OFTEN)


def _gate(figures: Figures, runs: Record) -> Iterator[str]:
    if runs["unverified"] >= ENOUGH or _often(runs["unverified"], runs["runs"]):
        folders = [f"{_folder(f['folder'])} ({f['runs']:,})" for f in figures.unverified_folders[:_NAMED]]
        where = f" Their changes were in {', '.join(folders)}." if folders else ""
        yield (
            f"{runs['unverified']:,} of {runs['runs']:,} runs were unverified.{where} "
            "Add a check that reaches that code, or let a challenger test such changes."
        )
    if _often(runs["failed"], runs["runs"]):
        yield (
            f"{runs['failed']:,} of {runs['runs']:,} runs failed. Split such tasks, name the files with "
            "`--file`, or choose a stronger escalation model."
        )
    for check in figures.checks:
        due = check["passed"] + check["failed"] + check["skipped"]
        if _often(check["skipped"], due):
            yield (
                f"The check `{check['name']}` could not run {check['skipped']:,} of {due:,} times, "
                "so it did not check those changes. `cascade doctor` says how to fix it."
            )
        elif check["failed"] >= ENOUGH and not check["passed"]:
            yield (
                f"The check `{check['name']}` failed all {check['failed']:,} times that it ran. "
                "See with `cascade gate` whether it fails without any change."
            )


def _cut_short(figures: Figures, runs: Record) -> Iterator[str]:
    if _often(capped := sum(lane["capped"] for lane in figures.lanes), runs["runs"]):
        yield (
            f"{capped:,} of {runs['runs']:,} runs reached a spending cap. Raise `limits.cost_usd` in your "
            "user config or the batch's `--max-cost`, or split such tasks."
        )
    for lane in figures.lanes:
        if _often(errors := lane["error"] - lane["capped"], lane["attempts"]):
            yield (
                f"{errors:,} of {lane['attempts']:,} {lane['lane']} attempts ended in a model error. "
                "`cascade doctor` tries the model's server and its context size."
            )


def _gateway(routes: Sequence[Record]) -> Iterator[str]:
    for route in routes:
        if route["turns"] >= ENOUGH and (route["saved_usd"] or 0) < 0:
            yield (
                f"The gateway route `{route['route']}` costs an estimated {money(-route['saved_usd'])} more "
                f"than its strong target alone; its judge and dropped turns cost "
                f"{money(route['overhead_usd'])}. Choose a cheaper judge or a better weak target."
            )


def _often(part: int, whole: int) -> bool:
    return whole >= ENOUGH and part / whole >= _OFTEN


def _folder(name: str) -> str:
    return "the top folder" if name == "./" else f"`{name}`"
