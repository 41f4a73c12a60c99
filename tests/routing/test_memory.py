import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_lsp.config.settings import Route
from cascade_lsp.record.tallies import ClassTally
from cascade_lsp.routing.memory import advise, describe
from tests.history.samples import large, run, small

CLASS = "fix/python/small"


def record(results, cost=0.5, frontier=1.0, seconds=1.0, start=None, **fields):
    """The counts after a run for each letter: P passes; F fails and escalates."""
    counts = start or ClassTally()
    for result in results:
        tried = small("passed" if result == "P" else "failed", cost, seconds, **fields)
        counts = counts.after(run(tried) if result == "P" else run(tried, large(cost=frontier, seconds=10)))
    return counts


def ask(counts, wait=0, primaries=("box/small",), escalation="box/large"):
    return advise({CLASS: counts}, CLASS, primaries, escalation, wait)


def skipped(counts):
    return counts.after(run(large(), skipped_primary=True))


@pytest.mark.parametrize("cost", [1.0, 0.5, 0.1, 0.001, None])
def test_a_primary_that_always_fails_is_skipped_on_the_sixth_run_at_any_price(cost):
    assert not ask(record("FFFF", cost)).skip
    advice = ask(record("FFFFF", cost))
    assert advice.skip
    assert "box/small passed 0 of 5 attempts on fix/python/small" in advice.reason


def test_the_same_record_is_skipped_or_not_by_what_the_primary_costs():
    results = "PFFF" * 10
    assert not ask(record(results, cost=0.1)).skip
    assert "it needs 50%" in ask(record(results, cost=0.5)).reason


def test_a_few_failures_are_not_enough_to_be_sure():
    assert not ask(record("PPFFF")).skip
    assert ask(record("PPFFF" * 40)).skip


def test_waiting_can_make_a_free_primary_not_worth_trying():
    counts = record("PFFF" * 10, cost=0, frontier=0.05, seconds=10)
    assert ask(counts, wait=30).skip
    assert not ask(counts, wait=0).skip


def test_a_primary_that_costs_nothing_at_all_is_never_skipped():
    assert not ask(record("F" * 50, cost=0), wait=0).skip


@pytest.mark.parametrize("wait", [0, 30])
def test_two_free_models_are_compared_by_time(wait):
    assert not ask(record("PFFF" * 10, cost=0, frontier=0, seconds=1), wait).skip
    assert ask(record("PFFF" * 10, cost=0, frontier=0, seconds=8), wait).skip


@pytest.mark.parametrize(("cost", "frontier"), [(None, 1.0), (0.5, None), (None, None)])
def test_with_a_price_unknown_only_a_poor_record_is_skipped(cost, frontier):
    assert not ask(record("PFF" * 20, cost, frontier, seconds=10), wait=30).skip
    assert ask(record(("P" + "F" * 19) * 3, cost, frontier, seconds=10), wait=30).skip


def test_a_primary_that_never_fails_is_not_skipped_however_dear():
    assert not ask(record("P" * 30, cost=5)).skip


def test_costs_are_compared_on_the_tasks_that_both_models_saw():
    counts = record("FFFFF", cost=0.5, start=record("PPPPP", cost=0.01))
    counts = counts.after(run(large(cost=100), skipped_primary=True))
    [known] = describe({CLASS: counts}, Route(escalation="box/large", wait_usd_per_hour=0))
    assert known.break_even == pytest.approx(0.5)


def test_every_tenth_skip_tries_the_primary():
    counts, tried = record("FFFFF"), []
    for number in range(1, 31):
        advice = ask(counts)
        if not advice.skip:
            tried.append(number)
            assert "again after 9 skips" in advice.reason
        counts = skipped(counts) if advice.skip else record("F", start=counts)
    assert tried == [10, 20, 30]


def test_a_primary_that_starts_to_pass_is_used_until_it_fails_again():
    counts = record("F" * 40, cost=1.0)
    for _ in range(10):
        counts = record("P", start=counts)
        assert not ask(counts).skip
    assert ask(record("F", cost=1.0, start=counts)).skip


def test_an_old_record_fades():
    assert ask(record("P" * 1000 + "F" * 100)).skip
    assert not ask(record("F" * 1000 + "PPPF" * 25)).skip


@pytest.mark.parametrize(
    "attempt",
    [small("error"), small("failed", interrupted=True), small("unverified")],
    ids=lambda a: a.verdict,
)
def test_what_says_nothing_about_the_model_is_not_counted(attempt):
    counts = skipped(record("FFFFF"))
    assert counts.after(run(attempt, large())) == counts


def test_passes_that_find_no_agreement_count_against_the_primary():
    counts = ClassTally()
    for _ in range(3):
        counts = counts.after(run(small("passed"), small("passed"), large()))
    assert "Skipping the primary: box/small passed 0 of 6" in ask(counts).reason


@pytest.mark.parametrize("then", [[small("passed")], [small("error"), large()]], ids=["agreed", "outage"])
def test_a_pass_stands_if_it_was_confirmed_or_an_outage_left_it_alone(then):
    tally = ClassTally().after(run(small("passed"), *then)).models["primary", "box/small"]
    assert tally.passes == tally.attempts > 0


def test_a_new_class_borrows_the_workspaces_record_until_it_has_its_own():
    tallies = {CLASS: record("F" * 30)}
    advice = advise(tallies, "new", ["box/small"], "box/large", 0)
    assert advice.skip
    assert "0 of 30 attempts in this workspace" in advice.reason
    assert not advise(tallies | {"new": record("PPPPF")}, "new", ["box/small"], "box/large", 0).skip


def test_each_model_has_its_own_record():
    counts = record("FFFFF")
    assert not ask(counts, primaries=["box/other"]).skip
    assert not ask(counts, escalation="box/other").skip
    both = ["box/small", "box/other"]
    assert not ask(counts, primaries=both).skip
    assert ask(record("FFFFF", start=counts, model="box/other"), primaries=both).skip


amounts = st.sampled_from([0, 1e-6, 1.0])


@given(st.text("PF", min_size=1), amounts | st.none(), amounts | st.none(), amounts, amounts)
def test_any_record_is_described_within_bounds(results, cost, frontier, seconds, wait):
    route = Route(primary="box/small", escalation="box/large", wait_usd_per_hour=wait)
    counts = record(results, cost, frontier, seconds)
    [known] = describe({CLASS: counts}, route)
    assert 0 <= known.success <= known.upper_bound + 1e-9 <= 1 + 1e-9
    assert 0 <= (known.break_even or 0) <= 1
    assert known.skip == ask(counts, wait).skip
