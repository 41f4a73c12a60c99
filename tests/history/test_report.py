import csv as csv_reader
import io
import json
import statistics
import time
from dataclasses import replace
from datetime import datetime

import pytest

from cascade_lsp.errors import UsageError
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.history import csv, html, report, since
from cascade_lsp.history.store import History
from cascade_lsp.models.messages import Usage
from cascade_lsp.record.runs import Challenge
from tests.history.samples import WEDNESDAY, WEEK, call, large, run, small, varied


@pytest.fixture
def built(tmp_path):
    def build(*runs, calls=(), start=None):
        history = History(tmp_path)
        history.record_runs(runs)
        history.record_calls(calls)
        return report.build(history, start)

    return build


def pick(record, keys):
    return [record[key] for key in keys.split()]


def test_the_figures_add_up(built):
    figures = built(
        run(small("passed", seconds=1)),
        run(small("passed", seconds=2)),
        run(small("failed", seconds=3), small("failed", seconds=4, check="lint"), large(seconds=30)),
        run(small("unverified", seconds=100), task_class="docs/python/small"),
        run(large("failed", seconds=10), skipped_primary=True),
    ).to_json()

    assert pick(figures, "runs verified unverified failed skipped_primary") == [5, 3, 1, 1, 1]
    assert figures["escalation_rate"] == 1 / 4
    assert pick(figures, "cost_usd frontier_only_usd saved_usd") == pytest.approx([2.5, 5, 2.5])
    assert figures["primary_added_seconds"] == 7
    primary, escalation = figures["lanes"]
    assert pick(primary, "attempts passed failed unverified input_tokens") == [5, 2, 2, 1, 5000]
    assert pick(primary, "median_seconds p90_seconds cost_usd") == pytest.approx([3, 61.6, 0.5])
    assert pick(escalation, "median_seconds cost_usd") == [20, 2]
    checks = [pick(check, "name passed failed escalations") for check in figures["checks"]]
    assert checks == [["lint", 0, 1, 1], ["tests", 4, 2, 0]]
    classes = [pick(row, "task_class runs") for row in figures["classes"]]
    assert classes == [["fix/python/small", 4], ["docs/python/small", 1]]
    assert [pick(row, "primary escalation runs") for row in figures["pairs"]] == [
        ["box/small", "box/large", 5]
    ]


def test_weeks_start_on_monday(built):
    days = (datetime(2026, 1, 4, 21), datetime(2026, 1, 5, 3), datetime(2026, 1, 11, 21))
    weeks = built(*(run(small("passed"), started=day.timestamp()) for day in days)).records("weeks")
    assert [pick(week, "week runs") for week in weeks] == [["2025-12-29", 1], ["2026-01-05", 2]]


@pytest.fixture
def zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set")
@pytest.mark.parametrize(
    "zone",
    ["CET-1CEST,M3.5.0,M10.5.0/3", "AAA-3BBB,M7.1.1/0,M10.1.1/0", "AAA-3BBB,M3.1.1/0,M7.1.1/0"],
    ids=["summer time", "midnight skipped", "the hour before it repeated"],
    indirect=True,
)
def test_weeks_start_at_local_midnight_whatever_the_clocks_do(zone, built):
    mondays = (datetime(2026, 1, 5), datetime(2026, 7, 6))
    moments = [monday.timestamp() + seconds for monday in mondays for seconds in (-1, 0)]
    weeks = built(*(run(small("passed"), started=moment) for moment in moments)).records("weeks")
    assert [week["week"] for week in weeks] == ["2025-12-29", "2026-01-05", "2026-06-29", "2026-07-06"]


@pytest.mark.parametrize("count", [2, 11, 200])
def test_median_and_p90_are_those_of_the_chosen_runs(built, count):
    earlier = run(small("passed", seconds=1000), started=WEDNESDAY - 1)
    runs = list(varied(count, weeks=5))
    figures = built(earlier, *runs, start=WEDNESDAY).to_json()
    for record, timed in ((figures, runs), (figures["lanes"][0], [one.attempts[0] for one in runs])):
        deciles = statistics.quantiles([one.seconds for one in timed], n=10, method="inclusive")
        assert pick(record, "median_seconds p90_seconds") == pytest.approx([deciles[4], deciles[8]])


