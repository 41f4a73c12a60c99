"""A verification in words: as lines for a terminal, an editor or a hook, and as Markdown."""

import re
from collections.abc import Sequence

from cascade_lsp.gate import data_diff
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.results import Finding
from cascade_lsp.run.summary import cost, ranges
from cascade_lsp.verify.result import Verification

MAX_ITEMS = 30
_MAX_CHARS = 400


def headline(result: Verification) -> str:
    verdict = result.verdict
    evidence = f" ({verdict.evidence})" if verdict.evidence and verdict.status == "passed" else ""
    return f"{verdict.status.capitalize()}{evidence}: {verdict.reason}"


def sections(result: Verification) -> dict[str, list[str]]:
    """What a reviewer should read, beside any failure."""
    verdict, challenge = result.verdict, result.challenge
    found = {
        "Existing tests that it changes": list(verdict.test_edits),
        "Edits to the checks": [edit.message for edit in result.settings_edits],
        "Changed lines that no test ran": [f"{p}:{ranges(n)}" for p, n in verdict.unreached_lines.items()],
        "Failing on the base too": [finding.id or _line(finding) for finding in result.old_failures],
        "Data": data_diff.describe(verdict.data_diff),
        "Challenge": [
            f"{challenge.model}: {challenge.result} ({challenge.reason}), {cost(challenge.cost_usd)}"
        ]
        if challenge
        else [],
    }
    return {title: items for title, items in found.items() if items}


def lines(result: Verification) -> list[str]:
    return [
        *(f"{title}: {listed(items, 12)}" for title, items in sections(result).items()),
        *result.verdict.notes,
    ]


def markdown(result: Verification) -> str:
    """Every word from the change or its checks is inside code marks, where it cannot link or notify."""
    verdict, count = result.verdict, len(result.changes)
    evidence = f" ({verdict.evidence})" if verdict.evidence else ""
    parts = [f"## Cascade: {verdict.status}{evidence}", _code(verdict.reason)]
    parts += [f"{count} changed file{'' if count == 1 else 's'} since {_code(result.base)}."] if count else []
    checks = [f"{check.name}: {check.summary or check.status.replace('_', ' ')}" for check in verdict.checks]
    failures = list(map(_line, verdict.failures))
    for title, items in {
        "Failures": failures,
        **sections(result),
        "Checks": checks,
        "Notes": verdict.notes,
    }.items():
        parts += [f"### {title}", _list(items)] if items else []
    if result.challenge and result.challenge.result == "refuted" and (test := result.challenge.test):
        fence = "``" + _marks(test.content)
        parts += ["### The challenger's test", _code(test.path), f"{fence}\n{test.content.rstrip()}\n{fence}"]
    return "\n\n".join(parts)


def _line(finding: Finding) -> str:
    place = ":".join(str(part) for part in (finding.path, finding.line) if part)
    return ": ".join(filter(None, [finding.id or place, finding.message]))


def _list(items: Sequence[str]) -> str:
    more = [f"- and {len(items) - MAX_ITEMS} more"] if items[MAX_ITEMS:] else []
    return "\n".join([*(f"- {_code(item)}" for item in items[:MAX_ITEMS]), *more])


def _code(text: str) -> str:
    text = " ".join(text.split())[:_MAX_CHARS]
    space = " " if "`" in text else ""
    return f"{_marks(text)}{space}{text}{space}{_marks(text)}"


def _marks(text: str) -> str:
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
