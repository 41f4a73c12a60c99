"""dbt's complaints, put on the file that a person would open to fix them."""

import re
from pathlib import Path

from cascade_lsp.gate.checks.dbt import documents
from cascade_lsp.gate.checks.dbt.documents import Table
from cascade_lsp.gate.checks.dbt.manifest import TESTS, Graph
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.results import CheckResult, Finding, Related

_HEADING = re.compile(r"\s*(\w+ Error( in .*)?|>.*|LINE \d+:.*|\^|compiled code at .*)?\s*")
_MISMATCH = re.compile(r"^\s*\| (\S+) +\| (.*?) *\| (.*?) *\| (missing in \w+|data type mismatch) *\|", re.M)
_FILE = re.compile(r"\(([^()\n]+\.(?:sql|py|ya?ml|csv))\)|([^\s:()]+\.(?:sql|py|ya?ml|csv))\b")


def of_stop(job: Job, folder: str, said: str) -> CheckResult:
    """A project that does not parse."""
    top = job.site.files / folder
    path = next(filter(None, (job.source(str(top / "".join(name))) for name in _FILE.findall(said))), None)
    line = None
    if path:
        wanted, numbered = re.search(r"named '([\w.]+)'", said), re.search(r"\bline (\d{1,9})", said)
        line = (
            int(numbered[1]) or 1
            if numbered
            else line_with(job.site.files / path, wanted[1] if wanted else "")
        )
    message = _gist(said)
    return job.result(False, [Finding(message, path, line, detail=said[:1200])], summary=message[:200])


def of_node(root: Path, graph: Graph, node: Table, result: Table) -> Finding:
    said, test = str(result["message"] or result["status"]), graph.test_id(node)
    own = graph.file(node)
    if node["resource_type"] not in TESTS:
        quoted = re.search(r"LINE \d+: (?:\.\.\.)?(.*?)(?:\.\.\.)?$", said, re.M)
        mismatches = _MISMATCH.findall(said)
        message = "; ".join(_mismatch(*mismatch) for mismatch in mismatches) or _gist(said)
        sought = mismatches[0][0] if mismatches else quoted[1].strip() if quoted else ""
        line = line_with(root / own, sought) if own else None
        return Finding(f"{node['name']}: {message}"[:500], own, line, id=test, detail=said[:1200])

    parents = graph.parents(node)
    subject = graph.nodes.get(node.get("attached_node") or "") or (parents[0] if len(parents) == 1 else node)
    path, column = graph.file(subject) or own, node.get("column_name") or ""
    related = []
    if own and own != path:
        line = documents.line_of(root / own, subject["name"], column, node["name"])
        related.append(Related(own, line, "the test is declared here"))
    if subject is node:
        related += [Related(file, 1, "the test reads this") for file in map(graph.file, parents) if file]
    if node["resource_type"] == "test" and result["status"] != "error":
        rows = result["failures"]
        message, detail = f"{rows} failing row{'' if rows == 1 else 's'}", result["compiled_code"] or ""
        detail = "\n".join(filter(None, [" ".join(detail.split())[:600], result.get("rows")]))
    else:
        message, detail = _gist(said), said
    return Finding(
        f"{node['name']}: {message}"[:500],
        path,
        line_with(root / path, column) if path else None,
        id=test,
        severity="warning" if result["status"] == "warn" else "error",
        detail=detail[:3000] if result.get("rows") else detail[:1200],
        related=tuple(related),
    )


def _mismatch(column: str, built: str, declared: str, reason: str) -> str:
    if reason == "missing in definition":
        return f"the contract's column {column} is missing"
    if reason == "missing in contract":
        return f"the column {column} is not in the contract"
    return f"{column} is {built}, and the contract says {declared}"


def _gist(said: str) -> str:
    lines = [line.strip() for line in said.split("\n") if not _HEADING.fullmatch(line)]
    return " ".join(lines[:2])[:500] or said.strip()[:500]


def line_with(file: Path, sought: str) -> int:
    """Looks first in the last `select`, which is what a query returns."""
    text = file.read_bytes().decode(errors="replace") if sought and file.is_file() else ""
    ends = list(re.finditer(r"\bselect\b", text, re.I))
    pattern = re.compile(rf"(?<!\w){re.escape(sought)}(?!\w)")
    found = pattern.search(text, ends[-1].start() if ends else 0) or pattern.search(text)
    return text.count("\n", 0, found.start()) + 1 if found else 1
