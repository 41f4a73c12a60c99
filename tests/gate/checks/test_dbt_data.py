"""Verdicts that rest on the data, on PostgreSQL and on DuckDB."""

import re

import pytest

from cascade_lsp.gate import rows
from cascade_lsp.gate.challenge.conclusion import conclude
from cascade_lsp.gate.results import ChallengeTest
from tests.gate.checks.warehouses import CUSTOMERS, INNER_JOIN, PROPERTIES, SALES
from tests.gate.judging import edits, gate_at, judge

pytestmark = pytest.mark.slow
on_both = pytest.mark.parametrize("adapter", ["postgres", "duckdb"])

REFACTOR = ("sum(price) as total", "sum(price order by price desc) as total")
"""The sums' last digits differ."""


def judged(store, files, *kinds, **options):
    return judge(store.root, files, store.checks(*kinds), isolation="auto", **options)


def built(verdict):
    return re.findall(r"OK created sql \w+ model \w+\.(\w+)", verdict.checks[0].output)


def counts(verdict):
    return {d.model: (d.rows_before, d.rows_after, d.added, d.removed, d.changed) for d in verdict.data_diff}


@on_both
async def test_a_refactor_of_a_leaf_builds_it_alone_and_its_rows_verify_it(store_on, adapter):
    verdict = await judged(store_on(adapter, shared="plain"), {CUSTOMERS: REFACTOR})
    assert (built(verdict), counts(verdict)) == (["customers"], {"customers": (100, 100, 0, 0, 0)}), verdict
    assert conclude(verdict, [], "tested").status == "unverified"
    assert conclude(rows.held_to_the_same(verdict), [], "tested").status == "passed"


@on_both
async def test_an_inner_join_fails_a_task_that_keeps_behaviour(store_on, adapter):
    store = store_on(adapter, shared="plain")
    changes = edits(store.root, {CUSTOMERS: INNER_JOIN})
    weak = ChallengeTest("tests/a.sql", "select * from {{ ref('customers') }} where total < 0", True)
    async with gate_at(store.root, store.checks(), isolation="auto") as gate:
        verdict = await gate.judge(changes, existing="fix")
        trial = await gate.try_test(changes, verdict, weak, "Tidy customers")
    assert (counts(verdict), trial.result) == ({"customers": (100, 62, 0, 38, 0)}, "refuted"), verdict
    for final in (conclude(verdict, [trial], "tested"), rows.held_to_the_same(verdict)):
        assert final.status == "failed" and "customers: 100 → 62 rows (38 removed)" in final.brief


@on_both
async def test_a_fan_out_fails_with_its_rows_in_the_brief(store_on, adapter):
    files = {CUSTOMERS: ("group by person_id", "group by person_id, status")}
    verdict = await judged(store_on(adapter, shared="plain"), files)
    assert verdict.status == "failed" and "customers: 100 → 104 rows (8 added, 4 removed)" in verdict.brief


async def test_a_renamed_column_takes_its_tests_along(store_on):
    files = {SALES: ("id as sale_id, person_id, price", "id as sale_key, person_id, price + 50 as price")}
    files |= {PROPERTIES: ("sale_id", "sale_key")}
    verdict = await judged(store_on("postgres", shared="plain"), files, "dbt", "contract")
    assert verdict.status == "passed", verdict
    assert (
        "Tests moved with their columns: unique_sales_sale_id is now unique_sales_sale_key." in verdict.notes
    )
    assert list(map(str, verdict.data_diff)) == [
        "customers: 100 → 100 rows (62 changed); columns: total (62 changed)",
        "sales: 200 → 200 rows (200 added, 200 removed); columns: -sale_id, +sale_key (integer)",
    ]


