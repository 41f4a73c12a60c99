import json
import subprocess
from contextlib import contextmanager

import pytest
import yaml

from cascade_lsp.config.settings import Check
from cascade_lsp.engine import Engine
from cascade_lsp.errors import ConfigError
from cascade_lsp.gate.checks.dbt import cli
from cascade_lsp.gate.runner import validate
from tests.gate.checks.running import check, places
from tests.gate.checks.shop import CUSTOMERS, DBT, ORDERS, REWORD, SCHEMA, configured, duckdb, execute
from tests.gate.judging import edits, gate_at, judge
from tests.projects import tree, write

pytestmark = pytest.mark.slow


def profile(**output):
    return yaml.safe_dump({"shop": {"target": "dev", "outputs": {"dev": output}}})


def edit(root, files):
    write(root, {change.path: change.after for change in edits(root, files)})


@contextmanager
def held(file):
    argv = duckdb(file, "select 1", "print(flush=True); sys.stdin.read()")
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield


async def test_a_save_builds_everything_until_the_check_has_passed(shop):
    write(shop, {"cascade.toml": {"gate": {"checks": list(DBT)}}})
    engine, lone = Engine(shop), "models/lone.sql"

    async def after_saving(files):
        write(shop, files)
        return (await engine.gate(saved=files)).checks[0]

    assert (await after_saving({lone: "select 1 as id"})).summary == "7 built, 4 tests run"
    assert (await after_saving({lone: "select 2 as id"})).summary == "1 built, 0 tests run"
    assert (await after_saving({CUSTOMERS: "select nope"})).status == "failed"
    assert {finding.path for finding in (await after_saving({lone: "select 3 as id"})).findings} == {
        CUSTOMERS
    }


async def test_a_save_builds_what_it_touches_and_never_reads_old_results(shop):
    assert (await check(shop, "dbt")).summary == "6 built, 4 tests run"
    assert not (shop / "shop.duckdb").exists()
    lone = {"models/lone.sql": "select id from {{ ref('raw_orders') }}"}
    result = await check(shop, "dbt", lone, saved=lone)
    assert (result.status, result.summary) == ("passed", "1 built, 0 tests run")

    result = await check(shop, "dbt", {"models/lone.sql": "select 1\nfrom {{ ref('nope') }}"}, saved=lone)
    assert (result.status, places(result)) == ("failed", [("models/lone.sql", 2, None)])
    assert "depends on a node named 'nope'" in result.summary


async def test_an_attempt_reads_the_users_databases_and_writes_none(shop, tmp_path, isolation, monkeypatch):
    """The profile is in ~/.dbt, its paths are absolute or from variables, the main file is held by another
    process, a source lives in each file, models write to an attached file and to Parquet, a test warns."""
    home, data = tmp_path / "user", tmp_path / "data"
    data.mkdir()
    execute(data / "shop.duckdb", "create table rates as select unnest([1, 1]) as rate")
    execute(data / "lake.duckdb", "create table regions as select 'north' as region")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SHOP_DATA", str(data))
    (shop / "profiles.yml").unlink()
    output = {"type": "duckdb", "path": "{{ env_var('SHOP_DATA') }}/shop.duckdb", "external_root": str(data)}
    write(home, {".dbt/profiles.yml": profile(**output, attach=[{"path": str(data / "lake.duckdb")}])})
    warns = {"name": "rate", "data_tests": [{"unique": {"config": {"severity": "warn"}}}]}
    sources = [
        {"name": "main", "tables": [{"name": "rates", "columns": [warns]}]},
        {"name": "lake", "database": "lake", "schema": "main", "tables": [{"name": "regions"}]},
    ]
    query = "select * from {{ source('main', 'rates') }}, {{ source('lake', 'regions') }}"
    files = {
        "models/sources.yml": yaml.safe_dump({"sources": sources}),
        "models/in_lake.sql": "{{ config(database='lake', materialized='table') }} " + query,
        "models/exported.sql": "{{ config(materialized='external') }} " + query,
        "models/broken.sql": "select nope",
    }
    write(shop, files)
    before = tree(shop), tree(data)
    with held(data / "shop.duckdb"):
        async with gate_at(shop, DBT, isolation=isolation) as gate:
            verdict = await gate.judge(edits(shop, {"models/broken.sql": query}), existing="fix")
            (untouched,) = (await gate.baseline()).checks
    assert (verdict.status, verdict.evidence) == ("passed", "proven"), verdict.brief
    assert [finding.severity for finding in untouched.findings] == ["error", "warning"]
    assert (tree(shop), tree(data)) == before


async def test_a_selector_that_matches_nothing_checks_nothing(shared_shop):
    checks = [{**DBT[0], "run": "DBT_TARGET=dev dbt build --select 'tag:none'"}]
    async with gate_at(shared_shop, checks) as gate:
        (result,) = (await gate.baseline()).checks
        verdict = await gate.judge(edits(shared_shop, {CUSTOMERS: REWORD}), existing="fix")
    assert (result.status, result.idle) == ("skipped", True)
    assert (verdict.status, verdict.reason) == ("unverified", f"no check reaches {CUSTOMERS}")


async def test_a_bad_ref_fails_though_an_old_green_result_is_in_the_copy(shop):
    write(shop, {".gitignore": "logs/\n*.duckdb\n"})
    subprocess.run(["dbt", "seed"], cwd=shop, check=True, capture_output=True)
    old = json.loads((shop / "target/run_results.json").read_bytes())
    assert {result["status"] for result in old["results"]} == {"success"}
    verdict = await judge(shop, {CUSTOMERS: ("'orders'", "'ordres'")}, DBT, isolation="auto")
    assert verdict.status == "failed" and "'ordres' which was not found" in verdict.brief


