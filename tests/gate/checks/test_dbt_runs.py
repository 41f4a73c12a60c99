"""Whole runs on the example project: scripted models, real dbt."""

import pytest
import tomlkit

from cascade_lsp.engine import Engine
from cascade_lsp.record.runs import Task
from tests.gate.checks.shop import CUSTOMERS, DROP_STATUS, ORDERS
from tests.gate.judging import judge
from tests.projects import PAIR, tree, write
from tests.scripted.turns import Call, Say

pytestmark = pytest.mark.slow


@pytest.fixture
def engine(shop, server):
    settings = tomlkit.parse((shop / "cascade.toml").read_text()).unwrap()

    def make(checks):
        gate = {"require": "unbroken", "checks": settings["gate"]["checks"][checks]}
        return Engine(write(shop, {"cascade.toml": {"route": PAIR, "gate": gate}}))

    return make


def attempt(path, old, new):
    return Call("edit_file", path=path, old=old, new=new), Say("done")


async def test_dropping_a_contracted_column_escalates_and_ends_verified(shop, server, engine):
    server.script("small", *attempt(ORDERS, *DROP_STATUS))
    server.script("large", *attempt(ORDERS, "orders.status,", "upper(orders.status) as status,"))
    cascade, before = engine(slice(None)), tree(shop)
    run = await cascade.run(Task("Stop showing an order's status in lower case"))
    assert [(a.lane, a.verdict) for a in run.attempts] == [("primary", "failed"), ("escalation", "passed")]
    assert (run.outcome, [check.status for check in run.attempts[1].checks]) == ("verified", ["passed"] * 2)
    assert "the contract's column status is missing" in server.calls("large")[0].text
    assert tree(shop) == before


async def test_unattended_attempts_agree_on_rows_whichever_files_they_edit(shop, server, engine):
    kept = "select * from {{ ref('orders') }} where status != 'returned'"
    server.script("small", *attempt(CUSTOMERS, "group by", "where status != 'returned' group by"))
    server.script(
        "small",
        Call("edit_file", path=ORDERS, old="with paid", new="-- Returned orders too.\nwith paid"),
        Call("edit_file", path=CUSTOMERS, old="{{ ref('orders') }}", new=f"({kept})"),
        *attempt(CUSTOMERS, "group by customer_id", "group by customer_id order by customer_id desc"),
    )
    cascade = engine(slice(1))
    run = await cascade.run(Task("Leave returned orders out of customers", unattended=True))
    assert [attempt.verdict for attempt in run.attempts] == ["passed"] * 2, run.reason
    assert (run.outcome, server.calls("large")) == ("verified", [])

    other_rows = {CUSTOMERS: ("group by", "where status = 'shipped' group by")}
    verdict = await judge(shop, other_rows, cascade.config.gate.checks, isolation="auto")
    assert verdict.status == "passed"
    assert verdict.fingerprint != run.attempts[0].fingerprint == run.attempts[1].fingerprint