async def test_one_sql_error_is_reported_once_and_without_the_value(store_on):
    files = {
        "models/people.sql": "{{ config(materialized='table') }} select cast(name as int) as person_id, name "
    }
    files["models/people.sql"] += "from {{ source('raw', 'people') }}"
    verdict = await judged(store_on("postgres", shared="plain"), files)
    assert [finding.path for finding in verdict.failures] == ["models/people.sql"]
    assert "invalid input syntax" in verdict.brief and "person 1" not in repr(verdict)


BEFORE_ANY_BUILD = {
    "a table is read by name": (
        {"models/top.sql": "select *\nfrom dbt_me.customers"},
        "models/top.sql:2: it reads dbt_me.customers by name; use {{ ref('customers') }}",
    ),
    "a model's name is misspelt": (
        {"models/more.yml": "models: [{name: peple, columns: [{name: name, data_tests: [unique]}]}]"},
        "peple is declared, but nothing builds it",
    ),
    "a macro that writes is called": (
        {SALES: ("select", "{{ purge() }} select")},
        "it now calls purge, which could write",
    ),
}
PURGE = "{% macro purge() %}{% do run_query('delete from raw.sales; commit') %}{% endmacro %}"
SNAPSHOT = """{% snapshot NAME %}
{{ config(unique_key='person_id', strategy='check', check_cols=['COLUMN'] MORE) }}
select * from {{ ref('people') }}
{% endsnapshot %}"""


def snapshot(name, column, more=""):
    return SNAPSHOT.replace("NAME", name).replace("COLUMN", column).replace("MORE", more)


def hooked(materialized, hook):
    config = f"""config(materialized='{materialized}', post_hook="{hook}")"""
    return f"{{{{ {config} }}}} select * from {{{{ source('raw', 'people') }}}}"


LOG = "models/log.sql"
AWKWARD = {
    "macros/purge.sql": PURGE,
    "snapshots/history.sql": snapshot("history", "name", ", target_schema='dbt_me'"),
    "models/tidy.sql": "{{ config(pre_hook='delete from raw.people') }} select 1 as id",
    "models/sweep.sql": "{% do run_query('delete from raw.people; commit') %} select 1",
    "models/by_ref.sql": hooked("table", "delete from {{ ref('people') }}"),
    "models/by_view.sql": hooked("view", "delete from {{ this }}"),
    "models/by_call.sql": hooked("table", "call raw.wipe()"),
    "models/by_macro.sql": hooked("table", "{{ empty(source('raw', 'people')) }}"),
    "models/own_rows.sql": hooked("table", "{{ empty(this) }}"),
    "macros/empty.sql": "{% macro empty(it) %}delete from {{ it }}{% endmacro %}",
    "models/inline.sql": "{{ config(materialized='ephemeral') }} {{ purge() }} select 1 as id",
    "models/by_inline.sql": "select * from {{ ref('inline') }}",
    "seeds/rates.csv": "rate\n2\n",
    "models/rate.sql": "select rate, '{{ run_started_at }}' as loaded from {{ source('seeded', 'rates') }}",
    LOG: """{{ config(materialized='incremental', unique_key='sale_id', full_refresh=false) }}
select sale_id, status, price from {{ ref('sales') }}
{% if is_incremental() %} where sale_id > (select max(sale_id) from {{ this }}) {% endif %}""",
    "models/awkward.yml": """
sources: [{name: seeded, schema: "{{ target.schema }}", tables: [{name: rates}]}]
models: [{name: log, columns: [{name: status, data_tests: [not_null]}]}]
unit_tests:
  - name: only_new_sales
    model: log
    overrides: {macros: {is_incremental: true}}
    given:
      - {input: "ref('sales')", rows: [{sale_id: 1}, {sale_id: 2}]}
      - {input: this, rows: [{sale_id: 1}]}
    expect: {rows: [{sale_id: 2}]}
""",
}


@pytest.fixture
def awkward(store_on):
    """Its checks name a scratch `target`, which has a role that can write anywhere."""
    return store_on("postgres", AWKWARD, shared="awkward")