@pytest.mark.parametrize(
    "output", [{"type": "postgres", "schema": "prod"}, {"type": "duckdb", "path": "md:a"}]
)
async def test_a_warehouse_needs_a_scratch_target_or_schema(shop, isolation, output):
    write(shop, {"profiles.yml": profile(**output)})
    # The program does not exist: the refusal comes before anything could connect.
    checks = [{**DBT[0], "run": "nowhere/dbt build"}]
    verdict = await judge(shop, {CUSTOMERS: REWORD}, checks, isolation=isolation)
    assert verdict.status == "unverified"
    assert "is a warehouse" in verdict.notes[0]


async def test_a_scratch_schema_holds_every_model_or_nothing_is_built(shop):
    escape = "{% macro generate_schema_name(name, node) %}main{% endmacro %}"
    async with gate_at(shop, [{**DBT[0], "options": {"schema": "cascade"}}]) as gate:
        built = (await gate.baseline()).checks[0]
        verdict = await gate.judge(edits(shop, {"macros/escape.sql": escape}), existing="fix")
    assert built.status == "passed" and "table model cascade_" in built.output
    assert verdict.status == "failed" and "outside the scratch schema" in verdict.reason


async def test_a_model_that_writes_a_file_of_the_users_is_not_built(shop, tmp_path):
    edit(shop, {ORDERS: configured(f"config(materialized='external', location='{tmp_path}/out.parquet')")})
    async with gate_at(shop, DBT) as gate:
        (result,) = (await gate.baseline()).checks
    assert result.tests.get(ORDERS) is None and "orders would write outside" in result.summary
    assert not (tmp_path / "out.parquet").exists()


async def test_a_test_that_is_loosened_through_a_variable_is_lost(shop, tmp_path):
    """The project is in a folder of its own, with a database in memory."""
    test = "select * from {{ ref('orders') }} where amount > {{ var('most', 50) }}"
    write(shop, {"tests/small.sql": test, "profiles.yml": profile(type="duckdb")})
    root = tmp_path / "repository"
    root.mkdir()
    shop.rename(root / "dbt")
    checks = [{**DBT[0], "run": ["dbt", "build", "--project-dir", "dbt", "--profiles-dir=dbt"]}]
    verdict = await judge(root, {"dbt/dbt_project.yml": ("models:", "vars: {most: 900}\nmodels:")}, checks)
    assert verdict.status == "failed" and "dbt/tests/small.sql" in verdict.reason


async def test_contract_compares_what_is_declared_with_what_was_built(shop):
    query = "select customer_id::varchar as customer_id,\n1.5 as spent, 1 as more"
    query += " from {{ ref('orders') }} limit 1"
    write(shop, {CUSTOMERS: query, "models/more.yml": "models:\n  - name: ghost\n"})
    result = await check(shop, "contract", options={"exact": True})
    assert [(finding.path, finding.line, finding.message) for finding in result.findings] == [
        ("models/more.yml", 2, "ghost is declared, but no model builds it"),
        (CUSTOMERS, 1, "customers has customer_id as varchar, but it is declared as integer"),
        (CUSTOMERS, 1, "customers lacks its declared column orders"),
        (CUSTOMERS, 2, "customers has the column more, which is not declared"),
    ]
    assert result.tests[f"{SCHEMA}::orders.amount"] == "passed"


async def test_only_contract_protects_a_column_that_has_no_type(shop):
    edit(shop, {SCHEMA: ("        data_type: bigint\n", "")})
    (change,) = edits(shop, {SCHEMA: ("      - name: orders\n", "")})
    for kind, is_refused in (("dbt", False), ("contract", True)):
        async with gate_at(shop, [{"name": kind, "kind": kind}]) as gate:
            assert bool(gate.refusal(change)) is is_refused


async def test_packages_that_are_not_installed_skip_but_an_unknown_macro_fails(shop):
    typo = await check(shop, "dbt", {"models/a.sql": "select {{ dolars(1) }}"}, run="dbt build -s a")
    assert (typo.status, typo.findings[0].path) == ("failed", "models/a.sql")
    absent = await check(shop, "dbt", {"packages.yml": "packages: [{local: ../shared}]"})
    assert absent.status == "skipped" and "dbt deps" in absent.summary


async def test_a_missing_dbt_is_skipped_and_a_missing_project_fails(shop):
    assert (await check(shop, "dbt", run="nowhere/dbt build")).status == "skipped"
    assert (await check(shop, "dbt", cwd="models")).status == "failed"


@pytest.mark.parametrize(
    "run",
    ["make build", "dbt test", "dbt seed && dbt build", "dbt build | tee x", "dbt build --project-dir /a"],
)
def test_a_command_that_cannot_be_isolated_is_refused(run):
    with pytest.raises(ConfigError, match="needs a"):
        validate([Check(name="dbt", kind="dbt", run=run)])


def test_a_launcher_and_a_leading_deps_are_understood():
    command = cli.read(Check(name="dbt", run="uv run dbt deps && uv run dbt --warn-error build -t ci"))
    assert (command.dbt, command.flags, command.installs) == (("uv", "run", "dbt"), ("--warn-error",), True)
    assert command.setting("--target") == "ci"
