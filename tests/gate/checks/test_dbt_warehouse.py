"""Whole runs and commands on PostgreSQL. The models are scripted."""

import json
import re

import pytest
import tomlkit

from cascade_lsp.engine import Engine
from cascade_lsp.gate.checks.dbt import warehouse
from cascade_lsp.record.runs import Task
from tests.cli.command import Terminal, cascade, started
from tests.gate.checks.running import check, places
from tests.gate.checks.warehouses import CUSTOMERS, FILES, INNER_JOIN, PROPERTIES, SALES
from tests.gate.judging import edits, gate_at
from tests.projects import PAIR, write
from tests.scripted.turns import Call, Say

pytestmark = pytest.mark.slow

ONLY_PAID = "      - {name: status, data_tests: [{accepted_values: {arguments: {values: [paid]}}}]}\n"
SQLFLUFF = "[sqlfluff]\ndialect = postgres\nrules = CP01\n"


def edit(path, old, new):
    return Call("edit_file", path=path, old=old, new=new), Say("done")


def prompt(call):
    return "\n".join(message.get("content") or "" for message in call.body["messages"])


def schemas(store):
    return store.sql("select nspname from pg_namespace where nspname like 'cascade%' order by 1")


def test_from_init_to_clean(store_on, server):
    store = store_on("postgres", {".sqlfluff": f"{SQLFLUFF}templater = dbt\n"})
    root, theirs = store.root, "cascade_0123456789ab_0"
    store.sql(f"create schema {theirs}")
    pair = ("--primary", "box/small", "--escalation", "box/large")
    assert cascade(root, "init", "--yes", *pair).returncode == 0
    checks = tomlkit.parse((root / "cascade.toml").read_text())["gate"]["checks"]
    assert [check["kind"] for check in checks] == ["sqlfluff", "dbt", "contract"]
    assert "network" not in checks[0]
    assert (checks[1]["network"], checks[1]["options"]) == (True, {"schema": "cascade", "show_rows": False})

    hook = """{{ config(pre_hook="delete from {{ source('raw', 'sales') }}") }} select"""
    looks = Call("dbt_describe", name="customers"), Call("dbt_query", sql="select 1")
    server.script("small", *looks, edit(SALES, "select", hook)[0], *edit(CUSTOMERS, *INNER_JOIN))
    server.script("large", *edit(CUSTOMERS, "group by person_id", "group by 1"))
    process = started(root, "run", "--json", "--same-rows", "Tidy the customers model")
    run, status = json.loads(process.communicate()[0]), process.returncode
    assert (status, run["outcome"], run["evidence"], run["applied"]) == (0, "verified", "unbroken", True), run
    keys = ("model", "rows_before", "rows_after", "added", "removed", "changed", "columns")
    assert [[diff[key] for key in keys] for attempt in run["attempts"] for diff in attempt["data_diff"]] == [
        ["customers", 100, 62, 0, 38, 0, []],
        ["customers", 100, 100, 0, 0, 0, []],
    ]
    told = prompt(server.calls("small")[-1])
    assert "dbt on postgres" in told and "It reads sales (view, models/sales.sql): sale_id integer" in told
    assert "there is no tool dbt_query" in told and "adds or changes a pre_hook" in told
    assert "customers: 100 → 62 rows (38 removed)" in prompt(server.calls("large")[0])
    assert "Data of customers: the same 100 rows" in cascade(root, "show").stdout

    assert cascade(root, "gate").returncode == 0
    assert len(schemas(store)) > 3
    assert cascade(root, "clean").returncode == 0
    assert schemas(store) == [theirs]


async def test_a_failing_test_is_proven_fixed_from_its_rows_but_not_by_dropping_them(store_on, server):
    store = store_on("postgres", {PROPERTIES: FILES[PROPERTIES] + ONLY_PAID})
    gate = {"checks": store.checks(show_rows=True)}
    engine = Engine(
        write(store.root, {"cascade.toml": {"route": {**PAIR, "challenge": "never"}, "gate": gate}})
    )
    queries = ["select count(*) as n from {{ source('raw', 'sales') }} where status = 'PAID'"]
    queries += ["with d as (delete from raw.sales returning 1) select * from d"]
    filtered = edit(SALES, "'sales') }}", "'sales') }} where status = 'paid'")[0]
    asked = [Call("dbt_query", sql=sql) for sql in queries]
    server.script("small", *asked, filtered, Say("done"))
    lossy = await engine.run(Task("Fix the failing test"))
    assert (lossy.outcome, lossy.evidence) == ("unverified", "unbroken"), lossy
    assert "No proof: what failed now passes, but sales loses 4 of its 200 rows." in lossy.notes
    told = prompt(server.calls("small")[-1])
    assert re.search(r"value_field \| n_records\s+PAID \| 4", told) and "n\n4" in told
    assert "it must be one select" in told

    server.script("small", *edit(SALES, "status", "lower(status) as status"))
    right = await engine.run(Task("Fix the failing test"))
    assert (right.outcome, right.evidence) == ("verified", "proven"), right
    assert (
        str(right.deciding.data_diff[-1]) == "sales: 200 → 200 rows (4 changed); columns: status (4 changed)"
    )


