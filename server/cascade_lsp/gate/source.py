"""Reads source text in any language: the lines that a change edits, and the text of a failing test."""

import re
from collections.abc import Collection

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.invocation import as_line
from cascade_lsp.gate.checks.kind import Original
from cascade_lsp.gate.integrity.scripts import Scripts
from cascade_lsp.gate.results import Finding
from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.diff import differences

DEFINITION = re.compile(
    r"([ \t]*)(?:async |pub |export )*(?:def|class|fn|func|function) +(?:\([^()]*\) *)?(\w+)"
    r"|([ \t]*)(?:export |const |let |var |exports\.)+(\w+) *= *(?:async )?(?:function|\(.*=>|\w+ *=>)"
    r"|([ \t]*)(?:public |private |protected |static )+[\w<>\[\], ]*?(\w+)\("
)
_TEST_START = re.compile(
    r"\s*(?:(?:pub |async |public )*(?:def|fn|func|void) +\w+|(?:test|it)(?:\.\w+)*[(`]|class )"
)
_DECORATOR = re.compile(r"\s*(@|#\[)")


def definition(line: str) -> tuple[int, str] | None:
    """The indentation and the name, if the line starts a function or a class."""
    match = DEFINITION.match(line[:300])
    indent, name = (group for group in match.groups() if group is not None) if match else ("", "")
    return (len(indent), name) if match else None


def changed_lines(change: Change) -> tuple[list[str], list[str]]:
    """Those that it removes, and those that it adds."""
    old, new = (roles.text(content).split("\n") for content in (change.before, change.after))
    hunks = differences(old, new)
    return (
        [line for hunk in hunks for line in old[hunk.start : hunk.end]],
        [line for hunk in hunks for line in new[hunk.new_start : hunk.new_end]],
    )


def changed_definitions(change: Change) -> set[str]:
    """The functions and classes that hold an added line."""
    old, new = (roles.text(content).split("\n") for content in (change.before, change.after))
    edited = {n for h in differences(old, new) for n in range(h.new_start, max(h.new_end, h.new_start + 1))}
    names: set[str] = set()
    around: list[tuple[int, str]] = []
    for number, line in enumerate(new):
        if line.strip() and not line.lstrip().startswith(")"):
            around = [outer for outer in around if outer[0] < len(line) - len(line.lstrip())]
            around += filter(None, [definition(line)])
        if number in edited:
            names.update(name for _, name in around)
    return names


def failing_test(finding: Finding, original: Original) -> str:
    """The test around the finding, with its decorators. The whole file, if it has no separate tests."""
    lines = roles.text(original(finding.path)).split("\n") if finding.path else []
    starts = [n for n, line in enumerate(lines) if _TEST_START.match(line)]
    above = [n for n in starts if n < (finding.line or 0)]
    if not above:
        return "\n".join(lines)
    start, end = above[-1], next((n for n in starts if n > above[-1]), len(lines))
    return "\n".join(lines[_top(lines, start) : _top(lines, end) if end < len(lines) else end])


def script_of(check: Check, files: Collection[str], original: Original) -> str:
    """A check's command line, and the project's own files that it runs."""
    scripts = Scripts([check], original).files
    texts = [roles.text(original(path)) for path in files if path.lower() in scripts]
    return "\n".join([as_line(check.run or ""), *texts])


def _top(lines: list[str], start: int) -> int:
    """The first decorator above a definition."""
    top = start
    for number in reversed(range(start)):
        if not lines[number].strip() or _TEST_START.match(lines[number]):
            break
        top = number if _DECORATOR.match(lines[number]) else top
    return top
