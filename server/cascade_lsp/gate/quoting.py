"""A check's result as it may be shown, stored and sent: no secrets, and no paths of one copy."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cascade_lsp.gate.results import CheckResult
from cascade_lsp.redaction.output import Secrets


def quoted(result: CheckResult, secrets: Secrets, folders: Iterable[Path]) -> CheckResult:
    """Paths in `folders` become relative, so that a finding reads the same from any copy."""
    texts = [result.summary, result.output]
    for finding in result.findings:
        detail = "" if finding.path in secrets.private else finding.detail
        texts += [finding.message, detail, *(place.message for place in finding.related)]
    for prefix in (f"{folder}{os.sep}" for folder in folders):
        texts = [text.replace(f"file://{prefix}", "").replace(prefix, "") for text in texts]
    hidden = iter(secrets.hide_all(texts))
    summary, output = next(hidden), next(hidden)
    findings = tuple(
        replace(
            finding,
            message=next(hidden),
            detail=next(hidden),
            related=tuple(replace(place, message=next(hidden)) for place in finding.related),
        )
        for finding in result.findings
    )
    return replace(result, summary=summary, output=output, findings=findings)
