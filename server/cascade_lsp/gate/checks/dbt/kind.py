"""dbt build: the models that a change touches, all that depends on them, their tests, and their rows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from cascade_lsp.config.settings import Check
from cascade_lsp.errors import ConfigError
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.checks.dbt import (
    attempt,
    base,
    cli,
    guards,
    increments,
    locate,
    moves,
    schemas,
    view,
    warehouse,
)
from cascade_lsp.gate.checks.dbt.build import failed
from cascade_lsp.gate.checks.dbt.built import Built
from cascade_lsp.gate.checks.dbt.documents import Table, table
from cascade_lsp.gate.checks.dbt.manifest import RELATIONS, TESTS, Graph, materialized, name_of
from cascade_lsp.gate.checks.dbt.mistakes import Mistaken
from cascade_lsp.gate.checks.dbt.project import Project, Stopped
from cascade_lsp.gate.checks.job import CannotRun, Job, counted
from cascade_lsp.gate.checks.kind import Kind, Original
from cascade_lsp.gate.results import CheckResult, TestOutcome
from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.lookup import Lookup

_OUTCOMES: dict[str, TestOutcome] = {"success": "passed", "pass": "passed", "warn": "passed"}
_OUTCOMES |= {"skipped": "skipped", "no-op": "skipped"}


class Dbt(Kind):
    default_run = ("dbt", "build")
    options: ClassVar[Mapping[str, type | tuple[type, ...]]] = {
        "target": str,
        "schema": str,
        "show_rows": bool,
        "trust_sql": bool,
    }
    guards_all_columns: ClassVar[bool] = False
    ids_vary = False  # an id holds the test's settings, so a test with a new id may be a weaker one
    keeps_its_baseline = True

    async def run(self, job: Job) -> CheckResult:
        async with Project(job).opened() as project:
            try:
                await project.install()
                return await self.examine(project)
            except Stopped as stop:
                return locate.of_stop(job, project.path, str(stop))
            except Mistaken as mistaken:
                first = mistaken.findings[0]
                return job.result(False, mistaken.findings, summary=f"{first.path}: {first.message}"[:200])

    async def examine(self, project: Project) -> CheckResult:
        job = project.job
        built, ran = await build(project)
        graph, broken = built.graph, failed(built.results)
        tests: dict[str, TestOutcome] = {
            graph.test_id(node): "skipped"
            for node in graph.disabled
            if node["resource_type"] in (*RELATIONS, *TESTS)
        }
        # A model that was deleted or renamed is no lost test; whatever tested it would be.
        unselected = [path for path in job.changed or () if not (job.site.files / path).exists()]
        is_to_blame = has_new_failure(job, built)
        findings = []
        for key, node in graph.nodes.items():
            result = built.results.get(key)
            if result and (key in broken or result["status"] == "warn"):
                findings.append(locate.of_node(job.site.files, graph, node, result))
            if node["resource_type"] not in (*RELATIONS, *TESTS):
                continue
            outcome = outcome_of(result) if result else None
            if is_to_blame and outcome != "passed":  # The error says it all, without all that it stopped.
                unselected += _promises(graph, node, True)
            if outcome and not (is_to_blame and outcome == "skipped"):
                tests |= dict.fromkeys(_promises(graph, node, outcome == "passed"), outcome)
            elif built.is_unselected(key) or materialized(node) == "ephemeral":
                unselected += _promises(graph, node, built.is_unselected(key))
        overrides = f"the project's overrides of dbt's macros ({graph.overrides()})"
        if not tests.keys() - map(graph.test_id, graph.disabled) and not broken:
            why = "dbt's selection matches nothing" if built.wanted is None else "the change touches no model"
            return _with_data(job.nothing_checked(why, unselected=[*unselected, overrides]), built, job)
        tests[overrides] = "passed"
        unselected = [test for test in unselected if test not in tests]
        summary = f"{sum(key.startswith(RELATIONS) for key in ran)} built, "
        summary += f"{counted(sum(key.startswith(TESTS) for key in ran), 'test')} run"
        summary += f", {counted(len(findings), 'warning')}" if findings else ""
        left_out = [why for key, why in built.left_out.items() if key.startswith(RELATIONS)]
        summary += f"; left out, as {listed(left_out, 1)}" if left_out else ""
        checked = job.result(
            not broken, findings, tests=tests, unselected=unselected, summary="" if broken else summary
        )
        notes = [*built.notes, *(f"Not built: {why}." for why in left_out[:3])]
        return _with_data(replace(checked, notes=tuple(notes), loaded=_reached(job, built)), built, job)

    def lookups(self, check: Check, workspace: Path) -> tuple[Lookup, ...]:
        return view.lookups(check, workspace)

    async def look_up(self, job: Job, name: str, argument: str) -> str:
        async with Project(job).opened() as project:
            return await view.answer(project, name, argument)

    async def clean(self, job: Job) -> list[str]:
        pattern = schemas.pattern(job.site.workspace)
        if not pattern:
            return []
        async with Project(job).opened() as project:
            if project.to.target.is_local:
                return []
            await project.start_from_the_users_data()
            databases = [None, *schemas.databases(job.site.workspace)]
            answers = await warehouse.ask(
                project, {name: warehouse.drop_schemas(name, pattern) for name in databases}
            )
        if "error" in answers[None]:  # The other databases may be those of another check.
            raise CannotRun(answers[None]["error"])
        return [f"the schema {name}" for answer in answers.values() for name in answer.get("dropped", ())]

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


async def build(project: Project) -> tuple[Built, set[str]]:
    """With what was built just now. It is noted for a `contract` check on the same files."""
    if project.job.changed and project.job.stage != "workspace":
        built = await attempt.build(project)
        ran = set(built.results)
    else:
        kept = await base.update(project)
        built = Built(kept.graph, kept.state.results, kept.state.left_out, columns=kept.state.columns)
        ran = set(kept.ran)
        for key, answer in (await warehouse.ask(project, built.samples(project))).items():
            built.add_sample(key, answer)
    built.save(project)
    return built, ran


def has_new_failure(job: Job, built: Built) -> bool:
    broken = (built.graph.nodes[key] for key in failed(built.results) if key in built.graph.nodes)
    return any(job.before and job.before.tests.get(built.graph.test_id(node)) != "failed" for node in broken)


def outcome_of(result: Table) -> TestOutcome:
    return _OUTCOMES.get(result["status"], "failed")


def _promises(graph: Graph, node: Table, holds: bool) -> Iterator[str]:
    """An enforced contract is listed like a test, so that the gate misses it if it is turned off."""
    yield graph.test_id(node)
    if table(node.get("contract")).get("enforced") and holds:
        yield f"the contract of {name_of(node['unique_id'])}"


def _reached(job: Job, built: Built) -> frozenset[str]:
    """The changed files that dbt has run, which spares the probe a build."""
    graph = built.graph
    ran = {key for key, result in built.results.items() if outcome_of(result) == "passed"}
    ran = graph.upstream(
        ran,
        through=lambda key: (
            key in graph.sources or (key in graph.nodes and materialized(graph.nodes[key]) == "ephemeral")
        ),
    )
    # dbt reads a package where it is installed, which may be a copy of the folder that was changed.
    own = {key for key in ran if key.split(".")[1] == graph.package}
    return frozenset(
        path
        for path in job.changed or ()
        if graph.in_file(path) & own and not _is_a_package_macro(graph, path)
    )


def _is_a_package_macro(graph: Graph, path: str) -> bool:
    return any(key.split(".")[1] != graph.package for key in graph.macros_in(path))


def _with_data(result: CheckResult, built: Built, job: Job) -> CheckResult:
    comparison = built.comparison
    if not comparison:
        return result
    old, new, diffs = comparison.base.graph, built.graph, comparison.diffs()
    moved = {
        old.nodes[was]["name"]: (old.test_id(old.nodes[was]), new.nodes[now]["name"])
        for was, now in moves.find(old, new, diffs).items()
    }
    columns = {key: answer.get("spelled", ()) for key, answer in built.columns.items()}
    said = listed([f"{was} is now {now}" for was, (_, now) in moved.items()])
    return replace(
        result,
        data_diff=diffs,
        uncompared=comparison.uncompared(),
        altered_increments=increments.altered(old, new, job.changed or (), columns),
        fingerprint=comparison.fingerprint() if job.check.compare else None,
        unselected=result.unselected | {test for test, _ in moved.values()},
        notes=(*result.notes, *([f"Tests moved with their columns: {said}."] if moved else [])),
    )


KIND = Dbt()
