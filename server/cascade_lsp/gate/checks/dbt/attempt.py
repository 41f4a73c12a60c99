"""Builds a change on top of the base: only what it touches, and all that follows from that."""

import hashlib
import json
from dataclasses import dataclass, field

from cascade_lsp.gate.checks.dbt import base as bases
from cascade_lsp.gate.checks.dbt import mistakes, strays, touched, warehouse
from cascade_lsp.gate.checks.dbt.base import Base
from cascade_lsp.gate.checks.dbt.build import Builder, Results, failed, grows, made, outlasts_a_refresh
from cascade_lsp.gate.checks.dbt.diff import Comparison
from cascade_lsp.gate.checks.dbt.documents import Table
from cascade_lsp.gate.checks.dbt.manifest import RELATIONS, Graph, is_stored, materialized, name_of
from cascade_lsp.gate.checks.dbt.profiles import Side
from cascade_lsp.gate.checks.dbt.project import Project, Stopped
from cascade_lsp.gate.checks.dbt.warehouse import Relation, relation
from cascade_lsp.gate.checks.job import CannotRun
from cascade_lsp.gate.results import Finding

FAILING_ROWS = 10
_MAX_SAMPLES = 3


class Mistaken(Exception):
    def __init__(self, findings: list[Finding]) -> None:
        super().__init__()
        self.findings = findings


@dataclass
class Built:
    graph: Graph
    results: Results
    left_out: dict[str, str]
    """Nodes that would write outside scratch, with the reason."""
    wanted: set[str] | None = None
    """What was selected. None: everything."""
    columns: dict[str, Table] = field(default_factory=dict)
    comparison: Comparison | None = None
    notes: list[str] = field(default_factory=list)

    def is_unselected(self, key: str) -> bool:
        return key not in self.results and self.wanted is not None and key not in self.wanted


async def build(project: Project, *, compares: bool) -> Built:
    if findings := list(mistakes.in_new_tests(project)):
        raise Mistaken(findings)
    base = bases.load(project)
    if not base or base.state.snapshot != project.job.snapshot:
        try:
            base = await bases.update(await project.untouched())
        except Stopped:
            base = None
    return await _Attempt(project, base).build(compares)


def samples(project: Project, results: Results) -> dict[tuple[str, str], Table]:
    """The steps that fetch some rows of the first failing tests, if a model may see them."""
    failing = [k for k, result in results.items() if k.startswith("test.") and result["status"] == "fail"]
    failing = failing[:_MAX_SAMPLES] if project.shows_rows else []
    return {("rows", key): warehouse.rows(results[key]["compiled_code"], FAILING_ROWS) for key in failing}


