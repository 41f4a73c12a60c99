"""Any analyser that writes SARIF 2.1."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urljoin

from cascade_lsp.gate.checks.columns import Columns, utf16
from cascade_lsp.gate.checks.job import Broken, Job, last_line
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.results import CheckResult, Finding

Json = dict[str, Any]


class Sarif(Kind):
    needs_report = True
    checks_all = True

    async def run(self, job: Job) -> CheckResult:
        done, reports = await job.run_for_reports()
        try:
            runs = [run for report in reports for run in json.loads(report)["runs"]]
            findings = [found for run in runs for found in _findings(run, job)]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError) as error:
            raise Broken(f"{job.check.report} is not a SARIF report: {error!r}"[:300]) from None
        if not runs:
            raise Broken(f"{job.check.report} records no analysis")
        if done.status and not findings:
            raise Broken(f"exit status {done.status} and no finding: {last_line(done.output)}")
        # Some tools exit with 0 whatever they find; others fail on what they call warnings.
        has_errors = any(finding.severity == "error" for finding in findings)
        if done.status and not has_errors:
            findings = [replace(finding, severity="error") for finding in findings]
        return job.result(not (done.status or has_errors), findings)


def _findings(run: Json, job: Job) -> Iterator[Finding]:
    driver = run["tool"]["driver"]
    if run.get("results") is None or not all(
        call.get("executionSuccessful", True) for call in run.get("invocations", ())
    ):
        raise Broken(f"{driver.get('name')} reports that it did not finish")
    rules = {rule["id"]: rule for rule in driver.get("rules", ())}
    # The standard's default is UTF-16; ruff leaves the unit out, and counts characters.
    in_characters = run.get("columnKind") == "unicodeCodePoints" or driver.get("name") == "ruff"
    columns = Columns(job.site.files, len if in_characters else utf16)
    for result in run["results"]:
        is_suppressed = any(
            s.get("status", "accepted") == "accepted" for s in result.get("suppressions") or ()
        )
        if result.get("kind", "fail") != "fail" or result.get("baselineState") == "absent" or is_suppressed:
            continue
        name = result.get("ruleId") or result.get("rule", {}).get("id")
        index = result.get("ruleIndex", -1)
        rule: Json = rules.get(name) or next(iter(driver.get("rules", [])[index:] if index >= 0 else ()), {})
        level = result.get("level") or rule.get("defaultConfiguration", {}).get("level", "warning")
        if level == "none":
            continue
        place = (result.get("locations") or [{}])[0].get("physicalLocation", {})
        path, region = _path(place.get("artifactLocation", {}), run, job), place.get("region", {})
        line = max(int(region.get("startLine", 1)), 1) if path else None
        message, _, detail = _text(result["message"], rule).strip().partition("\n")
        yield Finding(
            message,
            path,
            line,
            columns.convert(path, line, int(region.get("startColumn", 0))) if path else None,
            rule=str(name or rule.get("id", "")) or None,
            severity="error" if level == "error" else "warning",
            detail=detail[:1200],
        )


def _text(message: Json, rule: Json) -> str:
    text = str(
        message.get("text") or rule.get("messageStrings", {}).get(message.get("id"), {}).get("text", "")
    )
    for number, argument in enumerate(message.get("arguments", ())):
        text = text.replace(f"{{{number}}}", argument)
    return text or "no message"


def _path(artifact: Json, run: Json, job: Job) -> str | None:
    if "uri" not in artifact and artifact.get("index", -1) >= 0:
        artifact = run["artifacts"][artifact["index"]].get("location", {})
    if "uri" not in artifact:
        return None
    base = run.get("originalUriBaseIds", {}).get(artifact.get("uriBaseId"), {}).get("uri", "")
    uri = urljoin(base, artifact["uri"])
    return job.source(uri if uri.startswith("file:") else unquote(uri))


KIND = Sarif()
