"""Sums the history into plain records. SQLite does the adding, so that a long history stays quick."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from typing import Any, get_args

from cascade_lsp.events import AttemptVerdict, CheckStatus, Outcome
from cascade_lsp.history.database import Database
from cascade_lsp.history.schema import NO_RUN
from cascade_lsp.record.runs import TURNED_DOWN, total

Record = dict[str, Any]
_KIND = ("task_class", "outcome", "evidence", "primary", "escalation", "priced")
_QUANTILES = {"median_seconds": 0.5, "p90_seconds": 0.9}
# A change that the user turned down saved nothing.
_FRONTIER = f"CASE WHEN state IN {TURNED_DOWN} THEN min(frontier_usd, cost_usd) ELSE frontier_usd END"


def _known_sum(column: str, value: str = "") -> str:
    """SQL's own sum would take an unknown cost for 0."""
    return f"CASE count({column}) WHEN count(*) THEN total({value or column}) END AS {column}"


@dataclass(frozen=True)
class Figures:
    groups: Sequence[Record] = ()
    """Runs, summed by `_KIND`. `sum_runs` and `runs_by` add them up."""
    weeks: Sequence[Record] = ()
    latency: Record = field(default_factory=lambda: dict.fromkeys(_QUANTILES))
    lanes: Sequence[Record] = ()
    checks: Sequence[Record] = ()
    challenges: Sequence[Record] = ()
    verifications: Sequence[Record] = ()
    """The challenges outside any run: their sum, if there are any."""
    unverified_folders: Sequence[Record] = ()
    calls: Sequence[Record] = ()


def measure(database: Database, since: float) -> Figures:
    """In two halves at once. No figure needs both, so a run that is recorded between them does no harm."""
    earlier = database.problem
    with ThreadPoolExecutor(1) as pool:
        attempts = pool.submit(database.read, lambda db: _of_attempts(db, since))
        runs = database.read(lambda db: _of_runs(db, since)) or Figures()
        rest = attempts.result() or Figures()
    # A fault that only one half met would leave runs without attempts, or attempts without runs.
    return replace(runs, lanes=rest.lanes, checks=rest.checks) if database.problem == earlier else Figures()


def _of_attempts(db: sqlite3.Connection, since: float) -> Figures:
    lanes = [lane for name in ("primary", "escalation") if (lane := _lane(db, name, since))]
    return Figures(lanes=lanes, checks=_checks(db, since))


def _of_runs(db: sqlite3.Connection, since: float) -> Figures:
    weeks = dict(_groups_by_week(db, since))
    kinds = split([group for groups in weeks.values() for group in groups], *_KIND)
    groups = [{**kind, **_counted(part), **_costs(part)} for kind, part in kinds]
    folders = "SELECT folder, count(*) AS runs FROM unverified_folders WHERE at >= ? GROUP BY 1"
    return Figures(
        groups,
        [{"week": monday.isoformat(), **sum_runs(part)} for monday, part in weeks.items()],
        _latency(db, sum(group["runs"] for group in groups), "FROM runs WHERE at >= ?", since),
        unverified_folders=_records(db, f"{folders} ORDER BY 2 DESC, 1", since),
        calls=gateway_calls(db, since),
        challenges=_challenges(db, since),
        verifications=_verifications(db, since),
    )


def _challenges(db: sqlite3.Connection, since: float) -> list[Record]:
    query = f"""
        SELECT model, result, count(*) AS challenges, sum(input_tokens) AS input_tokens,
            avg(seconds) AS mean_seconds, {_known_sum("cost_usd")}
        FROM challenges WHERE at >= ? GROUP BY 1, 2"""
    return _records(db, query, since)


def _verifications(db: sqlite3.Connection, since: float) -> list[Record]:
    """They would cost the same without a cascade, so they are neither a saving nor a loss."""
    query = f"""
        SELECT count(*) AS challenges, {_known_sum("cost_usd")}
        FROM challenges WHERE at >= ? AND run = {NO_RUN} GROUP BY run"""
    return [{**record, "frontier_usd": record["cost_usd"]} for record in _records(db, query, since)]


def gateway_calls(db: sqlite3.Connection, since: float) -> list[Record]:
    query = f"""
        SELECT route, role, model, count(*) AS calls, sum(input_tokens) AS input_tokens,
            sum(output_tokens) AS output_tokens, {_known_sum("cost_usd")}, {_known_sum("frontier_usd")},
            avg(seconds) AS mean_seconds
        FROM calls WHERE at >= ? GROUP BY 1, 2, 3"""
    return _records(db, query, since)


def sum_runs(groups: Sequence[Record]) -> Record:
    sums = _counted(groups)
    outcomes = {name: sum(g["runs"] for g in groups if g["outcome"] == name) for name in get_args(Outcome)}
    rate = sums["escalated"] / sums["tried_primary"] if sums["tried_primary"] else None
    return {**sums, **outcomes, "escalation_rate": rate, **spending(groups)}


def runs_by(groups: Sequence[Record], *keys: str) -> list[Record]:
    """One record for each value of `keys`, the one with most runs first."""
    records = [{**named, **sum_runs(part)} for named, part in split(groups, *keys)]
    return sorted(records, key=lambda record: (-record["runs"], [record[key] or "" for key in keys]))


