"""dbt build: the models that a change touches, all that depends on them, and their tests."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import ClassVar

from cascade_lsp.config.settings import Check
from cascade_lsp.errors import ConfigError
from cascade_lsp.gate.checks.dbt import cli, guards, locate, warehouse
from cascade_lsp.gate.checks.dbt.build import Built, Project, Stopped
from cascade_lsp.gate.checks.dbt.documents import Table, table
from cascade_lsp.gate.checks.dbt.manifest import RELATIONS, TESTS, Graph
from cascade_lsp.gate.checks.job import Job, counted
from cascade_lsp.gate.checks.kind import Kind, Original
from cascade_lsp.gate.results import CheckResult, TestOutcome
from cascade_lsp.workspace.changes import Change

_OUTCOMES: dict[str, TestOutcome] = {"success": "passed", "pass": "passed", "warn": "passed"}
_OUTCOMES |= {"skipped": "skipped", "no-op": "skipped"}


class Dbt(Kind):
    default_run = ("dbt", "build")
    options: ClassVar[Mapping[str, type | tuple[type, ...]]] = {"target": str, "schema": str}
    guards_all_columns: ClassVar[bool] = False
    ids_vary = False  # an id holds the test's settings, so a test with a new id may be a weaker one

    async def run(self, job: Job) -> CheckResult:
        project = Project(job)
        try:
            return await self.examine(project)
        except Stopped as stop:
            return locate.of_stop(job, project.path, str(stop))

    async def examine(self, project: Project) -> CheckResult:
        job, built = project.job, await project.build()
        graph = built.graph
        tests: dict[str, TestOutcome] = {
            graph.test_id(node): "skipped"
            for node in graph.disabled
            if node["resource_type"] in (*RELATIONS, *TESTS)
        }
        # A model that was deleted or renamed is no lost test; whatever tested it would be.
        unselected = [path for path in job.changed or () if not (job.site.files / path).exists()]
        findings, ran = [], []
        for key, node in graph.nodes.items():
            if result := built.results.get(key):
                outcome = outcome_of(result)
                if outcome == "failed" or result["status"] == "warn":
                    findings.append(locate.of_node(job.site.files, graph, node, result))
                if node["resource_type"] in (*RELATIONS, *TESTS):
                    tests |= dict.fromkeys(_promises(graph, node, outcome == "passed"), outcome)
                    ran.append(node["resource_type"] in TESTS)
            if not result and (built.is_left_out(key) or node["config"].get("materialized") == "ephemeral"):
                unselected += _promises(graph, node, built.is_left_out(key))
        if not ran and built.succeeded:
            return job.nothing_checked("dbt's selection matches nothing", unselected=unselected)
        tests[f"the project's overrides of dbt's macros ({graph.overrides()})"] = "passed"
        passed = built.succeeded and "failed" not in tests.values()
        summary = f"{ran.count(False)} built, {counted(ran.count(True), 'test')} run"
        summary += f", {counted(len(findings), 'warning')}" if findings else ""
        failed = {test for test, outcome in tests.items() if outcome == "failed"}
        is_lost = job.before and any(job.before.tests.get(test) != "failed" for test in failed)
        is_compared = job.check.compare and job.site.is_scratch and job.stage != "probe" and not is_lost
        return job.result(
            passed,
            findings,
            tests=tests,
            unselected=unselected,
            summary=summary if passed else "",
            fingerprint=await _rows(project, built) if is_compared else None,
        )

    def validate(self, check: Check) -> None:
        super().validate(check)
        cli.project_folder(check)
        if not re.fullmatch(r"[A-Za-z_]\w*", check.options.get("schema", "none")):
            raise ConfigError("needs letters, digits and `_` for its option `schema`")

    def is_test(self, check: Check) -> bool:
        return True

    def protected(self, check: Check, original: Original) -> tuple[str, ...]:
        return guards.protected(check)

    def objection(self, check: Check, change: Change, original: Original) -> str | None:
        return guards.objection(check, change, original, all_columns=self.guards_all_columns)

    def spoil(self, check: Check, path: str, content: bytes) -> bytes | None:
        """A model still parses, with its refs, so that only building it shows the damage."""
        is_query = path.endswith(".sql") and not re.search(rb"\{%-?\s*(macro|snapshot|test)\b", content)
        return content + b"\n)( broken_by_the_probe\n" if is_query else None


def outcome_of(result: Table) -> TestOutcome:
    return _OUTCOMES.get(result["status"], "failed")


def _promises(graph: Graph, node: Table, holds: bool) -> Iterator[str]:
    """An enforced contract is listed like a test, so that the gate misses it if it is turned off."""
    yield graph.test_id(node)
    if table(node.get("contract")).get("enforced") and holds:
        yield f"the contract of {node['unique_id'].split('.', 2)[2]}"


async def _rows(project: Project, built: Built) -> str:
    """For the baseline, each model's digest; for a change, one digest of those that differ from it.

    So attempts agree when they leave the same rows, whichever files each of them edited.
    """
    job, nodes = project.job, built.graph.nodes
    keys = [
        key
        for key, result in built.results.items()
        if result["status"] == "success"
        and nodes[key]["resource_type"] in ("model", "seed")
        and (built.affected is None or key in built.affected)
    ]
    digests = await warehouse.rows(project, keys)
    if job.changed is None:
        return json.dumps(digests)
    before = job.before.fingerprint if job.before else None
    known = json.loads(before) if before and before.startswith("{") else {}
    return hashlib.sha256(repr(sorted(digests.items() - known.items())).encode()).hexdigest()


KIND = Dbt()
