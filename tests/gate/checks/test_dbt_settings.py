"""What one plain build from nothing does not show."""

import re

import pytest

from cascade_lsp.gate import rows
from tests.gate.checks.warehouses import FILES, PROPERTIES, SALES
from tests.gate.judging import edits, gate_at, judge

pytestmark = pytest.mark.slow

NEW_ONLY = "where id > (select max(id) from {{ this }})"
LOG = f"""{{{{ config(materialized='incremental') }}}}
select id from {{{{ source('raw', 'sales') }}}}
{{% if is_incremental() %}} {NEW_ONLY} {{% endif %}}"""
PIVOT = """{{ config(materialized='table') }}
pivot (select id, name from {{ source('raw', 'people') }} where id < 3) on name using count(*)"""
SCHEMAS_AS_NAMED = "{% macro generate_schema_name(name, node) %}{{ name or target.schema }}{% endmacro %}"


async def test_an_incremental_model_that_now_repeats_its_rows_does_not_have_the_same_rows(store_on):
    store = store_on("duckdb", {"models/log.sql": LOG}, shared="log")
    files = {"models/log.sql": ("max(id)", "min(id)")}
    verdict = await judge(store.root, files, store.checks(), isolation="auto")
    assert list(map(str, verdict.data_diff)) == ["log: 200 → 399 rows (199 added)"], verdict
    assert rows.held_to_the_same(verdict).status == "failed"


async def test_the_same_rows_do_not_verify_a_filter_that_drops_rows_to_come(store_on):
    store = store_on("duckdb", {"models/log.sql": LOG}, shared="log")
    files = {"models/log.sql": ("max(id)", "max(id) + 10")}
    verdict = await judge(store.root, files, store.checks(), isolation="auto")
    assert list(map(str, verdict.data_diff)) == ["log: the same 200 rows"], verdict
    held = rows.held_to_the_same(verdict)
    assert (held.status, held.has_same_rows) == ("unverified", False)
    assert "the incremental code of log" in held.reason


async def test_new_rows_do_not_make_up_for_those_that_a_fix_loses(store_on):
    only_paid = "      - {name: status, data_tests: [{accepted_values: {arguments: {values: [paid]}}}]}\n"
    keyless = "select sale_id from {{ ref('sales') }}"
    store = store_on("duckdb", {PROPERTIES: FILES[PROPERTIES] + only_paid, "models/log.sql": keyless})
    swapped = f"{FILES[SALES]} where status = 'paid' union all select -n, 1, 0, 'paid' from range(4) as t(n)"
    verdict = await judge(store.root, {SALES: swapped}, store.checks(), isolation="auto")
    assert (verdict.evidence, verdict.proof) == ("unbroken", ""), verdict
    (note,) = (note for note in verdict.notes if note.startswith("No proof"))
    assert "sales loses 4 of its 200 rows" in note and "log, which has no key, loses or changes 4" in note


async def test_no_flag_stores_failing_rows_outside_scratch(store_on, monkeypatch):
    monkeypatch.setenv("DBT_STORE_FAILURES", "true")
    store = store_on("postgres", {"macros/schemas.sql": SCHEMAS_AS_NAMED})
    checks, before = [store.checks()[0] | {"run": "dbt build --store-failures"}], store.outside_scratch()
    async with gate_at(store.root, checks, isolation="auto") as gate:
        (result,) = (await gate.baseline()).checks
    assert result.status == "passed", result
    assert store.outside_scratch() == before


async def test_sql_and_column_names_that_come_from_the_data_are_not_shown(store_on):
    fetch = "run_query('select max(name) from raw.people').rows[0][0] if execute"
    files = {
        "macros/last.sql": f"{{% macro last_name() %}}{{{{ {fetch} }}}}{{% endmacro %}}",
        "tests/by_a_macro.sql": "select '{{ last_name() }}' as name",
        "tests/by_itself.sql": f"select '{{{{ {fetch} }}}}' as name",
        "tests/plain.sql": "select 'typed' as name",
        "models/wide.sql": PIVOT,
        "models/top.sql": "select person from {{ ref('wide') }}",
    }
    store = store_on("duckdb", files)
    async with gate_at(store.root, store.checks(), isolation="auto") as gate:
        (result,) = (await gate.baseline()).checks
        verdict = await gate.judge(edits(store.root, {"models/wide.sql": ("< 3", "< 2")}), existing="fix")
        described = await gate.look_up(gate.lookups[0], "wide")
    *tests, top = sorted(result.findings, key=lambda finding: finding.path == "models/top.sql")
    assert sorted(finding.detail for finding in tests) == ["", "", "select 'typed' as name"]
    assert "Candidate bindings" in top.detail and "id bigint, <a value> bigint" in described
    assert str(verdict.data_diff[0]).endswith("columns: -<a value>")
    assert not re.search(r"person \d", f"{result} {verdict} {described}")
