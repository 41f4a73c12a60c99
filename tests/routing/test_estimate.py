from dataclasses import replace

import pytest

from cascade_lsp.models.messages import Usage
from cascade_lsp.routing.estimate import frontier_only
from cascade_lsp.run.summary import balance
from tests.history.samples import large, run, small


def used(verdict, tokens):
    return replace(small(verdict), usage=Usage(tokens))


@pytest.mark.parametrize(
    ("attempts", "expected"),
    [
        ([used("failed", 7), large(cost=3.0)], 3.0),
        ([used("failed", 7), large(cost=None)], None),
        ([used("passed", 7)], 7),
        ([used("passed", 0)], None),
        ([used("failed", 100), used("passed", 7)], 7),
        ([used("passed", 7), used("failed", 100)], 7),
        ([replace(used("failed", 7), cost_usd=0.5), replace(used("error", 0), cost_usd=0.0)], 0.5),
        ([small("failed", cost=0.5), large("error", cost=0.0)], 0.5),
        ([small("passed", cost=0.5), large("failed", cost=0.25, interrupted=True)], 0.75),
        ([], 0),
    ],
)
def test_the_estimate_is_the_real_escalation_or_the_one_deciding_attempt(attempts, expected):
    assert frontier_only(attempts, lambda usage: usage.input_tokens) == expected


def test_the_summary_compares_with_an_escalation_only_if_that_finished():
    lost = "Cost $1.10; box/large alone: $1.00 (estimate), a loss of $0.10. The primary added 10.0 s."
    assert balance(run(small("failed"), large("failed"))) == lost
    assert balance(run(small("failed"), large("error", cost=0))) == "Cost $0.10. The primary added 10.0 s."


def test_an_unknown_price_gives_an_unknown_estimate():
    assert frontier_only([small("passed")], lambda usage: None) is None
