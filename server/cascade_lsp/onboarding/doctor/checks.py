"""Says what a check's result on the untouched scratch copy means for the gate."""

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import network
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.onboarding.doctor.diagnosis import Diagnosis, Health

SLOW_ON_SAVE_SECONDS = 30
_INSTALL = "install it in the project's environment, or correct its `run` in cascade.toml"


def explain(check: Check, in_copy: CheckResult, lacks: str | None) -> Diagnosis:
    """`lacks` is what is known to be missing."""

    def said(health: Health, detail: str, mend: str | None = None) -> Diagnosis:
        return Diagnosis("check", check.name, health, detail, mend)

    result = f"{in_copy.summary} in {in_copy.seconds:.1f} s"
    if in_copy.status == "passed":
        if "save" in check.on and in_copy.seconds > SLOW_ON_SAVE_SECONDS:
            return said(
                "warning",
                f"{result}, which is too slow to run on every save",
                'set on = ["completion"] for it',
            )
        return said("ok", result)

    problem = in_copy.summary + _first_complaint(in_copy)
    if in_copy.blocked:
        hint = "if a model's code may change the data there, set `network = true` for it in cascade.toml"
        return said("fault" if network.is_open(check) else "warning", problem, hint)
    if in_copy.timed_out:
        return said(
            "fault", problem, "raise its `timeout`, or make sure that its command does not wait for input"
        )
    if in_copy.idle:
        return said(
            "fault", problem, "give it something to check, or correct its `run` and `cwd` in cascade.toml"
        )
    if in_copy.status == "skipped":
        return said("fault", f"it cannot run: {problem}", f"it needs {lacks}" if lacks else _INSTALL)
    if not is_working(check, in_copy):
        mend = f"it needs {lacks}" if lacks else "run its command by hand, and fix the error that it prints"
        return said("fault", f"it fails before it checks anything: {problem}", mend)
    if not kind_named(check.kind).itemises:
        return said("warning", f"it already fails: {problem}", "fix it first, by hand or with `cascade run`")
    mend = 'fix that, or set existing_failures = "ignore" under [gate] to let tasks pass despite it'
    return said("warning", f"it already fails: {problem}", mend)


def fails_only_in_copy(check: Check, in_copy: CheckResult, advice: str) -> Diagnosis:
    problem = in_copy.summary + _first_complaint(in_copy)
    detail = f"it passes in your files but not in the scratch copy: {problem}"
    return Diagnosis("check", check.name, "fault", detail, advice)


def is_working(check: Check, result: CheckResult) -> bool:
    """Whether it got as far as looking at the code, whatever it then found."""
    kind = kind_named(check.kind)
    if result.status != "failed" or result.timed_out:
        return result.status == "passed"
    if not kind.itemises:
        return True
    return bool(result.tests if kind.is_test(check) else result.errors)


def _first_complaint(result: CheckResult) -> str:
    if result.errors:
        first = result.errors[0]
        place = ":".join(str(part) for part in (first.path, first.line) if part)
        return f" ({place}{': ' if place else ''}{first.message[:200]})"
    last = result.output.strip().rpartition("\n")[2].strip()[:200]
    return f" ({last})" if result.status == "failed" and last and last not in result.summary else ""
