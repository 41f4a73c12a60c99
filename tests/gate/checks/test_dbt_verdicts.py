"""Where dbt's own exit status or old results would mislead, under both kinds of isolation."""

import json
import subprocess

import pytest

from tests.gate.checks.shop import CUSTOMERS, DBT, ORDERS, REWORD, configured
from tests.gate.judging import judge
from tests.projects import write

pytestmark = pytest.mark.slow


async def test_a_bad_ref_fails_though_an_old_green_result_is_in_the_copy(shop, isolation):
    write(shop, {".gitignore": "logs/\n*.duckdb\n"})
    subprocess.run(["dbt", "seed"], cwd=shop, check=True, capture_output=True)
    old = json.loads((shop / "target/run_results.json").read_bytes())
    assert {result["status"] for result in old["results"]} == {"success"}
    verdict = await judge(shop, {CUSTOMERS: ("'orders'", "'ordres'")}, DBT, isolation=isolation)
    assert verdict.status == "failed"
    assert "'ordres' which was not found" in verdict.brief


async def test_a_change_under_a_selector_that_matches_nothing_is_unverified(shared_shop, isolation):
    checks = [{**DBT[0], "run": "dbt build --select tag:none"}]
    verdict = await judge(shared_shop, {CUSTOMERS: REWORD}, checks, isolation=isolation)
    assert (verdict.status, verdict.reason) == ("unverified", f"no check reaches {CUSTOMERS}")


async def test_a_model_cannot_turn_its_contract_off(shared_shop, isolation):
    files = {ORDERS: configured("config(contract={'enforced': false})")}
    verdict = await judge(shared_shop, files, DBT, isolation=isolation)
    assert verdict.status == "failed"
    assert "contract" in verdict.reason
