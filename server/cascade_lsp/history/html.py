"""The report as one self-contained page: no script and no request, so an editor's webview can show it."""

import re
from collections.abc import Iterable
from html import escape
from importlib.resources import files

from cascade_lsp.history import charts
from cascade_lsp.history.charts import Series
from cascade_lsp.history.report import Report
from cascade_lsp.history.tables import Table, shown
from cascade_lsp.record.runs import money

_COSTS = (Series("cost_usd", "Cost", "accent"), Series("frontier_only_usd", "Frontier only (est.)", "plain"))
_ESCALATED = (Series("escalation_rate", "Share of runs that tried the primary", "accent"),)
_VERDICTS = (
    Series("passed", "Passed", "good"),
    Series("failed", "Failed", "bad"),
    Series("unverified", "Unverified", "warn"),
    Series("error", "Model error", "plain"),
    Series("skipped", "Check skipped", "accent"),
)


def page(report: Report, headline: str | None = None) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    scope = escape(" · ".join(filter(None, (report.workspace, report.period))))
    markup = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Cascade report: {scope}</title>
<style>
{style}</style>
</head>
<body><main>
<header><h1>Cascade report</h1><p>{scope}</p></header>
<p class="headline">{_prose(headline or report.headline)}</p>
{_tiles(report) if report.tables else ""}
<div class="charts">{_charts(report)}</div>
{"".join(_table(table) for table in report.tables)}
{_list("notes", "Notes", report.notes)}
{_list("advice", "Advice", report.advice)}
</main></body>
</html>
"""
    # Plain ASCII reads the same in whatever encoding the page is saved, and holds any file name.
    return markup.encode("ascii", "xmlcharrefreplace").decode()


def _tiles(report: Report) -> str:
    totals = report.totals
    figure = {field: shown(field, value) for field, value in totals.items()}
    saved, frontier = totals["saved_usd"], totals["frontier_only_usd"]
    share = f"{abs(saved) / frontier:.0%} of the frontier-only cost" if saved and frontier else ""
    lost = saved is not None and saved < 0
    tiles = [
        _tile("Cost", figure["cost_usd"], f"frontier only (est.): {figure['frontier_only_usd']}"),
        _tile(
            "Lost (est.)" if lost else "Saved (est.)",
            money(saved and abs(saved)),
            share,
            "loss" if lost else "saving" if saved else "",
        ),
    ]
    if totals["runs"]:
        tried = f"{figure['escalated']} of {figure['tried_primary']} runs"
        tiles += [
            _tile("Runs", figure["runs"], f"{totals['verified'] / totals['runs']:.0%} verified"),
            _tile("Escalated", figure["escalation_rate"], tried),
            _tile("Median run", figure["median_seconds"], f"p90: {figure['p90_seconds']}"),
        ]
    return f'<dl class="tiles">{"".join(tiles)}</dl>'


def _tile(label: str, value: str, detail: str, tone: str = "") -> str:
    return (
        f'<div><dt>{label}</dt><dd class="value {tone}">{escape(value)}</dd><dd>{escape(detail)}</dd></div>'
    )


def _charts(report: Report) -> str:
    lanes = [{**lane, "name": f"{lane['lane']} lane"} for lane in report.records("lanes")]
    checks = [{**check, "name": f"check: {check['name']}"} for check in report.records("checks")]
    gate = [dict.fromkeys(("unverified", "error", "skipped"), 0) | row for row in (*lanes, *checks)]
    drawn = (
        charts.weekly("Cost of runs by week", report.records("weeks"), _COSTS),
        charts.weekly("Escalations by week", report.records("weeks"), _ESCALATED),
        charts.savings("Saving by class (est.)", report.records("classes"), "task_class"),
        charts.shares("Gate outcomes", gate, "name", _VERDICTS),
    )
    return "".join(drawn)


def _table(table: Table) -> str:
    def row(cells: Iterable[str], tag: str) -> str:
        parts = []
        for place, cell in enumerate(cells):
            kind = "label" if place < table.labels else "loss" if cell.endswith(" loss") else "figure"
            parts.append(f'<{tag} class="{kind}">{escape(cell)}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>\n"

    body = "".join(row(cells, "td") for cells in table.rows)
    return (
        f'<section id="{table.key}"><h2>{table.title}</h2><div class="table" tabindex="0"><table>'
        f"<thead>{row(table.columns, 'th')}</thead><tbody>{body}</tbody></table></div></section>\n"
    )


def _list(key: str, title: str, lines: Iterable[str]) -> str:
    items = "".join(f"<li>{_prose(line)}</li>" for line in lines)
    return f'<section id="{key}"><h2>{title}</h2><ul>{items}</ul></section>' if items else ""


def _prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
