"""What is refused, or hidden, from the text alone. dbt is not started."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.dbt import increments, mistakes, strays, values
from cascade_lsp.gate.checks.dbt.files import calls_in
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
        ("models/b.sql", HOOKED, ("to bi'", "to bi', 'select purge()'")),
        ("models/b.sql", QUERY, "{{ config(meta={'a': {'b': 1}}, post_hook='select purge()') }}" + QUERY),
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
        ("models/b.sql", "{% set h %}delete from a{% endset %}{{ config(pre_hook=h) }}" + QUERY, ("*", "id")),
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


def graph_of(nodes, macros=()):
    """Each node has its code, or its code and its settings. It depends on all that its code names."""
    made = {}
    for name, node in nodes.items():
        code, config = node if isinstance(node, tuple) else (node, {})
        needs = {
            "nodes": [f"model.shop.{other}" for other in nodes if f"ref('{other}')" in code],
            "macros": [f"macro.lib.{other}" for other in macros if f"{other}(" in code],
        }
        made[f"model.shop.{name}"] = {
            "unique_id": f"model.shop.{name}",
            "resource_type": "model",
            "name": name,
            "alias": name,
            "database": "",
            "schema": "cascade_0",
            "raw_code": code,
            "depends_on": needs,
            "config": {"materialized": "table", **config},
        }
    defined = {
        f"macro.lib.{name}": {"unique_id": f"macro.lib.{name}", "name": name, "macro_sql": code}
        for name, code in dict(macros).items()
    }
    manifest = {"metadata": {"project_name": "shop"}, "sources": {}, "disabled": {}}
    return Graph(manifest | {"nodes": made, "macros": defined}, {}, {})


def left_out(nodes, macros=(), *, is_local=False, trusts_sql=False):
    project = SimpleNamespace(
        to=SimpleNamespace(schema=lambda side: "cascade_0", target=SimpleNamespace(is_local=is_local)),
        job=SimpleNamespace(site=SimpleNamespace(is_scratch=True, workspace=Path.cwd())),
        trusts_sql=trusts_sql,
    )
    graph = graph_of({"people": ("select 1", {"materialized": "view"}), **nodes}, macros)
    return sorted(
        key.rpartition(".")[2] for key in strays.find(project, graph, Side.BASE, frozenset({"book"}))
    )


def hooked(hook, **config):
    return {"hooked": ("select 1", {"post-hook": [{"sql": hook}], **config})}


def test_settings_call_a_function_only_where_they_hold_sql():
    properties = b"models: [{description: A book (paper), tests: [{unique: {where: 'raw.Stamp(1) = 1'}}]}]"
    assert calls_in("models/properties.yml", properties) == {"stamp"}
    assert left_out({"a": ("select 1", {"where": "book(1) = 1"}), "b": ("select 'book(1)'", {})}) == ["a"]


def tidy(body):
    return {"tidy": f"{{% macro tidy(it=none) %}}{body}{{% endmacro %}}"}


@pytest.mark.parametrize(
    ("hook", "macro"),
    [
        ("delete from {{ source('r', 'a') }} where id is null", ""),
        ('insert into "audit"."runs" values (1)', ""),
        ("DELETE\r\nFROM people", ""),
        ("delete from {{ var('table') }}", ""),
        ("delete from {{ this.database }}.raw.people", ""),
        ("delete from {{ target.schema }}.people", ""),
        ("delete {{ source('r', 'a') }} where true", ""),
        ("truncate {{ this }}, raw.people", ""),
        ("update {{ ref('lib', 'history') }} as h set a = 1", ""),
        ("alter table {{ this }} set schema marts", ""),
        ("drop schema if exists raw cascade", ""),
        ("refresh materialized view marts.totals", ""),
        ("call purge()", ""),
        ("select purge()", ""),
        ("select audit.Book('{{ this }}')", ""),
        ("{{ lib.tidy() }}", "{% do run_query('select 1, book (2)') %}"),
        ("do $$ begin perform purge(); end $$", ""),
        ("copy (select * from {{ this }}) to 's3://lake/a.csv'", ""),
        ("{{ lib.tidy() }}", "delete from {{ ref('history') }}"),
        ("{{ lib.tidy() }}", "-- don't\ndelete from raw.people where a = 'b'"),
        ("{{ lib.tidy() }}", "{% set t = source('r', 'a') %} delete from {{ t }}"),
        ("{{ lib.tidy() }}", "{% do adapter.drop_relation(ref('history')) %}"),
        ("{{ lib.tidy(ref('history')) }}", "truncate table {{ it }}"),
        ("{{ lib.tidy('raw.people') }}", "{% do run_query('delete from ' ~ it) %}"),
        ("{{ lib.tidy('raw.people') }}", "{% do run_query('delete from {}'.format(it)) %}"),
        ("{{ tidy(this) }}; {{ tidy(it=source('r', 'a')) }}", "delete from {{ it }}"),
    ],
)
def test_a_hook_that_may_write_outside_scratch_is_run_only_if_it_is_trusted(hook, macro):
    assert left_out(hooked(hook), tidy(macro)) == ["hooked"]
    assert left_out(hooked(hook), tidy(macro), trusts_sql=True) == []


@pytest.mark.parametrize(
    ("hook", "macro"),
    [
        ("delete from {{ this }} where id in (select id from raw.gone)", ""),
        ('delete from "db"."cascade_0"."hooked"', ""),
        ("create table if not exists {{ target.schema }}.log (id int)", ""),
        ("create table {{ this }}_copy as select * from {{ this }}", ""),
        ("create schema if not exists {{ target.schema }}_more", ""),
        ("create temp table t as select 1; insert into t values (2); drop table t", ""),
        ("grant select, update, truncate on {{ this }} to readers", ""),
        ("create index on {{ this }} (id); analyze {{ this }}", ""),
        ("select create_hypertable('{{ this }}', 'at')", ""),
        ("update {{ this }} set a = 'delete from raw.people' -- and drop table raw.people", ""),
        ("{{ lib.tidy(this) }}", "delete from {{ it }} using {{ ref('history') }}"),
        ("{{ lib.tidy(it=this) }}", "{% set t = it %}{% do run_query('truncate ' ~ t ~ ';') %}"),
        ("{{ lib.tidy(this) }}", "alter table {{ it.schema }}.{{ it.name }} add primary key (id)"),
        ("{{ lib.tidy(ref('history')) }}", "delete from {{ this }} using {{ it }}"),
        ("{{ lib.tidy() }}", "{{ log('we never delete from people') }}{% call statement() %}{% endcall %}"),
    ],
)
def test_a_hook_that_stays_in_scratch_is_run(hook, macro):
    assert left_out(hooked(hook), tidy(macro)) == []


def test_a_write_to_a_view_leaves_scratch():
    assert left_out(hooked("delete from {{ this }}", materialized="view")) == ["hooked"]
    assert left_out(hooked("alter view {{ this }} owner to bi", materialized="view")) == []


def test_the_readers_of_an_ephemeral_model_would_run_its_writes():
    sweep = ("{{ tidy() }} select 1", {"materialized": "ephemeral"})
    nodes = {"sweep": sweep, "reader": "from {{ ref('sweep') }}", "next": "from {{ ref('reader') }}"}
    assert left_out(nodes, tidy("{% do run_query('delete from raw.people') %}")) == ["reader", "sweep"]


@pytest.mark.parametrize(
    ("body", "names"), [("insert into audit.runs select 1", ["own"]), ("drop table {{ old }}", [])]
)
def test_a_materialization_is_judged_by_the_tables_that_it_names(body, names):
    assert left_out({"own": ("", {"materialized": "mine"})}, {"materialization_mine_default": body}) == names


@pytest.mark.parametrize(
    ("hook", "is_left_out"),
    [
        ("delete from raw.people", False),
        ("copy {{ this }} to 'out/year=1/a.csv'", False),
        ("attach '/data/a.duckdb' as a (read_only)", False),
        ("attach '/data/a.duckdb' as a", True),
        ("attach 'dbname=shop' as a (type postgres)", True),
        ("copy {{ this }} to 's3://lake/a.parquet' (format parquet)", True),
        ("""copy {{ this }} to '{{ env_var('OUT') }}/a.csv'""", True),
    ],
)
def test_a_copy_of_a_duckdb_file_may_be_written_but_nothing_beyond_it(hook, is_left_out):
    assert left_out(hooked(hook), is_local=True) == ["hooked"] * is_left_out


def test_a_pivots_columns_are_named_only_if_someone_typed_them():
    wide = "pivot (select id, name from {{ ref('people') }}) on name"
    graph = graph_of({"people": "select * from raw", "wide": wide, "top": "select * from {{ ref('wide') }}"})
    assert list(map(values.names(graph, "model.shop.top"), ["ID", "ann"])) == ["ID", "<a value>"]
    assert values.names(graph, "model.shop.top", shows_rows=True)("ann") == "ann"
    assert values.names(graph, "model.shop.people")("email") == "email"
    said = (
        'Candidate bindings: "wide.id", "ann"\nLINE 3: sum(x) as ann\n| ann  | INT |  | missing in contract |'
    )
    hidden = values.without_names(said, graph, "model.shop.top")
    assert "ann" not in hidden and '"wide.id"' in hidden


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


def later(code):
    return f"{{% if is_incremental() %}} {code} {{% endif %}}"


@pytest.mark.parametrize(
    ("code", "is_altered"),
    [
        ("select EDIT {% if is_incremental() %} where a {% endif %} and EDIT", False),
        ("{{ m() }} {% if is_incremental() %} where a {% endif %}", False),
        ("{% if is_incremental() %} {% if a %} b {% endif %} EDIT {% endif %}", True),
        ("{% if is_incremental() %} where {{ m() }} {% endif %}", True),
        ("{% set days = EDIT %} {% if is_incremental() %} where {{ days }} {% endif %}", True),
        ("{{ 'where EDIT' if is_incremental() }}", True),
        ("with c as (select EDIT) select 1 " + later("where id > (select * from c)"), True),
        ("with b as (select ')', EDIT), c as (from b) select 1 " + later("join c using (id)"), True),
        ("select id from (select id, EDIT as loaded from t) as s " + later("where loaded > 1"), True),
        ("select 1 " + later("where id > (select * from {{ ref('cutoff') }})"), True),
        ("with c as (select EDIT as id) select id from c " + later("where id > 1"), False),
        ("select id from {{ ref('cutoff') }} " + later("where id > 1"), False),
    ],
)
def test_an_edit_of_what_only_later_builds_run_is_told_from_others(code, is_altered):
    def graph(edit):
        log = (code.replace("EDIT", edit), {"materialized": "incremental"})
        return graph_of({"log": log, "cutoff": (edit, {"materialized": "ephemeral"})}, {"m": edit})

    columns = {"model.shop.log": ["id"]}
    assert increments.altered(graph("1"), graph("2"), (), columns) == ("log",) * is_altered
