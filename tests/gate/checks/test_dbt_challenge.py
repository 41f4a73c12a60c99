"""A challenger's test in a dbt project is a query that must return no rows."""

import pytest

from cascade_lsp.gate.challenge.conclusion import conclude
from cascade_lsp.gate.results import ChallengeTest
from tests.gate.checks.shop import CUSTOMERS, DBT
from tests.gate.judging import edits, gate_at

pytestmark = pytest.mark.slow

TASK = "Give customers the column `largest`: the amount of their largest order"
QUERY = """select * from {{ ref('customers') }} join {{ ref('orders') }} as o using (customer_id)
where o.amount > largest
"""


@pytest.mark.parametrize(
    ("column", "expected"), [("0", ("refuted", None)), ("max(amount)", ("confirmed", "tested"))]
)
async def test_a_half_fix_is_refuted_and_the_right_one_is_tested(shared_shop, column, expected):
    changes = edits(shared_shop, {CUSTOMERS: ("as spent", f"as spent, {column} as largest")})
    async with gate_at(shared_shop, DBT) as gate:
        verdict = await gate.judge(changes, existing="fix", task=TASK)
        place = await gate.test_place(changes)
        trial = await gate.try_test(changes, verdict, ChallengeTest(place.path, QUERY, False), TASK)
    final = conclude(verdict, [trial], "tested")
    assert (trial.result, final.evidence) == expected, (trial.report, final.reason)