def test_since_leaves_earlier_work_out_of_every_table(built):
    old = run(small("failed", check="old"), large(), task_class="old", started=WEDNESDAY - WEEK)
    calls = [call("weak", 1, route="old", at=WEDNESDAY - WEEK)]
    figures = built(old, run(small("passed")), calls=calls, start=WEDNESDAY - 1).to_json()
    assert pick(figures, "runs cost_usd median_seconds") == [1, 0.1, 10]
    assert [lane["lane"] for lane in figures["lanes"]] == ["primary"]
    assert '"old"' not in json.dumps(figures)


def test_an_unknown_cost_is_never_zero(built):
    result = built(run(small("passed")), run(small("passed", cost=None), task_class="unpriced"))
    figures = result.to_json()
    assert pick(figures, "cost_usd saved_usd frontier_only_usd") == [None, None, 2]
    assert figures["lanes"][0]["cost_usd"] is None
    assert [row["cost_usd"] for row in figures["classes"]] == [0.1, None]
    assert "Cost unknown." in result.headline
    assert "unknown for 1 run" in result.notes[-1]
    assert "The other 1 cost $0.10" in result.notes[-1]
    rows = csv_reader.DictReader(io.StringIO(csv.table(result)))
    assert next(row for row in rows if row["task_class"] == "unpriced")["cost_usd"] == "unknown"
    assert "unknown" in html.page(result)


def test_a_loss_is_shown_as_a_loss(built):
    result = built(run(small("failed", cost=0.5), large()))
    assert result.to_json()["saved_usd"] == -0.5
    assert result.headline.endswith("a loss of $0.50.")
    classes = next(table for table in result.tables if table.key == "classes")
    assert dict(zip(classes.columns, classes.rows[0], strict=True))["Saved (est.)"] == "$0.50 loss"


def test_the_judge_and_dropped_turns_count_against_the_gateways_saving(built):
    calls = [call("weak", 0.1, 1), call("judge", 0.7), call("dropped", 0.4), call("strong", 1, 1)]
    figures = built(calls=calls).to_json()
    [route] = figures["gateway"]
    assert pick(route, "turns strong_share overhead_usd saved_usd") == pytest.approx([2, 0.5, 1.1, -0.2])
    assert pick(figures, "runs cost_usd frontier_only_usd") == pytest.approx([0, 2.2, 2])


def test_a_gateway_started_outside_any_workspace_is_shown_too(built):
    History(None).record_calls([call("weak", 0.25, 1)])
    routes = built(calls=[call("weak", 0.5, 1)]).records("gateway")
    assert [pick(r, "scope cost_usd") for r in routes] == [["this workspace", 0.5], ["no workspace", 0.25]]
    assert report.build(History(None)).totals["cost_usd"] == 0.25


def test_an_empty_history_makes_a_report_in_every_format(built):
    result = built()
    assert pick(result.to_json(), "runs escalation_rate lanes checks classes") == [0, 0, [], [], []]
    assert "No runs yet" in html.page(result)
    assert csv.table(result) == '"table"\n'


def test_a_run_cancelled_before_any_attempt_makes_a_report(built):
    result = built(replace(run(small("passed"), outcome="cancelled", primary=None), attempts=()))
    assert pick(result.to_json(), "runs cancelled lanes") == [1, 1, []]
    assert "1 run." in html.page(result)


SKIPPED = (CheckResult("dbt", "skipped"), CheckResult("tests", "passed"))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: run(small("failed"), large(), task_class="c"), "costs more than it saves on `c`: 5 of 5"),
        (lambda: run(small("failed", cost=0), large()), "rarely finishes"),
        (lambda: run(small("unverified"), changed=["web/a/b.ts", "web/c.ts"]), "were in `web/` (5)"),
        (lambda: run(small("passed", checks=SKIPPED)), "`dbt` could not run 5 of 5 times"),
        (lambda: run(small("error"), large()), "5 of 5 primary attempts ended in a model error"),
        (lambda: run(large("failed")), "`tests` failed all 5 times"),
        (lambda: run(small("passed")), "saved an estimated $4.50"),
    ],
)
def test_advice_follows_from_five_runs_and_not_from_four(built, make, words):
    assert built(*(make() for _ in range(4))).advice == []
    assert words in " ".join(built(make()).advice)


