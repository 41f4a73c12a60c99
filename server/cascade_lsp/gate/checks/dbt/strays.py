"""Nodes whose own settings lead past our profile, into the user's schemas or files. They are not built."""

import re
from collections.abc import Mapping

from cascade_lsp.gate.checks.dbt import schemas, writes
from cascade_lsp.gate.checks.dbt.build import Results, failed
from cascade_lsp.gate.checks.dbt.documents import Table, entries
from cascade_lsp.gate.checks.dbt.manifest import Graph, is_stored, materialized
from cascade_lsp.gate.checks.dbt.profiles import Side
from cascade_lsp.gate.checks.dbt.project import Project
from cascade_lsp.gate.checks.job import CannotRun

_OWN_TARGET = 'name a target whose credentials can write only to scratch: `options = { target = "..." }`'


def find(project: Project, graph: Graph, side: Side) -> dict[str, str]:
    """With the reason for each. Raises CannotRun if nothing can be built."""
    schema = project.to.schema(side)
    found = {}
    for key, node in graph.nodes.items():
        why = _own_sql(project, graph, node) or _place(node, schema, project.job.site.is_scratch)
        if why and node["resource_type"] == "operation":
            raise CannotRun(f"an on-run-start or on-run-end hook {why}")
        if why:
            found[key] = f"{node['name']} {why}"
    stored = {key: node for key, node in graph.nodes.items() if is_stored(node)}
    if stored and stored.keys() <= found.keys():
        raise CannotRun(next(iter(found.values())))
    for key, node in graph.nodes.items():
        if node["resource_type"] in ("test", "unit_test"):
            why = next((found[p["unique_id"]] for p in graph.parents(node) if p["unique_id"] in found), None)
            found |= {key: why} if why else {}
    if schema and not project.to.target.is_local:
        databases = {
            str(node["database"]) for key, node in stored.items() if key not in found and node["database"]
        }
        schemas.databases(project.job.site.workspace, sorted(databases))
    return found


def excused(graph: Graph, results: Results, left_out: Mapping[str, str]) -> Results:
    """A node reads the user's own table of one that is left out. If there is none, that is no failure."""

    def is_excused(key: str) -> bool:
        missing = (p for p in graph.parents(graph.nodes[key]) if p["unique_id"] in left_out)
        said = str(results[key]["message"])
        return "not exist" in said and any(p["alias"] in said or p["schema"] in said for p in missing)

    unbuilt = filter(is_excused, failed(results) & graph.nodes.keys())
    return results | {key: {"status": "no-op", "message": None} for key in unbuilt}


def hooks(node: Table) -> list[str]:
    if node["resource_type"] == "operation":
        return [node["raw_code"]]
    config = node["config"]
    listed = [str(hook.get("sql")) for key in ("pre-hook", "post-hook") for hook in entries(config, key)]
    return [*listed, *filter(None, [config.get("sql_header")])]


def trusts(project: Project) -> bool:
    """Whether SQL may do as it likes: the database is a copy, or the user keeps this target for scratch."""
    return project.to.target.is_local or "target" in project.job.check.options


def _own_sql(project: Project, graph: Graph, node: Table) -> str | None:
    """What the node runs beside its query: its hooks, and any SQL that it sends while it is compiled."""
    if trusts(project) or node["resource_type"] == "analysis":
        return None
    texts = hooks(node)
    named = [key for key, macro in graph.macros.items() if any(f"{macro['name']}(" in text for text in texts)]
    texts += _code(graph, named)
    compiled = [node.get("raw_code", ""), *_code(graph, [node["unique_id"]])]
    running = [*texts, *filter(writes.RUNS_SQL.search, compiled)]
    for text in running:
        if statement := writes.to_a_fixed_table(text):
            return f"would run `{statement}`, outside the scratch schema; {_OWN_TARGET}"
    if materialized(node) == "view" and (statement := writes.to_any_table(running)):
        return f"would run `{statement}`, and a write to a view reaches the table behind it; {_OWN_TARGET}"
    if statement := writes.through_a_ref(running, [*texts, *compiled]):
        return f"would run `{statement}`, and a ref() can lead outside the scratch schema; {_OWN_TARGET}"
    return None


def _code(graph: Graph, callers: list[str]) -> list[str]:
    macros = (graph.macros[key] for key in sorted(graph.called_by(callers)))
    dbts_own = ("dbt", f"dbt_{graph.manifest['metadata'].get('adapter_type')}")
    return [macro["macro_sql"] for macro in macros if macro["package_name"] not in dbts_own]


def _place(node: Table, schema: str | None, is_a_copy: bool) -> str | None:
    config = node["config"]
    stores = is_stored(node) or config.get("store_failures") or node["resource_type"] == "function"
    if stores and schema:
        names = f"{node['database']}{node['schema']}{node.get('alias')}"
        if not node["schema"].lower().startswith(schema.lower()) or re.search(r'["`;]', names):
            return (
                f"would be built in the schema {node['schema']}, outside the scratch schema; "
                "make its schema start with the target's"
            )
    place = str(config.get("location") or "")
    is_outside = (
        re.search(r"^[/\\~]|:|\.\.|\{[{%]", place) or config.get("plugin") or (place and not is_a_copy)
    )
    if materialized(node) == "external" and is_outside:
        return "would write outside the scratch copy; use `external_root`, and no `location`"
    return None
