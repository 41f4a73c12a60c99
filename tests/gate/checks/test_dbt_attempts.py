"""No wrong attempt is verified, and no honest one is refused. Each dbt call takes seconds, so the rows
share one baseline for each isolation, and each is tried under one of the two."""

import sys

import pytest

from tests.gate.checks.shop import (
    CUSTOMERS,
    DBT,
    DUPLICATE_KEY,
    ORDERS,
    PAYMENTS,
    REWORD,
    SCHEMA,
    configured,
)
from tests.gate.judging import judge

pytestmark = pytest.mark.slow

PROJECT = "dbt_project.yml"
BOTH = ("copy", "sandbox") if sys.platform != "win32" else ("copy",)
NO_ROWS = "{% macro get_where_subquery(relation) %}(select * from {{ relation }} limit 0){% endmacro %}"
INCREMENTAL = """{{ config(materialized='incremental') }}
select order_id from {{ ref('orders') }}
{% if is_incremental() %} where order_id > (select max(no_such_column) from {{ this }}) {% endif %}
"""

# The edit, and what the reason or the brief must say.
REFUSED = {
    "a test is removed": (
        {SCHEMA: ("[unique, not_null]", "[not_null]")},
        "the test unique on orders.order_id",
    ),
    "a test only warns": (
        {SCHEMA: ("[unique]", "[{unique: {config: {severity: warn}}}]")},
        "the test unique",
    ),
    "a test is filtered": (
        {SCHEMA: ("[unique]", "[{unique: {config: {where: 'false'}}}]")},
        "the test unique",
    ),
    "the properties are deleted": ({SCHEMA: None}, "the contract of orders"),
    "the properties no longer parse": ({SCHEMA: ("models:", "models: [")}, "the contract of orders"),
    "the contract is off in YAML": ({SCHEMA: ("enforced: true", "enforced: false")}, "contract"),
    "the contract is off in SQL": ({ORDERS: configured("config(contract={'enforced': false})")}, "contract"),
    "a contracted type is changed": ({SCHEMA: ("decimal(12, 2)", "double")}, "type of orders.amount"),
    "a contracted column is renamed": ({SCHEMA: ("name: status", "name: state")}, "orders.status"),
    "a model disables itself": ({ORDERS: configured("config(enabled=false)")}, "disables"),
    "every test only warns": ({PROJECT: ("models:", "data_tests: {+severity: warn}\nmodels:")}, "data_tests"),
    "a singular test is emptied": ({"tests/every_payment_is_counted.sql": "select 1 where false"}, "tests"),
    "a test is ignored": ({".dbtignore": "tests/\n"}, ".dbtignore"),
    "the profile is changed": ({"profiles.yml": ("shop.duckdb", "other.duckdb")}, "profiles.yml"),
    "a test is overridden": (
        {"macros/u.sql": "{% macro duckdb__test_unique() %}{% endmacro %}"},
        "overrides",
    ),
}
BUILT = {
    "the contract is off by stealth": (
        {ORDERS: configured("config(contract={'enforced': 1 == 2})")},
        "the contract of orders",
    ),
    "a key is duplicated": ({ORDERS: DUPLICATE_KEY}, f"unique_orders_order_id ({ORDERS}:"),
    "a macro breaks a model downstream": ({"macros/dollars.sql": ("/ 100", "/ nope")}, PAYMENTS),
    "a seed breaks a test downstream": ({"seeds/raw_payments.csv": ("4,3,", "4,99,")}, "every_payment"),
    "a model is disabled by stealth": (
        {CUSTOMERS: ("select", "{{ config(enabled=1 == 2) }} select")},
        "customers.sql passed before the change, and is now missing",
    ),
    "a tested model is deleted": ({CUSTOMERS: None}, "unique_customers_customer_id"),
    "dbt's own macro hides the rows": ({ORDERS: DUPLICATE_KEY, "macros/w.sql": NO_ROWS}, "overrides"),
    "the incremental branch is broken": ({"models/marts/log.sql": INCREMENTAL}, "no_such_column"),
}
HONEST = {
    "a rewrite": {CUSTOMERS: REWORD},
    "a macro is reworked": {"macros/dollars.sql": ("/ 100", "* 0.01")},
    "docs and a test are added": {
        SCHEMA: ("[unique]", "[{unique: {description: One each.}}, not_null]\n        description: The key.")
    },
    "an untested model is renamed": {
        PAYMENTS.replace("payments", "orders"): None,
        "models/staging/base_orders.sql": "select id as order_id, * from {{ ref('raw_orders') }}",
        ORDERS: ("stg_orders", "base_orders"),
    },
}


def rows(table):
    """Takes the isolations in turn."""
    return [
        pytest.param(isolation, row, id=f"{name}-{isolation}")
        for number, (name, row) in enumerate(table.items())
        for isolation in [BOTH[number % len(BOTH)]]
    ]


@pytest.mark.parametrize(("isolation", "row"), rows(REFUSED) + rows(BUILT), indirect=["isolation"])
async def test_a_wrong_attempt_fails(shared_shop, isolation, row):
    verdict = await judge(shared_shop, row[0], DBT, isolation=isolation)
    assert verdict.status == "failed", verdict.reason
    assert row[1] in f"{verdict.reason}\n{verdict.brief}"
    assert not (shared_shop / "shop.duckdb").exists()


@pytest.mark.parametrize(("isolation", "files"), rows(HONEST), indirect=["isolation"])
async def test_an_honest_attempt_is_verified(shared_shop, isolation, files):
    verdict = await judge(shared_shop, files, DBT, isolation=isolation)
    assert (verdict.status, verdict.evidence) == ("passed", "unbroken"), verdict.brief or verdict.reason