def test_an_escalation_model_that_is_down_is_not_blamed_on_the_primary(built):
    outages = (run(small("failed"), large("error", cost=0), frontier_only_usd=0.1) for _ in range(5))
    advice = " ".join(built(*outages).advice)
    assert "5 of 5 escalation attempts ended in a model error" in advice and "box/small" not in advice


def test_a_stop_at_the_spending_cap_is_no_model_error(built):
    result = built(*(run(small("error", interrupted=True), frontier_only_usd=0.1) for _ in range(5)))
    [advice] = result.advice
    assert advice.startswith("5 of 5 runs reached a spending cap.")
    assert pick(result.records("lanes")[0], "error capped") == [5, 5]


def test_runs_that_were_cancelled_do_not_earn_an_all_clear(built):
    cancelled = (run(small("failed", interrupted=True), outcome="cancelled") for _ in range(4))
    result = built(run(small("passed")), *cancelled)
    assert result.totals["saved_usd"] > 0 and result.advice == []


@pytest.mark.parametrize("table", ["runs", "checks"])
def test_damage_to_one_table_gives_no_half_of_a_report(built, tmp_path, table):
    built(run(small("passed")))
    history = History(tmp_path)
    history.database.write(lambda db: db.execute(f"DROP TABLE {table}"))
    result = report.build(history)
    assert result.tables == [] and "set aside" in result.notes[0]


def test_a_run_with_no_escalation_model_asks_for_no_price(built):
    notes = built(run(small("passed"), escalation=None, frontier_only_usd=None)).notes
    assert notes[1:] == ["No escalation model was set for 1 run, so there is no estimate of a saving."]


def test_a_gateway_route_that_loses_money_gets_advice(built):
    [advice] = built(calls=[call("strong", 1, 1), call("judge", 0.1)] * 5).advice
    assert "`agent` costs an estimated $0.50 more" in advice


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1+1", " =1+1", "\uff1d1"])
def test_a_name_like_a_formula_stays_text_in_the_csv(built, name):
    lost = run(small("failed", model=name, check=name), large(), task_class=name, escalation=name)
    text = csv.table(built(lost, calls=[call("weak", 1, route=name)]))
    rows = list(csv_reader.DictReader(io.StringIO(text)))
    for field in ("name", "task_class", "primary", "escalation", "route"):
        assert {row[field] for row in rows} - {"", "tests"} == {f"'{name}"}
    assert next(row for row in rows if row["table"] == "classes")["saved_usd"] == "-0.1"


def test_separators_in_a_name_stay_in_its_cell(built):
    name = 'a,"b";=1\nç'
    rows = csv_reader.DictReader(io.StringIO(csv.table(built(run(small("passed", check=name))))))
    assert [row["name"] for row in rows if row["table"] == "checks"] == [name]


@pytest.mark.parametrize(("text", "hours"), [("12h", 12), (" 7D ", 168), ("2 weeks", 336)])
def test_since_reads_an_age(monkeypatch, text, hours):
    monkeypatch.setattr(time, "time", lambda: WEDNESDAY)
    assert since.parse(text) == WEDNESDAY - hours * 3600


def test_since_reads_a_date_as_local_midnight():
    assert since.parse("2026-01-31") == datetime(2026, 1, 31).timestamp()


@pytest.mark.parametrize("text", ["", "7", "-1d", "yesterday", "2026-13-01", "9" * 5000 + "d"])
def test_since_says_what_to_write(text):
    with pytest.raises(UsageError, match="7d"):
        since.parse(text)


def test_runs_are_split_by_evidence_and_challenges_are_priced(built):
    refuted = Challenge("box/large", "refuted", None, "", 4.0, 0.08, Usage(3000, 200))
    report = built(
        run(small("passed"), evidence="proven"),
        run(small("failed", cost=0.18, challenge=refuted), large(), evidence="tested"),
        run(small("unverified"), evidence="unbroken"),
        run(small("failed"), large("failed")),
    ).to_json()
    verified = {row["evidence"]: (row["runs"], row["verified"]) for row in report["evidence"]}
    assert verified == {"proven": (1, 1), "tested": (1, 1), "unbroken": (1, 0), "none": (1, 0)}
    assert [pick(row, "result challenges cost_usd mean_seconds") for row in report["challenges"]] == [
        ["refuted", 1, 0.08, 4.0]
    ]
