"""What must be built for a change, where, and what is read from the base instead."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from cascade_lsp.gate.checks.dbt import base as bases
from cascade_lsp.gate.checks.dbt import functions, mistakes, strays, touched, warehouse
from cascade_lsp.gate.checks.dbt.base import Base
from cascade_lsp.gate.checks.dbt.build import Builder, Results, failed, made, outlasts_a_refresh
from cascade_lsp.gate.checks.dbt.documents import Table
from cascade_lsp.gate.checks.dbt.manifest import Graph, materialized
from cascade_lsp.gate.checks.dbt.profiles import Side
from cascade_lsp.gate.checks.dbt.project import Project
from cascade_lsp.gate.checks.dbt.warehouse import Relation, relation
from cascade_lsp.gate.checks.job import CannotRun

_UNREAD = ("macros", "docs", "disabled", "unit_tests", "parent_map", "child_map")


@dataclass(frozen=True)
class Plan:
    project: Project
    base: Base | None
    graph: Graph
    left_out: dict[str, str]
    affected: set[str]
    """All that the change may alter."""

    @cached_property
    def old(self) -> dict[str, Table]:
        """The nodes of which the base has a table. A file at a `location` went when the copy was reset."""
        nodes = (
            {key: self.base.graph.nodes[key] for key in made(self.base.state.results)} if self.base else {}
        )
        return {
            key: node
            for key, node in nodes.items()
            if not node["config"].get("location") or materialized(node) != "external"
        }

    @cached_property
    def wanted(self) -> set[str]:
        return self._with_missing_parents(self.graph, self.affected) - self.left_out.keys()

    @property
    def shares_names(self) -> bool:
        """Each build then replaces the tables of the last."""
        return self.project.to.prefix is None

    def failed_before(self, key: str) -> bool:
        return bool(self.base and key in failed(self.base.state.results))

    async def builder(self, first: Sequence[Table]) -> Builder:
        """Of the change, once the steps `first` are done."""
        await self._prepare(first, self.graph, self.wanted, Side.CHANGE)
        deferral = () if self.project.command.selects else self._deferral(self.wanted, Side.CHANGE)
        return Builder(self.project, self.graph, Side.CHANGE, self.left_out, deferral)

    async def build_untouched(self, keys: set[str]) -> Results:
        """These nodes as they were before the change, on the data that the change was built on."""
        assert self.base
        graph, left_out, side = self.base.graph, self.base.state.left_out, Side.BASE_AGAIN
        needed = graph.upstream(keys, through=lambda key: key in self.wanted or key not in self.old)
        needed = self._with_missing_parents(graph, needed) - left_out.keys()
        await self._prepare([], graph, needed, side)
        project = await self.project.untouched()
        builder = Builder(project, graph, side, left_out, self._deferral(needed, side))
        return await builder.build(needed, goes_past=lambda key: False)

    def table(self, node: Table, side: Side) -> Relation:
        """The node may come from the parse of another side."""
        table, ours = relation(node), self.project.to.schema(side)
        return table._replace(schema=ours + table.schema[len(ours) :]) if ours else table

    def shelf(self, key: str, tag: str) -> Relation:
        """Where a copy of a table is kept while others are built."""
        schema = self.project.to.schema(Side.CHANGE) or "cascade_kept"
        return Relation(None, schema, f"cascade_{tag}_{hashlib.sha256(key.encode()).hexdigest()[:12]}")

    def _with_missing_parents(self, graph: Graph, keys: set[str]) -> set[str]:
        """Those that the base did not build, and those behind a source that follows the target's schema."""
        prefix = (self.project.to.prefix or "").lower()
        moving = {
            key
            for source, key in graph.stand_ins.items()
            if prefix and prefix in graph.sources[source]["schema"].lower()
        }
        found = graph.upstream(keys, through=lambda key: key not in self.old or key in moving)
        return found & graph.nodes.keys()

    async def _prepare(self, first: Sequence[Table], graph: Graph, keys: set[str], side: Side) -> None:
        nodes = (graph.nodes[key] for key in sorted(keys))
        stale = (node for node in nodes if outlasts_a_refresh(self.project, node))
        drops = [warehouse.drop(self.table(node, side)) for node in stale]
        # A table that cannot be copied is reported when it is compared.
        answers = await warehouse.ask(self.project, dict(enumerate([*first, *drops])))
        for answer in list(answers.values())[len(first) :]:
            if "error" in answer:
                raise CannotRun(answer["error"])

    def _deferral(self, keys: set[str], side: Side) -> tuple[str, ...]:
        """The state lists only what is not built here, so no call of dbt can take an old table for a new."""
        if not self.base or self.shares_names:
            return ()
        folder = self.project.tmp / f"state-{side.value}"
        folder.mkdir(exist_ok=True)
        nodes = {key: node for key, node in self.old.items() if key not in keys}
        manifest: Table = self.base.graph.manifest | {key: {} for key in _UNREAD} | {"nodes": nodes}
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return ("--defer", "--favor-state", "--defer-state", str(folder))


async def make(project: Project, base: Base | None) -> Plan:
    """Raises Mistaken or CannotRun for a change that must not be built."""
    writers = base.state.writers if base else await functions.writing(project)
    changed, files = set(project.job.changed or ()), await bases.stamps(project, writers)
    if not project.to.target.is_local:  # DuckDB can read any file, and a warehouse none.
        changed &= files.keys() | (base.state.files.keys() if base else set())
    if base and not bases.needs_parsing(changed, base.state.files, files):
        graph, left_out = base.graph, base.state.left_out
    else:
        graph = await project.parse(Side.CHANGE)
        left_out = strays.find(project, graph, Side.CHANGE, writers)
    if findings := list(
        mistakes.find(project, base.graph if base else None, graph, sorted(changed), writers)
    ):
        raise mistakes.Mistaken(findings)
    roots = touched.by(changed, base.graph, graph, project.to.prefix) if base else None
    affected = graph.downstream(graph.nodes if roots is None else roots) & graph.nodes.keys()
    plan = Plan(project, base, graph, left_out, affected)
    for key in left_out.keys() & plan.old.keys():
        raise CannotRun(left_out[key])
    return plan
