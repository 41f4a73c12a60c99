"""What the cascade cost and saved over a period.

A front end shows `headline`, each of `tables` (`title`, `columns`, `rows`), `notes`, and last `advice`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cascade_lsp.history import figures
from cascade_lsp.history.advice import advise
from cascade_lsp.history.figures import Record
from cascade_lsp.history.store import History
from cascade_lsp.history.tables import LAYOUT, Table, shown, table
from cascade_lsp.record.runs import money

METHOD = (
    "Frontier only is an estimate: the escalation attempt's real cost where one finished, "
    "and otherwise the deciding primary attempt's tokens at the escalation model's price."
)


@dataclass(frozen=True)
class Report:
    workspace: str | None
    """The folder's name."""
    since: float | None
    totals: Record
    """The runs' counts and times; the costs are those of runs, verifications and the gateway together."""
    tables: Sequence[Table]
    """Only those with rows."""
    notes: Sequence[str]
    advice: Sequence[str]

    @property
    def period(self) -> str:
        return f"since {datetime.fromtimestamp(self.since):%Y-%m-%d %H:%M}" if self.since else "all time"

    @property
    def headline(self) -> str:
        if not self.tables:
            return f"No runs {self.period}." if self.since else "No runs yet. Start one with `cascade run`."
        totals, saved = self.totals, self.totals["saved_usd"]
        counts = [_count(totals["runs"], "run")] if totals["runs"] else []
        if totals["tried_primary"]:
            counts.append(f"{shown('escalation_rate', totals['escalation_rate'])} escalated")
        if totals["turned_down"]:
            counts.append(f"{totals['turned_down']:,} turned down")
        if totals["gateway_turns"]:
            counts.append(_count(totals["gateway_turns"], "gateway turn"))
        cost = f"Cost {money(totals['cost_usd'])}"
        if saved is not None:
            cost += f" against an estimated {money(totals['frontier_only_usd'])} for the frontier model alone"
            cost += f": a {'loss' if saved < 0 else 'saving'} of {money(abs(saved))}" if saved else ""
        return f"{', '.join(counts)}. {cost}." if counts else f"{cost}."

    def records(self, key: str) -> Sequence[Record]:
        return next((table.records for table in self.tables if table.key == key), ())

    def to_json(self) -> dict[str, Any]:
        since = datetime.fromtimestamp(self.since).astimezone().isoformat() if self.since else None
        return {
            "since": since,
            **self.totals,
            "escalation_rate": self.totals["escalation_rate"] or 0.0,
            **{key: list(self.records(key)) for key in LAYOUT if key != "outcomes"},
            "notes": list(self.notes),
            "advice": list(self.advice),
        }


def build(history: History, since: float | None = None) -> Report:
    """The workspace's runs and gateway calls, and the calls of gateways started outside any workspace."""
    start = since or 0.0
    own = figures.measure(history.database, start)
    calls = [{**call, "scope": "this workspace" if history.root else "no workspace"} for call in own.calls]
    outside = History(None).database
    if history.root:
        elsewhere = outside.read(lambda db: figures.gateway_calls(db, start)) or []
        calls += [{**call, "scope": "no workspace"} for call in elsewhere]

    runs = {**figures.sum_runs(own.groups), **own.latency}
    routes = figures.routes(calls)
    records = {
        "outcomes": [runs] if own.groups else [],
        "evidence": figures.runs_by(own.groups, "evidence"),
        "lanes": own.lanes,
        "challenges": own.challenges,
        "checks": own.checks,
        "classes": figures.runs_by(own.groups, "task_class"),
        "pairs": figures.runs_by(own.groups, "primary", "escalation"),
        "weeks": own.weeks,
        "gateway": routes,
        "gateway_calls": calls,
    }
    turns = sum(route["turns"] for route in routes)
    problems = [database.problem for database in (history.database, outside) if database.problem]
    return Report(
        history.root.name if history.root else None,
        since,
        {**runs, **figures.spending([*own.groups, *own.verifications, *calls]), "gateway_turns": turns},
        [table(key, rows) for key, rows in records.items() if rows],
        [*problems, *_notes(own.groups, own.verifications, calls)],
        advise(own, routes),
    )


def _notes(
    groups: Sequence[Record], verifications: Sequence[Record], calls: Sequence[Record]
) -> Iterator[str]:
    if groups:
        yield METHOD
    if talks := sum(group["runs"] for group in groups if group["outcome"] in ("question", "answered")):
        yield f"{_count(talks, 'run')} ended in a question or an answer, and so in no change."
    for paid in verifications:
        count = _count(paid["challenges"], "challenge")
        yield f"The totals include `cascade verify --task`: {count}, cost {money(paid['cost_usd'])}."
    if calls:
        yield (
            "The totals include the gateway. Its frontier-only estimate prices the turns that were served at "
            "the strong target's price, so the judge and dropped turns count against the saving."
        )
    unknown = [group for group in groups if not group["priced"]]
    if alone := sum(g["runs"] for g in unknown if not g["escalation"] and g["cost_usd"] is not None):
        yield f"No escalation model was set for {_count(alone, 'run')}, so there is no estimate of a saving."
    if unpriced := sum(group["runs"] for group in unknown) - alone:
        priced = figures.sum_runs([group for group in groups if group["priced"]])
        rest = (
            f" The other {priced['runs']:,} cost {money(priced['cost_usd'])}, against an estimated "
            f"{money(priced['frontier_only_usd'])}."
        )
        yield (
            f"A price is unknown for {_count(unpriced, 'run')}, and so are the sums that need it."
            f"{rest if priced['runs'] else ''} Give each model a `price` in your user config."
        )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
