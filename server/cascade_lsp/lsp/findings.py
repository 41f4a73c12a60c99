"""Turns a check's result on the user's own files into diagnostics."""

import dataclasses
import functools
import os
import re
from collections.abc import Sequence

from lsprotocol import types

from cascade_lsp.config import files
from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.gate.results import CheckResult, Finding, Target
from cascade_lsp.lsp import text
from cascade_lsp.lsp.board import SOURCE, Sheet
from cascade_lsp.lsp.documents import saved_lines
from cascade_lsp.lsp.folder import Folder

MAX_FINDINGS = 1000
_WORD = re.compile(r"\w+|.")


def span(lines: Sequence[str], line: int, column: int | None, encoding: str) -> types.Range:
    """The word at `column`, or else the line's text. Both count from 0, and both are kept in bounds."""
    last = len(lines) - 1 if lines[-1] else len(lines) - 2
    line = max(0, min(line, last))
    content = lines[line].rstrip("\r\n")
    start, end = len(content) - len(content.lstrip()), len(content)
    if column is not None and (word := _WORD.match(content, max(column, 0))):
        start, end = word.span()
    first, second = (types.Position(line, text.width(content[:at], encoding)) for at in (start, end))
    return types.Range(first, second)


def is_placed(folder: Folder, finding: Finding) -> bool:
    return finding.path is not None and os.path.isfile(folder.root / finding.path)


def sheet(folder: Folder, result: CheckResult) -> Sheet:
    """What has no place in a file is shown where cascade.toml defines the check."""
    documents = folder.editor.documents
    saved = functools.cache(lambda name: saved_lines(folder.root / name))

    def place(name: str, line: int | None, column: int | None = None) -> types.Range:
        # The check read the disk, and the user may have typed since.
        at, document = (line or 1) - 1, documents.open.get(folder.root / name)
        lines = document.lines if document and document.edited else saved(name)
        if lines != saved(name):
            at = text.moved(at, saved(name), lines)
        return span(lines, at, column - 1 if column else None, documents.encoding)

    found: dict[str, list[types.Diagnostic]] = {}
    for finding in _findings(result):
        name, line = finding.path or "", finding.line
        if not is_placed(folder, finding):
            name, line = PROJECT_FILE, _definition(folder, result.name)
        related = [
            types.DiagnosticRelatedInformation(
                types.Location(folder.uri_of(other.path), place(other.path, other.line)), other.message
            )
            for other in finding.related
        ]
        target = Target(
            finding.path or name, finding.line or 1, finding.message, result.name, finding.id, finding.rule
        )
        severity = types.DiagnosticSeverity[finding.severity.title()]
        found.setdefault(name, []).append(
            types.Diagnostic(
                place(name, line, finding.column if name == finding.path else None),
                _message(finding),
                severity,
                code=result.name,
                source=SOURCE,
                related_information=related or None,
                data=dataclasses.asdict(target),
            )
        )
    return found


def _findings(result: CheckResult) -> list[Finding]:
    if result.status == "skipped":
        return [Finding(f"{result.name} could not run: {result.summary}", severity="warning")]
    found = list(result.findings[:MAX_FINDINGS])
    if more := len(result.findings) - len(found):
        found.append(Finding(f"{more} more findings are not shown"))
    if result.status == "failed" and not any(finding.severity == "error" for finding in found):
        found.append(Finding(f"{result.name} failed: {result.summary}", detail=result.output[-1500:]))
    return found


def _message(finding: Finding) -> str:
    label = finding.rule or (finding.id or "").rpartition("::")[2]
    first = f"{finding.message} [{label}]" if label and label not in finding.message else finding.message
    detail = finding.detail.strip()
    return f"{first}\n{detail}" if detail and detail != finding.message else first


def _definition(folder: Folder, name: str) -> int | None:
    names = [check.name for check in folder.engine.config.gate.checks]
    keys: list[str | int] = ["gate", "checks", names.index(name) if name in names else 0, "name"]
    return files.line_of(keys, "".join(saved_lines(folder.root / PROJECT_FILE)))