class _Attempt:
    def __init__(self, project: Project, base: Base | None) -> None:
        self._project, self._base, self._job = project, base, project.job
        self._shares_names = project.to.prefix is None
        self._old = {key: base.graph.nodes[key] for key in made(base.state.results)} if base else {}
        # Such a file lay in the copy, and went when that was reset.
        self._old = {
            key: node
            for key, node in self._old.items()
            if not node["config"].get("location") or materialized(node) != "external"
        }

    async def build(self, compares: bool) -> Built:
        project, base = self._project, self._base
        graph, left_out, affected = await self._plan()
        wanted = self._with_missing_parents(graph, affected) - left_out.keys()
        gone = self._old.keys() - {key for key, node in graph.nodes.items() if is_stored(node)}
        gone -= {key for key in gone if key in graph.nodes}  # An ephemeral model's rows show in its children.
        before = {key: relation(self._old[key]) for key in self._old.keys() & (affected | gone) if compares}

        await (project.start_from_the_base() if base else project.start_from_the_users_data())
        steps = []
        if self._shares_names:  # The build is about to replace these.
            steps = [warehouse.copy(table, self._shelf(key, "before")) for key, table in before.items()]
            before = {key: self._shelf(key, "before") for key in before}
        await self._prepare(steps, graph, wanted, Side.CHANGE)

        everything = project.command.selects or wanted >= graph.nodes.keys() - left_out.keys()
        builder = Builder(
            project,
            graph,
            Side.CHANGE,
            left_out,
            () if project.command.selects else self._deferral(wanted, Side.CHANGE),
        )
        results = await builder.build(None if everything else wanted, goes_past=self._failed_before)
        if results:
            graph = project.graph(project.target(Side.CHANGE) / "manifest.json")
        built = Built(
            graph,
            strays.excused(graph, results, left_out),
            left_out,
            None if project.command.selects else wanted | left_out.keys(),
        )
        if self._job.stage == "probe" or (self._job.stage == "rerun" and not self._is_sound(built)):
            return built
        await self._inspect(built, before, affected, gone, compares)
        if self._is_sound(built):
            await self._build_on_top(builder, built)
        if built.comparison and self._is_sound(built):
            await built.comparison.confirm(lambda keys, tag: self._rebuild(keys, tag, wanted))
        return built

    async def _plan(self) -> tuple[Graph, dict[str, str], set[str]]:
        """The graph, what must be left out, and all that the change may alter."""
        project, base = self._project, self._base
        changed, files = set(self._job.changed or ()), await bases.stamps(project)
        if base and not project.to.target.is_local:  # DuckDB can read any file, and a warehouse none.
            changed &= files.keys() | base.state.files.keys()
        if base and not bases.needs_parsing(changed, base.state.files, files):
            graph, left_out = base.graph, base.state.left_out
        else:
            graph = await project.parse(Side.CHANGE)
            left_out = strays.find(project, graph, Side.CHANGE)
        if findings := list(mistakes.find(project, base.graph if base else None, graph, sorted(changed))):
            raise Mistaken(findings)
        for key in left_out.keys() & self._old.keys():
            raise CannotRun(left_out[key])
        roots = touched.by(changed, base.graph, graph, project.to.prefix) if base else None
        return graph, left_out, graph.downstream(graph.nodes if roots is None else roots) & graph.nodes.keys()

    def _with_missing_parents(self, graph: Graph, affected: set[str]) -> set[str]:
        """Those that the base did not build, and those behind a source that follows the target's schema."""
        prefix = (self._project.to.prefix or "").lower()
        moving = {
            key
            for source, key in graph.stand_ins.items()
            if prefix and prefix in graph.sources[source]["schema"].lower()
        }
        found = graph.upstream(affected, through=lambda key: key not in self._old or key in moving)
        return found & graph.nodes.keys()

    async def _prepare(self, steps: list[Table], graph: Graph, wanted: set[str], side: Side) -> None:
        stale = [graph.nodes[key] for key in sorted(wanted) if outlasts_a_refresh(graph.nodes[key])]
        drops = [warehouse.drop(self._table(node, side)) for node in stale]
        # A table that cannot be copied is reported when it is compared.
        answers = await warehouse.ask(self._project, dict(enumerate([*steps, *drops])))
        for answer in list(answers.values())[len(steps) :]:
            if "error" in answer:
                raise CannotRun(answer["error"])

    def _deferral(self, wanted: set[str], side: Side) -> tuple[str, ...]:
        """The state lists only what is not built here, so no call of dbt can take an old table for a new."""
        if not self._base or self._shares_names:
            return ()
        manifest, folder = self._base.graph.manifest, self._project.tmp / f"state-{side.value}"
        folder.mkdir(exist_ok=True)
        nodes = {key: node for key, node in self._old.items() if key not in wanted}
        unread: Table = {
            key: {} for key in ("macros", "docs", "disabled", "unit_tests", "parent_map", "child_map")
        }
        (folder / "manifest.json").write_text(json.dumps(manifest | unread | {"nodes": nodes}))
        return ("--defer", "--favor-state", "--defer-state", str(folder))

    async def _inspect(
        self, built: Built, before: dict[str, Relation], affected: set[str], gone: set[str], compares: bool
    ) -> None:
        """Everything that is to be read from the tables as they now stand, in one start of dbt."""
        graph, project = built.graph, self._project
        tables = {
            key: relation(graph.nodes[key])
            for key in sorted(made(built.results))
            if is_stored(graph.nodes[key])
        }
        steps = samples(project, built.results)
        if compares:
            steps |= {("columns", key): warehouse.columns(table) for key, table in tables.items()}
        if compares and self._base:
            after = {key: table for key, table in tables.items() if key in affected}
            if self._shares_names or any(
                grows(graph.nodes[key]) for key in tables
            ):  # More builds may follow.
                steps |= {
                    ("keep", key): warehouse.copy(table, self._shelf(key, "after"))
                    for key, table in after.items()
                }
                after = {key: self._shelf(key, "after") for key in after}
            before = {key: table for key, table in before.items() if key in after or key in gone}
            built.comparison = comparison = Comparison(self._base, graph, before, after)
            steps |= {("compare", key): comparison.step(key) for key in before | after}
        for (what, key), answer in (await warehouse.ask(project, steps)).items():
            if what == "rows" and "rows" in answer:
                built.results[key]["rows"] = warehouse.as_text(answer)
            elif what == "columns":
                built.columns[key] = answer
            elif what == "compare" and built.comparison:
                built.comparison.answers[key] = answer

    async def _build_on_top(self, builder: Builder, built: Built) -> None:
        """A first build never runs the SQL under `is_incremental()`, nor meets an old table."""
        graph, comparison, project = built.graph, built.comparison, self._project
        growing = {key for key in made(built.results) if grows(graph.nodes[key])}
        if not growing or not comparison:
            return
        both = growing & comparison.before.keys() & comparison.after.keys()
        old = sorted(key for key in both if materialized(self._old[key]) == materialized(graph.nodes[key]))

        async def starting_from(tables: dict[str, Relation]) -> Results:
            await warehouse.do(
                project, [warehouse.copy(tables[key], relation(graph.nodes[key])) for key in old]
            )
            return await builder.on_top(graph.downstream(growing), built.results)

        on_old = await starting_from(comparison.before)
        if not on_old:
            await self._compare_the_next_build(comparison, old)
        on_new = await starting_from(comparison.after) if on_old and old else on_old
        built.results |= on_new
        altered = {diff.model: diff for diff in comparison.diffs() if not diff.is_same}
        for key in () if on_new else old:
            diff, config = altered.get(name_of(key)), graph.nodes[key]["config"]
            if broken := sorted(on_old.keys() & graph.downstream([key])):
                said = " ".join(str(on_old[broken[0]]["message"]).split("\n", 1)[-1].split())[:160]
                name = graph.nodes[broken[0]]["name"]
                why = f"on the table as it is now, the next build fails at {name} ({said})"
            elif (
                diff
                and any(c.before != c.after for c in diff.columns)
                and config.get("on_schema_change") == "ignore"
            ):
                why = "the table as it is now keeps its old columns"
            else:
                continue
            what = "a full refresh" if key.startswith("model.") else "its table migrated"
            built.notes.append(f"{name_of(key)} needs {what}: {why}.")

    async def _compare_the_next_build(self, comparison: Comparison, keys: list[str]) -> None:
        """A first build may give as many rows as before, and the next one add them all again.

        The diff is then of that next build. The base has had its second build too.
        """
        project = self._project
        alike = {
            diff.model: diff.rows_after
            for diff in comparison.diffs()
            if diff.rows_before == diff.rows_after and all(c.before == c.after for c in diff.columns)
        }
        tables = {
            key: relation(comparison.graph.nodes[key])
            for key in keys
            if key.startswith("model.") and name_of(key) in alike
        }
        counting = {key: warehouse.stamp(table) | {"digest_below": 0} for key, table in tables.items()}
        counts = await warehouse.ask(project, counting)
        other = [key for key in tables if counts[key].get("counts") != [alike[name_of(key)]]]
        await warehouse.do(project, [warehouse.copy(tables[key], comparison.after[key]) for key in other])
        comparison.answers |= await warehouse.ask(project, {key: comparison.step(key) for key in other})

    async def _rebuild(
        self, keys: set[str], tag: str, wanted: set[str]
    ) -> dict[str, tuple[Relation, Relation]]:
        assert self._base
        graph, side = self._base.graph, Side.BASE_AGAIN
        needed = graph.upstream(keys, through=lambda key: key in wanted or key not in self._old)
        needed = {key for key in self._with_missing_parents(graph, needed) if key.startswith(RELATIONS)}
        needed -= self._base.state.left_out.keys()
        await self._prepare([], graph, needed, side)
        builder = Builder(
            await self._project.untouched(),
            graph,
            side,
            self._base.state.left_out,
            self._deferral(needed, side),
        )
        results = await builder.build(needed, goes_past=lambda key: False)
        return {
            key: (self._table(graph.nodes[key], side), self._shelf(key, tag)) for key in keys & made(results)
        }

    def _is_sound(self, built: Built) -> bool:
        return all(map(self._failed_before, failed(built.results)))

    def _failed_before(self, key: str) -> bool:
        return bool(self._base and key in failed(self._base.state.results))

    def _table(self, node: Table, side: Side) -> Relation:
        """The node may come from the parse of another side."""
        table, ours = relation(node), self._project.to.schema(side)
        return table._replace(schema=ours + table.schema[len(ours) :]) if ours else table

    def _shelf(self, key: str, tag: str) -> Relation:
        """Where a copy of a table is kept while others are built."""
        schema = self._project.to.schema(Side.CHANGE) or "cascade_kept"
        return Relation(None, schema, f"cascade_{tag}_{hashlib.sha256(key.encode()).hexdigest()[:12]}")
