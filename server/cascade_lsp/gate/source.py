"""Reads source text in any language: the lines that a change edits, and the text of a failing test."""

import re
from collections import defaultdict
from collections.abc import Collection

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.invocation import as_line
from cascade_lsp.gate.checks.kind import Original
from cascade_lsp.gate.integrity.scripts import Scripts
from cascade_lsp.gate.results import Finding
from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.diff import differences
from cascade_lsp.workspace.functions import functions
from cascade_lsp.workspace.languages import is_code
from cascade_lsp.workspace.outline.braces import ANONYMOUS

_TYPE = re.compile(r"([ \t]*)(?:[a-z]+ )*?(?:class|struct|enum|interface|trait|type) +([A-Za-z_]\w*)")
_TEST_START = re.compile(
    r"\s*(?:(?:pub |async |public )*(?:def|fn|func|void) +\w+|(?:test|it)(?:\.\w+)*[(`]|class )"
)
_DECORATOR = re.compile(r"\s*(@|#\[)")


def definitions(path: str, content: bytes | None) -> dict[str, set[int]]:
    """The names of a file's functions and classes, each with its lines, from 1."""
    found: defaultdict[str, set[int]] = defaultdict(set)
    if not content or not is_code(path):
        return found
    for function in functions(path, content):
        for name in re.findall(r"[\w$]+", function.name.replace(ANONYMOUS, "")):
            found[name].update(range(function.first, function.last + 1))
    # An outline has no classes, so a class lasts as long as its lines are indented.
    around: list[re.Match[str]] = []
    for number, line in enumerate(roles.text(content).split("\n"), 1):
        if line.strip() and not line.lstrip().startswith(")"):
            around = [outer for outer in around if len(outer[1]) < len(line) - len(line.lstrip())]
            around += filter(None, [_TYPE.match(line[:300])])
            for outer in around:
                found[outer[2]].add(number)
    return found


def changed_lines(change: Change) -> tuple[list[str], list[str]]:
    """Those that it removes, and those that it adds."""
    old, new = (roles.text(content).split("\n") for content in (change.before, change.after))
    hunks = differences(old, new)
    return (
        [line for hunk in hunks for line in old[hunk.start : hunk.end]],
        [line for hunk in hunks for line in new[hunk.new_start : hunk.new_end]],
    )


def changed_definitions(change: Change) -> set[str]:
    """The functions and classes that hold an edited line."""
    old, new = (roles.text(content).split("\n") for content in (change.before, change.after))
    hunks = differences(old, new)
    edited = {n + 1 for h in hunks for n in range(h.new_start, h.new_end)}
    # Where lines were only removed, their place is after the line that now comes before them.
    edited |= {h.new_start for h in hunks if h.new_start == h.new_end}
    return {name for name, lines in definitions(change.path, change.after).items() if lines & edited}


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
