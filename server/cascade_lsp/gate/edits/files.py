"""Reads the edit of one existing file of tests, or of their data, in any language."""

import re
from collections.abc import Iterable
from functools import lru_cache

from cascade_lsp.gate import roles
from cascade_lsp.gate.edits import braces, python
from cascade_lsp.gate.edits.reading import Reading
from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.languages import is_code

_WITH_BRACES = ("js", "go", "rs", "java", "kt", "cs", "swift", "scala", "dart")
_COULD_WEAKEN = re.compile(
    r"^\W*(return|exit|next|skip\w*|pending|before|around|setup|[xf](it|describe|context))\b"
    r"|\b(GTEST_SKIP|markTestSkipped|focus|DISABLED_)|^\s*(#\s*(if|define)|=begin|/\*)"
)


@lru_cache(maxsize=64)
def read(change: Change) -> Reading:
    before, after = roles.text(change.before), roles.text(change.after)
    language = roles.language(change.path)
    try:
        if language == "py":
            found = python.read(before, after)
        elif language in _WITH_BRACES:
            found = braces.read(before, after, language)
        else:
            found = _by_lines(change, before, after)
    except RecursionError:
        return Reading([()])
    if change.after is None:
        return Reading([name for name in found.altered if name] or [()])
    # A helper or a sample may be a test's input, where even a comment can count.
    return Reading(found.altered, found.is_extended or not roles.is_test_module(change.path))


def _by_lines(change: Change, before: str, after: str) -> Reading:
    if "\0" in before + after:
        return Reading([()])
    pattern = r'"(?:\\.|[^"\\])*"|[-+.\w]+|[^\s,]' if roles.suffix(change.path) == "json" else r"\S.*"
    old, new = ([part.rstrip(", \t") for part in re.findall(pattern, text)] for text in (before, after))
    is_program = is_code(change.path) or roles.suffix(change.path) == "bats"
    weakens = is_program and _count_weakening(new) > _count_weakening(old)
    rest = iter(new)
    return Reading([] if all(part in rest for part in old) and not weakens else [()], is_extended=True)


def _count_weakening(lines: Iterable[str]) -> int:
    return sum(1 for line in lines if _COULD_WEAKEN.search(line))
