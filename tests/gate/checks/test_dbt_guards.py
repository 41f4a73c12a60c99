"""What is refused, or hidden, from the text alone. dbt is not started."""

from types import SimpleNamespace

import pytest

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.dbt import increments, mistakes, strays, values, writes
from cascade_lsp.gate.checks.dbt.manifest import Graph
from cascade_lsp.gate.checks.dbt.profiles import Side
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.workspace.changes import Change

QUERY = "select * from {{ ref('a') }}"
HOOKED = "{{ config(materialized='view', post_hook=['grant select on {{ this }} to bi']) }}\n" + QUERY
READS = "{% macro m() %}{% set q %}select 1{% endset %}{{ run_query(q) }}{% endmacro %}"
COLUMN = "models: [{name: a, columns: [{name: id, data_tests: [unique]}, {name: n, data_type: int}]}]"
RELATED = "models: [{name: b, columns: [{name: a_id, tests: [{relationships: {to: ref('a'), field: id}}]}]}]"


def objection(path, before, after, kind="dbt"):
    files = {"dbt_project.yml": b"name: shop", "lib/dbt_project.yml": b"name: lib"}
    if isinstance(after, tuple):
        assert after[0] in before
        after = before.replace(*after)
    change = Change(path, before and before.encode(), after.encode())
    return kind_named(kind).objection(Check(name=kind, kind=kind), change, files.get)


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("models/b.sql", QUERY, """{{ config(pre_hook="delete from {{ source('r', 'a') }}") }}""" + QUERY),
        ("models/b.sql", None, "{{ config({'post-hook': 'vacuum'}) }}" + QUERY),
        ("models/b.sql", QUERY, "\ufeff{{ config(\r\n  sql_header = 'x'\r\n) }}\r\n" + QUERY),
        ("models/b.sql", HOOKED, ("grant select on {{ this }} to bi", "call purge()")),
        ("models/b.sql", "{% set h = 'analyze' %}{{ config(pre_hook=h) }}", ("analyze", "call purge()")),
        ("models/b.sql", QUERY, "-- {{ run_query('select purge()') }}\n" + QUERY),
        ("models/b.sql", QUERY, "{% call statement('x') %}select 1{% endcall %}" + QUERY),
        ("models/b.sql", QUERY, "{% do adapter.drop_relation(source('r', 'a')) %}" + QUERY),
        ("models/b.sql", QUERY, "{% set go = run_query %}" + QUERY),
        ("models/b.sql", QUERY, "with gone as (DELETE FROM raw.a returning *) select * from gone"),
        ("models/b.sql", QUERY, "with n as (update {{ source('r', 'a') }} set x = 1 returning *) select 1"),
        ("models/b.sql", QUERY, QUERY + "); call purge(); select (1"),
        ("models/b.py", None, "def model(dbt, session):\n    session.execute(SQL)"),
        ("macros/m.sql", None, "{% materialization mine, default %}{% endmaterialization %}"),
        ("macros/m.sql", READS, ("select 1", "select purge()")),
        ("tests/t.sql", None, "{% do run_query('x') %} select 1"),
        ("lib/models/b.sql", QUERY, "{{ config(pre_hook='x') }}" + QUERY),
        ("models/a.yml", COLUMN, ("name: a,", "name: a, config: {pre_hook: x},")),
        ("models/a.yml", COLUMN, ("[unique]", "[unique, {t: {sql: '{{ run_query(1) }}'}}]")),
        ("dbt_project.yml", "name: shop", "name: shop\nseeds: {+post-hook: x}"),
    ],
)
def test_sql_that_could_write_is_refused(path, before, after):
    assert "could write to the database" in objection(path, before, after)


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("models/b.sql", HOOKED, ("'view'", "'table'")),
        ("models/b.sql", HOOKED, ("*", "{{ dbt_utils.star(ref('a')) }}")),
        ("models/b.sql", QUERY, QUERY + " where op = 'delete from x; y' -- never update a set b;\n;"),
        ("models/b.sql", QUERY, "{# run_query(x) #} select truncate(a, 1), last_update, statement from t"),
        ("models/b.sql", QUERY, "{% set c = adapter.get_columns_in_relation(ref('a')) %}" + QUERY),
        ("macros/m.sql", READS, READS + "{% macro other() %}{{ adapter.dispatch('x')() }}{% endmacro %}"),
        ("migrations/1.sql", None, "delete from a; drop table b"),
        ("models/a.yml", COLUMN, ("name: a,", "name: a, description: We delete from it; often,")),
        ("models/a.yml", COLUMN, ("name: id", "name: a_id")),
        ("models/b.yml", RELATED, ("field: id", "field: a_id")),
    ],
)
def test_ordinary_edits_are_not(path, before, after):
    assert objection(path, before, after) is None


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("dbt", ("name: id, data_tests: [unique]", "name: key")),
        ("dbt", ("name: id, data_tests: [unique]", "name: key, data_tests: [not_null]")),
        ("dbt", ("id, data_tests: [unique]}, {name: n,", "id}, {name: n, data_tests: [unique],")),
        ("contract", ("name: n,", "name: m,")),
    ],
)
def test_a_test_moves_only_whole_and_with_its_column(kind, edit):
    assert "removes or changes" in objection("models/a.yml", COLUMN, edit, kind)


