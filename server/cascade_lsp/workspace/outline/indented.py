"""Outlines Ruby, Lua and the like: a function lasts as long as its lines are indented."""

import re

from cascade_lsp.workspace.outline.parts import Function, Outline
from cascade_lsp.workspace.outline.source import MaskedText

_HEADER = re.compile(r"\s*(?:(?:async|local|private) +)?(?:defp?|function) +([\w.:]+[?!=]?)")
_CLAUSE = re.compile(r'\s*(?:(?:rescue|ensure|else)\b|[)"])')


def outline(text: str, language: str | None) -> Outline:
    source = MaskedText(text, language)
    found = []
    for first, line in enumerate(source.lines, 1):
        if header := _HEADER.match(line):
            last = first
            for number in range(first + 1, len(source.lines) + 1):
                below = source.lines[number - 1]
                if below.strip() and _indent(below) <= _indent(line) and not _CLAUSE.match(below):
                    last = (
                        number if re.match(r"\s*end\b", below) and _indent(below) == _indent(line) else last
                    )
                    break
                last = number if below.strip() else last
            found.append(Function(header[1], first, last, range(min(first + 1, last), last + 1)))
    return source.outline(found)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