async def test_the_baseline_is_built_again_only_where_a_source_has_changed(store_on):
    store = store_on("postgres")

    async def baseline():
        async with gate_at(store.root, store.checks(), isolation="auto") as gate:
            return (await gate.baseline()).checks[0]

    assert (await baseline()).summary == "3 built, 3 tests run"
    assert (await baseline()).summary == "0 built, 0 tests run"
    store.sql("insert into raw.people values (1, 'again')")
    now = await baseline()
    store.sql("delete from raw.people where name = 'again'")
    assert now.failed_tests == [f"{PROPERTIES}::unique_customers_customer_id"]


async def test_a_failure_has_the_next_run_read_a_source_that_is_only_counted(store_on, monkeypatch):
    monkeypatch.setattr(warehouse, "DIGEST_BELOW", 0)
    store = store_on("postgres")
    async with gate_at(store.root, store.checks(), isolation="auto") as gate:
        await gate.baseline()
        store.sql("update raw.people set id = 1 where id = 100")
        await gate.judge(edits(store.root, {CUSTOMERS: ("by person_id", "by 1")}), existing="fix")
    async with gate_at(store.root, store.checks(), isolation="auto") as gate:
        (now,) = (await gate.baseline()).checks
    store.sql("update raw.people set id = 100 where name = 'person 100'")
    assert now.failed_tests == [f"{PROPERTIES}::unique_customers_customer_id"]


async def test_a_stored_function_that_writes_is_called_by_neither_the_project_nor_a_change(store_on):
    def model(function):
        return f"{{{{ config(materialized='table') }}}} select raw.{function}(7) as n"

    own = {f"models/{name}.sql": model(name) for name in ("book", "forget", "doubled")}
    store = store_on("postgres", own)
    async with gate_at(store.root, store.checks(), isolation="auto") as gate:
        (before,) = (await gate.baseline()).checks
        assert before.summary.startswith("4 built, 3 tests run; left out, as ")
        assert [re.search("`(.*?)`", note)[1] for note in sorted(before.notes)] == ["book(…)", "forget(…)"]

        change = edits(store.root, {CUSTOMERS: ("spent.total", 'RAW."number_of" (1) as total')})
        verdict = await gate.judge(change, existing="fix")
        assert verdict.status == "failed" and "it now calls number_of(), a stored function" in verdict.brief

    replace = "create or replace function raw.notebook(n int) returns int language sql begin atomic {}; end"
    store.sql(replace.format("select raw.book(n)"))
    async with gate_at(store.root, store.checks(), isolation="auto") as gate:
        (now,) = (await gate.baseline()).checks
    store.sql(replace.format("select n"))
    assert "doubled would run `doubled(…)`" in " ".join(now.notes)


async def test_a_database_that_is_not_there_is_named_as_the_cause(store_on):
    store = store_on("postgres")
    profile = (store.root / "profiles.yml").read_text().replace("dbname: ", "dbname: no_")
    async with gate_at(
        write(store.root, {"profiles.yml": profile}), store.checks(), isolation="auto"
    ) as gate:
        (result,) = (await gate.baseline()).checks
    assert result.status == "skipped" and f'"no_{store.database}" does not exist' in result.summary


async def test_a_model_with_no_tools_is_shown_the_parents_and_their_types(store_on, server):
    store = store_on("duckdb")
    server.configure(models={"small": {"price": {"input": 1, "output": 2}, "edits": "text"}})
    server.always("small", Say("I cannot."))
    settings = {"route": {**PAIR, "mode": "primary"}, "gate": {"checks": store.checks()}}
    await Engine(write(store.root, {"cascade.toml": settings})).run(Task(f"Round the total in {CUSTOMERS}"))
    told = prompt(server.calls("small")[0])
    assert "dbt on duckdb" in told and "price double" in told and FILES[SALES] in told
    assert "person 1" not in told


def test_init_asks_before_a_model_may_see_rows(tmp_path, server):
    profile = "store: {target: dev, outputs: {dev: {type: duckdb}}}"
    root = write(tmp_path, {**FILES, "profiles.yml": profile})
    with Terminal(root, "init", "--primary", "box/small", "--escalation", "box/large") as terminal:
        terminal.expect("Use these checks?")
        terminal.type("")
        terminal.expect("May a model see values")
        terminal.type("2")
        terminal.expect("Wrote")
    assert Engine(root).config.gate.checks[0].options == {"show_rows": True}


async def test_sqlfluff_puts_each_finding_on_its_line(root, use_tool):
    use_tool("dbt-postgres")
    result = await check(root, "sqlfluff", {".sqlfluff": SQLFLUFF, "models/é.sql": "select 1\n  FROM a\n"})
    assert (result.status, places(result), result.findings[0].rule) == (
        "failed",
        [("models/é.sql", 2, 3)],
        "CP01",
    )