@pytest.mark.parametrize(
    ("hook", "is_fixed"),
    [
        ("delete from {{ source('r', 'a') }} where id is null", True),
        ('insert into "audit"."runs" values (1)', True),
        ("delete from {{ this }} where id in (select id from raw.gone)", False),
        ("create table {{ target.schema }}.log (id int)", False),
    ],
)
def test_a_hook_of_the_users_is_known_to_leave_scratch_by_its_table(hook, is_fixed):
    assert bool(writes.to_a_fixed_table(hook)) is is_fixed


@pytest.mark.parametrize(
    ("hook", "macro", "is_left_out"),
    [
        ("delete from {{ ref('history') }}", "", True),
        ("update {{ ref('lib', 'history') }} set a = 1", "", True),
        ("{{ lib.tidy() }}", "delete from {{ ref('history') }}", True),
        ("{{ lib.tidy() }}", "delete from raw.people", True),
        ("{{ lib.tidy(ref('history')) }}", "truncate table {{ it }}", True),
        ("{{ lib.tidy(ref('history')) }}", "{% do run_query('delete from ' ~ it) %}", True),
        ("{{ lib.tidy() }}", "{% do adapter.drop_relation(ref('history')) %}", True),
        ("delete from {{ this }} where id is null", "view", True),
        ("grant select, update on {{ this }} to readers", "view", False),
        ("{{ lib.tidy(this) }}", "delete from {{ it }} using {{ ref('history') }}", False),
        ("{{ lib.tidy(ref('history')) }}", "delete from {{ this }} using {{ it }}", False),
    ],
)
def test_a_hook_that_writes_through_a_ref_is_not_run_on_a_warehouse(hook, macro, is_left_out):
    model = {"resource_type": "model", "database": "", "schema": "cascade_0"}
    hooked = {"post-hook": [{"sql": hook}], "materialized": "view" if macro == "view" else "table"}
    nodes = {
        f"model.shop.{name}": model | {"unique_id": f"model.shop.{name}", "name": name, "config": config}
        for name, config in {"plain": {}, "hooked": hooked}.items()
    }
    tidy = {"name": "tidy", "package_name": "lib", "original_file_path": "tidy.sql", "macro_sql": macro}
    manifest = {"metadata": {"project_name": "shop"}, "sources": {}, "disabled": {}}
    graph = Graph(manifest | {"nodes": nodes, "macros": {"macro.lib.tidy": tidy}}, {"shop": "."}, {})
    project = SimpleNamespace(
        to=SimpleNamespace(schema=lambda side: None, target=SimpleNamespace(is_local=False)),
        job=SimpleNamespace(check=Check(name="dbt", kind="dbt"), site=SimpleNamespace(is_scratch=True)),
    )
    assert list(strays.find(project, graph, Side.BASE)) == ["model.shop.hooked"] * is_left_out


@pytest.mark.parametrize(
    ("query", "tables"),
    [
        ('select 1 from "Dev"."Orders" join {{ target.schema }}.b', [("dev", "orders"), ("_jinja_", "b")]),
        ("with orders as (select 1) select * from orders -- from dev.orders", []),
        ("select extract(year from o.orders), a is distinct from o.orders from {{ ref('o') }} o", []),
    ],
)
def test_tables_that_are_read_by_name_are_told_from_ctes_and_columns(query, tables):
    assert [table for table, _ in mistakes._tables(query)] == tables


@pytest.mark.parametrize(
    "said",
    [
        'invalid input syntax for type integer: "ann@example.com"',
        "Conversion Error: Could not convert string 'O'ann' to INT32 when casting from source column name",
        "DETAIL:  Failing row contains (1, ann, null).",
        "DETAIL:  Key (email)=(ann@example.com) already exists.",
        "Numeric value 'ann' is not recognized",
        'Could not parse string "ann" according to format specifier "%Y"\n  ann\n  ^\n  Error: Expected',
        'Malformed JSON at byte 24 of input: unexpected end of data.  Input: "{"id": 1, "name": "ann""',
        "Conversion Error: Could not convert string 'the Smiths' ann' to INT32",
        "Conversion Error: Could not convert string 'Dear\n  ann' to INT32",
    ],
)
def test_a_value_in_a_databases_error_is_hidden(said):
    assert "ann" not in values.hidden(said) and values.hidden(said).startswith(said[:12])


@pytest.mark.parametrize(
    ("code", "is_altered"),
    [
        ("select EDIT {% if is_incremental() %} where a {% endif %} and EDIT", False),
        ("{{ m() }} {% if is_incremental() %} where a {% endif %}", False),
        ("{% if is_incremental() %} {% if a %} b {% endif %} EDIT {% endif %}", True),
        ("{% if is_incremental() %} where {{ m() }} {% endif %}", True),
        ("{% set days = EDIT %} {% if is_incremental() %} where {{ days }} {% endif %}", True),
        ("{{ 'where EDIT' if is_incremental() }}", True),
    ],
)
def test_an_edit_of_what_only_later_builds_run_is_told_from_others(code, is_altered):
    def graph(edit):
        node = {"raw_code": code.replace("EDIT", edit), "config": {"materialized": "incremental"}}
        nodes = {"model.shop.log": node | {"depends_on": {"macros": ["macro.shop.m"] * ("m()" in code)}}}
        macros = {"macro.shop.m": {"unique_id": "macro.shop.m", "name": "m", "macro_sql": edit}}
        manifest = {"metadata": {"project_name": "shop"}, "sources": {}, "disabled": {}}
        return Graph(manifest | {"nodes": nodes, "macros": macros}, {}, {})

    assert increments.altered(graph("1"), graph("2"), ()) == ("log",) * is_altered