def routes(calls: Sequence[Record]) -> list[Record]:
    """A route's cost includes its judge and its dropped turns, which the strong target does without."""
    records = []
    for named, part in split(calls, "route", "scope"):
        served = [call for call in part if call["role"] in ("weak", "strong")]
        turns = sum(call["calls"] for call in served)
        strong = sum(call["calls"] for call in served if call["role"] == "strong")
        overhead = total(call["cost_usd"] for call in part if call["role"] in ("dropped", "judge"))
        shares = {"turns": turns, "strong_share": strong / turns if turns else None}
        records.append({**named, **shares, "overhead_usd": overhead, **spending(part)})
    return records


def spending(records: Sequence[Record]) -> Record:
    costs = _costs(records)
    cost, frontier = costs["cost_usd"], costs["frontier_usd"]
    # Rounded, or equal sums that were added in another order would show as a loss.
    saved = None if cost is None or frontier is None else round(frontier - cost, 9) + 0.0
    return {"cost_usd": cost, "frontier_only_usd": frontier, "saved_usd": saved}


def split(records: Sequence[Record], *keys: str) -> list[tuple[Record, list[Record]]]:
    parts = defaultdict(list)
    for record in records:
        parts[tuple(record[key] for key in keys)].append(record)
    return [(dict(zip(keys, values, strict=True)), part) for values, part in parts.items()]


def _groups_by_week(db: sqlite3.Connection, since: float) -> Iterator[tuple[date, list[Record]]]:
    """A week at a time, as its bounds move with summer time, and small sorts are quicker than one large."""
    query = f"""
        SELECT task_class, outcome, coalesce(evidence, 'none') AS evidence,
            primary_model AS "primary", escalation_model AS escalation,
            cost_usd + frontier_usd NOT NULL AS priced, count(*) AS runs,
            count(CASE WHEN state IN {TURNED_DOWN} THEN 1 END) AS turned_down,
            sum(tried_primary) AS tried_primary, sum(escalated) AS escalated,
            sum(skipped_primary) AS skipped_primary, total(added_seconds) AS primary_added_seconds,
            {_known_sum("cost_usd")}, {_known_sum("frontier_usd", _FRONTIER)}
        FROM runs WHERE at >= ? AND at < ? GROUP BY 1, 2, 3, 4, 5, 6"""
    while (first := db.execute("SELECT min(at) FROM runs WHERE at >= ?", [since]).fetchone()[0]) is not None:
        day = date.fromtimestamp(first)
        monday = day - timedelta(days=day.weekday())
        # Where the clocks skip or repeat midnight it has two readings, and only the later is past `first`.
        since = max(datetime.combine(monday + timedelta(7), time(fold=fold)).timestamp() for fold in (0, 1))
        yield monday, _records(db, query, first, since)


def _costs(records: Sequence[Record]) -> Record:
    return {key: total(record[key] for record in records) for key in ("cost_usd", "frontier_usd")}


def _counted(groups: Sequence[Record]) -> Record:
    counts = ("runs", "turned_down", "tried_primary", "escalated", "skipped_primary", "primary_added_seconds")
    return {key: sum(group[key] for group in groups) for key in counts}


def _lane(db: sqlite3.Connection, lane: str, since: float) -> Record | None:
    chosen = "FROM attempts WHERE lane = ? AND at >= ?"
    sums = "count(*) AS attempts, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens"
    query = f"SELECT verdict, {sums}, sum(interrupted) AS cut, {_known_sum('cost_usd')} {chosen} GROUP BY 1"
    parts = _records(db, query, lane, since)
    if not parts:
        return None
    counts = {key: sum(p[key] for p in parts) for key in ("attempts", "input_tokens", "output_tokens")}
    verdicts = dict.fromkeys(get_args(AttemptVerdict), 0) | {p["verdict"]: p["attempts"] for p in parts}
    verdicts["capped"] = sum(p["cut"] for p in parts if p["verdict"] == "error")
    latency = _latency(db, counts["attempts"], chosen, lane, since)
    return {"lane": lane, **counts, **verdicts, **latency, "cost_usd": total(p["cost_usd"] for p in parts)}


def _checks(db: sqlite3.Connection, since: float) -> list[Record]:
    query = """
        SELECT name, status, count(*) AS times, sum(caused_escalation) AS caused, total(seconds) AS seconds
        FROM checks WHERE at >= ? GROUP BY 1, 2"""
    records = []
    for named, parts in split(_records(db, query, since), "name"):
        statuses = dict.fromkeys(get_args(CheckStatus), 0) | {part["status"]: part["times"] for part in parts}
        ran = statuses["passed"] + statuses["failed"]
        seconds = sum(part["seconds"] for part in parts if part["status"] in ("passed", "failed"))
        escalations = sum(part["caused"] for part in parts)
        mean = seconds / ran if ran else None
        records.append({**named, **statuses, "escalations": escalations, "mean_seconds": mean})
    return records


def _latency(db: sqlite3.Connection, count: int, chosen: str, *values: Any) -> Record:
    """Of the `count` rows that `chosen` names. An index has them in order, so SQLite only steps along it."""

    def quantile(share: float) -> float:
        below, part = divmod(share * (count - 1), 1)
        query = f"SELECT seconds {chosen} ORDER BY seconds LIMIT 2 OFFSET {below:.0f}"
        pair: list[float] = [seconds for (seconds,) in db.execute(query, values)]
        return pair[0] + (pair[-1] - pair[0]) * part

    return {name: quantile(share) if count else None for name, share in _QUANTILES.items()}


def _records(db: sqlite3.Connection, query: str, *values: Any) -> list[Record]:
    cursor = db.execute(query, values)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]
