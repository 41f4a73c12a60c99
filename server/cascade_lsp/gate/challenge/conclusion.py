"""The last word on a change: what the project's checks showed, together with the challenger's tests."""

from collections.abc import Sequence
from dataclasses import replace

from cascade_lsp.config.settings import Require
from cascade_lsp.gate import rows
from cascade_lsp.gate.evidence import concluded
from cascade_lsp.gate.reach import still_unreached
from cascade_lsp.gate.results import Trial, Verdict

_MAX_TEST_CHARS = 8000
_BRIEF = """\
The project's checks passed, but a test that another model wrote from the task failed. That test also judges \
your change. If it contradicts the task, follow the task.
{report}

{path}:
{content}"""


def conclude(verdict: Verdict, trials: Sequence[Trial], require: Require) -> Verdict:
    """`verdict` is that of the project's checks. A pass of the result is what may be called verified."""
    if verdict.status == "failed":
        return verdict
    if verdict.data_diff and any(trial.test.keeps_behaviour for trial in trials):
        verdict = rows.held_to_the_same(verdict)
        if verdict.status == "failed":
            return verdict
    for trial in (trial for trial in trials if trial.result == "refuted"):
        content = trial.test.content[:_MAX_TEST_CHARS]
        brief = _BRIEF.format(report=trial.report, path=trial.test.path, content=content)
        failures = trial.after.findings if trial.after else ()
        return replace(
            verdict, status="failed", reason=trial.reason, evidence=None, failures=failures, brief=brief
        )

    reached = {place for trial in trials for place in trial.reached}
    unreached = tuple(place for place in verdict.unreached if place not in reached)
    lines = still_unreached(verdict.unreached_lines, [trial.after for trial in trials if trial.after])
    verdict = concluded(replace(verdict, unreached=unreached, unreached_lines=lines))
    confirmed = [trial for trial in trials if trial.result == "confirmed"]
    if verdict.evidence != "unbroken":
        return verdict
    if any(trial.failed_before for trial in confirmed):
        reason = "the challenger's test fails before the change, and passes after it"
        return replace(verdict, reason=reason, evidence="tested")
    if verdict.has_same_rows:
        return replace(verdict, reason="every model has the same rows as before, and nothing newly fails")
    if confirmed:
        return replace(
            verdict, reason="the challenger's test shows the same behaviour, and nothing newly fails"
        )
    if require == "unbroken":
        return verdict
    reason = "nothing newly fails, but nothing shows that the task is done"
    return replace(verdict, status="unverified", reason=reason)
