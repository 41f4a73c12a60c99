"""What `cascade verify` found."""

from dataclasses import dataclass, field
from typing import Any

from cascade_lsp.gate.results import Finding, Verdict
from cascade_lsp.record.runs import Challenge
from cascade_lsp.workspace.changes import ChangeSet


@dataclass(frozen=True)
class Verification:
    base: str
    verdict: Verdict
    changes: ChangeSet = field(default_factory=ChangeSet)
    """From the base to the working tree. It may hold private files."""
    settings_edits: tuple[Finding, ...] = ()
    """Edits to the checks themselves. The checks ran without them."""
    old_failures: tuple[Finding, ...] = ()
    """What fails on the base too."""
    challenge: Challenge | None = None
    seconds: float = 0.0

    def to_json(self) -> dict[str, Any]:
        verdict = self.verdict
        return {
            "verdict": verdict.status,
            "reason": verdict.reason,
            "evidence": verdict.evidence,
            "base": self.base,
            "changed": list(self.changes.paths),
            "failures": [finding.to_json() for finding in verdict.failures],
            "brief": verdict.brief,
            "test_edits": list(verdict.test_edits),
            "settings_edits": [finding.path for finding in self.settings_edits],
            "old_failures": [finding.to_json() for finding in self.old_failures],
            "unreached_lines": {path: list(lines) for path, lines in verdict.unreached_lines.items()},
            "data_diff": [diff.to_json() for diff in verdict.data_diff],
            "challenge": self.challenge and self.challenge.to_json(),
            "cost_usd": self.challenge.cost_usd if self.challenge else 0.0,
            "seconds": round(self.seconds, 3),
            "notes": list(verdict.notes),
            "checks": [check.to_json() for check in verdict.checks],
        }
