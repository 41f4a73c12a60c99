from dataclasses import replace

import pytest

from cascade_lsp.config.settings import Route
from cascade_lsp.record.runs import Attempt
from cascade_lsp.routing.policy import Next, decide, plan


def play(results, *, unattended=False, compares=False, skipped=False, **route):
    """Each result is a verdict, with `=x` for the output that it gave."""
    planned = plan(
        Route(**{"primary": "a", "escalation": "Z", **route}), unattended=unattended, compares=compares
    )
    planned = replace(planned, escalates_first=skipped)
    attempts, results = [], results.split()
    while isinstance(step := decide(planned, attempts), Next):
        verdict, _, output = results.pop(0).partition("=")
        attempt = Attempt(step.lane, step.model, verdict, verdict, fingerprint=output or None)
        attempts.append(replace(attempt, verdict="failed", wall=verdict) if verdict == "wall" else attempt)
    assert not results
    return "".join(attempt.model for attempt in attempts), step.outcome


AGREE = {"unattended": True, "compares": True}


@pytest.mark.parametrize(
    ("results", "options", "route", "outcome"),
    [
        ("passed", {}, "a", "verified"),
        ("failed passed", {}, "aZ", "verified"),
        ("failed failed", {}, "aZ", "failed"),
        ("unverified", {}, "a", "unverified"),
        ("failed error", {}, "aZ", "error"),
        ("failed", {"mode": "primary"}, "a", "failed"),
        ("error", {"mode": "primary"}, "a", "error"),
        ("passed", {"mode": "escalation"}, "Z", "verified"),
        ("failed failed passed", {"primary": ["a", "b"]}, "abZ", "verified"),
        ("failed failed failed passed", {"primary": ["a", "b"], "primary_attempts": 3}, "abaZ", "verified"),
        ("question", {}, "a", "question"),
        ("wall", {"primary_attempts": 3}, "a", "failed"),
        ("passed", {"skipped": True}, "Z", "verified"),
        ("failed passed", {"skipped": True}, "Za", "verified"),
        ("error passed", {"skipped": True}, "Za", "verified"),
        ("failed error", {"skipped": True}, "Za", "failed"),
        ("wall", {"skipped": True}, "Z", "failed"),
        ("failed passed=x passed=x", {**AGREE, "skipped": True}, "Zaa", "verified"),
        ("error passed", {"primary_attempts": 3}, "aZ", "verified"),
        ("error failed failed passed", {"primary": ["a", "b"], "primary_attempts": 4}, "abbZ", "verified"),
        ("failed failed passed", {"unattended": True}, "aaa", "verified"),
        ("passed=x", {"compares": True}, "a", "verified"),
        ("passed=x passed=x", AGREE, "aa", "verified"),
        ("passed=x failed passed=x", AGREE, "aaa", "verified"),
        ("passed=x passed=y passed", AGREE, "aaZ", "verified"),
        ("failed failed passed", AGREE, "aaZ", "verified"),
        ("passed=x failed failed passed", AGREE, "aaaZ", "verified"),
        ("passed=x passed=y", {**AGREE, "mode": "primary"}, "aa", "unverified"),
    ],
)
def test_the_route_and_the_outcome_follow_from_the_results(results, options, route, outcome):
    assert play(results, **options) == (route, outcome)
