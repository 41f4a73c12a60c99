"""The report's tables. The terminal, the CSV file and the page all draw from these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cascade_lsp.history.figures import Record
from cascade_lsp.record.runs import money

_NAMES = {
    "evidence": "Evidence",
    "lane": "Lane",
    "name": "Check",
    "task_class": "Class",
    "primary": "Primary",
    "escalation": "Escalation",
    "week": "Week of",
    "route": "Route",
    "scope": "Started in",
    "role": "Role",
    "model": "Model",
    "result": "Result",
}
_HEADINGS = {
    **_NAMES,
    "escalation_rate": "Escalated",
    "skipped_primary": "Skips",
    "cost_usd": "Cost",
    "frontier_only_usd": "Frontier only (est.)",
    "saved_usd": "Saved (est.)",
    "overhead_usd": "Judge and dropped",
    "strong_share": "Strong",
    "median_seconds": "Median",
    "p90_seconds": "p90",
    "mean_seconds": "Mean time",
    "primary_added_seconds": "Wait added",
    "input_tokens": "Tokens in",
    "output_tokens": "Tokens out",
}
_SPENDING = "cost_usd frontier_only_usd saved_usd"
_RUNS = f"runs verified escalation_rate skipped_primary {_SPENDING} primary_added_seconds"
LAYOUT = {
    "outcomes": (
        "Runs",
        "runs verified unverified turned_down failed error cancelled median_seconds p90_seconds",
    ),
    "evidence": ("By evidence", f"evidence runs verified unverified {_SPENDING}"),
    "lanes": (
        "By lane",
        "lane attempts passed failed unverified error median_seconds p90_seconds "
        "input_tokens output_tokens cost_usd",
    ),
    "challenges": ("Challenges", "model result challenges input_tokens mean_seconds cost_usd"),
    "checks": ("By check", "name passed failed skipped not_run escalations mean_seconds"),
    "classes": ("By class", f"task_class {_RUNS}"),
    "pairs": ("By model pair", f"primary escalation {_RUNS}"),
    "weeks": ("By week", f"week {_RUNS}"),
    "gateway": ("Gateway routes", f"route scope turns strong_share overhead_usd {_SPENDING}"),
    "gateway_calls": (
        "Gateway calls",
        "route scope role model calls input_tokens output_tokens mean_seconds cost_usd",
    ),
}


@dataclass(frozen=True)
class Table:
    key: str
    title: str
    fields: tuple[str, ...]
    records: Sequence[Record]
    """The unformatted values, by field."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(_HEADINGS.get(field) or field.replace("_", " ").capitalize() for field in self.fields)

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """Formatted for people. Names are as the user wrote them: escape them for where they are drawn."""
        return [tuple(shown(field, record[field]) for field in self.fields) for record in self.records]

    @property
    def labels(self) -> int:
        """How many of the first columns are names. The rest are figures, to be set flush right."""
        return sum(field in _NAMES for field in self.fields)


def table(key: str, records: Sequence[Record]) -> Table:
    title, fields = LAYOUT[key]
    return Table(key, title, tuple(fields.split()), records)


def shown(field: str, value: Any) -> str:
    if field.endswith("_usd"):
        return f"{money(-value)} loss" if value is not None and value < 0 else money(value)
    if value is None:
        return "-"
    if field.endswith("_seconds"):
        return duration(value)
    if field.endswith(("_rate", "_share")):
        return f"{value:.0%}"
    return value if isinstance(value, str) else f"{value:,}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