async def test_mistakes_that_dbt_would_build_fail_before_any_build(awkward):
    async with gate_at(awkward.root, awkward.checks(target="dev"), isolation="auto") as gate:
        (before,) = (await gate.baseline()).checks
        assert before.status == "passed", before
        assert before.tests["models/awkward.yml::only_new_sales"] == "passed"
        assert before.summary.startswith("7 built") and before.tests["models/own_rows.sql"] == "passed"
        assert [note.startswith("Not built: ") for note in before.notes] == [True] * 3
        for files, words in BEFORE_ANY_BUILD.values():
            verdict = await gate.judge(edits(awkward.root, files), existing="fix")
            assert verdict.status == "failed" and words in verdict.brief
            assert not built(verdict)


async def test_a_column_from_the_clock_is_left_out_and_seeds_go_before_their_source(awkward):
    files = {"models/rate.sql": ("select rate,", "select rate + 0 as rate,")}
    verdict = await judge(awkward.root, files, awkward.checks(target="dev"), isolation="auto")
    assert list(map(str, verdict.data_diff)) == ["rate: the same 1 row; not compared: loaded"], verdict
    assert rows.held_to_the_same(verdict).has_same_rows


async def test_each_attempt_starts_clean_and_also_meets_the_old_table(awkward):
    async with gate_at(awkward.root, awkward.checks(target="dev"), isolation="auto") as gate:
        wrong, right = [
            await gate.judge(edits(awkward.root, {LOG: edit}), existing="fix")
            for edit in (("status,", "nullif(status, 'PAID') as status,"), (", price", ""))
        ]
    assert wrong.status == "failed" and "not_null_log_status" in wrong.brief
    assert right.status == "passed", right
    assert any(note.startswith("log needs a full refresh: on the table as it is") for note in right.notes)


async def test_a_new_snapshot_must_survive_its_second_build(store_on):
    verdict = await judged(store_on("duckdb", shared="plain"), {"snapshots/s.sql": snapshot("s", "nope")})
    assert verdict.status == "failed" and "nope" in verdict.brief


async def test_a_challengers_unit_test_runs_and_its_writing_test_does_not(store_on):
    store = store_on("postgres", shared="plain")
    changes = edits(store.root, {SALES: (", status", ", status, 1 as one")})
    unit = "unit_tests: [{name: has_one, model: sales, expect: {rows: [{sale_id: 1, one: 1}]}, "
    unit += """given: [{input: "source('raw', 'sales')", rows: [{id: 1}]}]}]"""
    writing = "{% do run_query('delete from raw.sales; commit') %} select 1 where false"
    async with gate_at(store.root, store.checks(), isolation="auto") as gate:
        verdict = await gate.judge(changes, existing="fix")
        good = await gate.try_test(changes, verdict, ChallengeTest("tests/a.yml", unit), "Add one")
        bad = await gate.try_test(changes, verdict, ChallengeTest("tests/a.sql", writing), "Add one")
    assert conclude(verdict, [good], "tested").evidence == "tested", good.report
    assert bad.result == "inconclusive" and "could write to the database" in bad.report


async def test_a_failing_test_in_a_local_package_is_on_its_models_file(store_on):
    package = {"packages.yml": "packages: [{local: lib}]", "lib/dbt_project.yml": "name: lib"}
    package |= {"lib/models/ones.sql": "select 1 as id union all select 1"}
    package |= {"lib/models/a.yml": "models: [{name: ones, columns: [{name: id, data_tests: [unique]}]}]"}
    store = store_on("duckdb", package)
    (store.root / "dbt_packages").mkdir()
    (store.root / "dbt_packages/lib").symlink_to(store.root / "lib")
    async with gate_at(store.root, store.checks(), isolation="auto") as gate:
        assert [f.path for f in (await gate.baseline()).checks[0].findings] == ["lib/models/ones.sql"]
