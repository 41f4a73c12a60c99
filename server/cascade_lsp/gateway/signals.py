"""Hard signals: evidence that work is stuck, which needs no model to read it."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from cascade_lsp.gate import comparison
from cascade_lsp.gate.results import CheckResult, Finding, GateResult

REPEATS = 3
MAX_FAILURES = 500
"""For one check. Beyond it the check counts as failing wholly."""

# Only one of the two wire formats flags a failed result, and a failing command in a pipe is not flagged.
_FAILING = re.compile(
    r"^\W{0,8}(?:tool_use_)?(?:error|fatal|failed|fail|failure|traceback|panic)\b"
    r"|^(?:E +)?[\w.]{1,80}(?:error|exception)(?::|$)"
    r"|\b[1-9]\d* (?:tests? )?(?:failed|failing|failures?|errors?)\b|\btests? failed\b"
    r"|\bexit(?:ed)?(?: with)?[ _]?(?:code|status)\W{1,3}[1-9]"
    r"|: (?:fatal )?error\b|\"error\": ?[\"{]"
    r"|command not found|no such file or directory|permission denied",
    re.IGNORECASE | re.MULTILINE,
)
_VARYING = re.compile(r"\b\d+(?:\.\d+)? ?(?:[mµn]?s|secs?|seconds)\b|\b0x[0-9a-f]{6,}|\b\d+:\d\d:\d\d[\d.]*")
_ENDS = 2000


@dataclass(frozen=True)
class ToolStep:
    """One tool call and what came of it."""

    tool: str
    arguments: str
    result: str
    is_error: bool = False


def looping(earlier: Sequence[ToolStep], latest: Sequence[ToolStep]) -> ToolStep | None:
    """A step of the latest turn that has now failed in the same way three times."""
    for step in latest:
        same = [s for s in (*earlier, *latest) if (s.tool, s.arguments) == (step.tool, step.arguments)]
        if len(same) >= REPEATS and (step.is_error or _FAILING.search(_ends(step.result))):
            result = _steady(step.result)
            if sum(_steady(other.result) == result for other in same) >= REPEATS:
                return step
    return None


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]}\n{text[-_ENDS:]}"


def _steady(result: str) -> str:
    """Without the timings and addresses that differ between two runs of one failure."""
    return _VARYING.sub("", _ends(result))


def failures(result: GateResult) -> list[str]:
    """Digests of all that is not known to pass, for `newly_failing` to compare a later gate with."""
    known: list[str] = []
    for check in result.checks:
        if check.status != "passed":
            each = [identity for identity, _ in _identified(check)]
            known += each if 0 < len(each) <= MAX_FAILURES else [_digest(check.name)]
    return known


def newly_failing(result: GateResult, known: Collection[str]) -> GateResult:
    """The failed checks of `result`, with only the findings that are not among `known`."""
    before, checks = set(known), []
    for check in result.checks:
        new = tuple(finding for identity, finding in _identified(check) if identity not in before)
        if new and _digest(check.name) not in before:
            checks.append(replace(check, findings=new, tests={}))
    return GateResult(tuple(checks))


def _identified(check: CheckResult) -> list[tuple[str, Finding]]:
    # Not by line: an edit above an old failure moves it.
    seen: Counter[object] = Counter()
    found = []
    for finding in comparison.failures(check):
        name = finding.id or (finding.path, finding.rule, re.sub(r"\d+", "", finding.message))
        seen[name] += 1
        found.append((_digest(check.name, name, seen[name]), finding))
    return found


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
