"""Nodes whose own settings or SQL lead past our profile, to the user's data. They are not built."""

import re
from collections.abc import Collection, Iterator, Mapping

from cascade_lsp.gate.checks.dbt import schemas, statements
from cascade_lsp.gate.checks.dbt.build import Results, failed
from cascade_lsp.gate.checks.dbt.documents import Table
from cascade_lsp.gate.checks.dbt.manifest import TESTS, Graph, hooks, is_stored, materialized
from cascade_lsp.gate.checks.dbt.profiles import Side
from cascade_lsp.gate.checks.dbt.project import Project
from cascade_lsp.gate.checks.dbt.statements import UNKNOWN, Write
from cascade_lsp.gate.checks.job import CannotRun

_TRUST = "if the target's role can write only to scratch, set the option `trust_sql`"
_FOR_ITS_EFFECT = re.compile(r"(?:^|;)\s*(select\s+(?!set_config)[\w.]+\s*\((?![^;]*\bthis\b)[^;]*)", re.I)
_SAVES_A_FRAME = re.compile(r"\.(?:save_?as_?table|to_sql|write_pandas|insert_?into)\(", re.I)
_ELSEWHERE = re.compile(r"^[/\\~]|:|\.\.|\{[{%]|^(?:\w+=[^/]*)?$")  # The last is a connection string.
_TEMPORARY = re.compile(r"\btemp(?:orary)?\s+(?:table|view)\s+(?:if\s+not\s+exists\s+)?(\w+)", re.I)


def find(project: Project, graph: Graph, side: Side, writers: frozenset[str]) -> dict[str, str]:
    """With the reason for each. `writers` are stored functions. Raises CannotRun if nothing can be built."""
    schema, is_a_copy = project.to.schema(side), project.job.site.is_scratch
    views = {node["alias"].lower() for node in graph.nodes.values() if materialized(node) == "view"}
    found = {}
    for key, node in graph.nodes.items():
        why = _own_sql(project, graph, node, schema or "", views, writers) or _place(node, schema, is_a_copy)
        if why and node["resource_type"] == "operation":
            raise CannotRun(f"an on-run-start or on-run-end hook {why}")
        if why:
            found[key] = f"{node['name']} {why}"
    for key in graph.nodes.keys() - found.keys() if found else ():
        # dbt compiles an ephemeral model for each of its readers, whether or not it is selected.
        if inside := sorted(graph.inlined(key) & found.keys()):
            found[key] = f"{graph.nodes[key]['name']} includes {found[inside[0]].replace(' ', ', which ', 1)}"
    stored = {key: node for key, node in graph.nodes.items() if is_stored(node)}
    if stored and stored.keys() <= found.keys():
        raise CannotRun(next(iter(found.values())))
    for key, node in graph.nodes.items():
        if node["resource_type"] in TESTS:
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


def _own_sql(
    project: Project, graph: Graph, node: Table, schema: str, views: Collection[str], writers: frozenset[str]
) -> str | None:
    """Each statement in a node's hooks, code and macros must be seen to stay in scratch."""
    if project.trusts_sql or node["resource_type"] == "analysis":
        return None
    macros = graph.in_hooks([node]) | graph.called_by([node["unique_id"]])
    code = [*hooks(node), node.get("raw_code", ""), *graph.code_of(macros)]
    this = (node.get("schema") or schema, node.get("alias") or "")
    for write in _writes(graph, node, code, writers):
        if write.kind == "file":
            stays = project.to.target.is_local and _is_in_the_copy(write.target, project.job.site.is_scratch)
        elif project.to.target.is_local:
            stays = True
        else:
            *outer, name = statements.place(write.target, this, code)
            holder = name if write.kind == "schema" else "".join(outer[-1:])
            stays = write.kind != "routine" and holder.startswith(schema.lower())
            # A write to a view reaches the table behind it.
            stays &= write.kind != "rows" or not (name in views or UNKNOWN in name)
            stays |= not outer and name in _TEMPORARY.findall(" ".join(code).lower())
        if not stays:
            return f"would run `{write.text}`, which may write outside scratch; {_TRUST}"
    return None


def _writes(graph: Graph, node: Table, code: list[str], writers: frozenset[str]) -> Iterator[Write]:
    for text in code:
        yield from statements.find(text)
    materialization = graph.code_of(graph.materializing(node))
    settings = [*code, *materialization, node["config"], node.get("test_metadata")]
    for name in sorted(writers and writers & statements.calls_in_settings(settings)):
        yield Write("routine", "", f"{name}(…)")
    for hook in hooks(node):
        yield from (Write("routine", "", call[:120]) for call in _FOR_ITS_EFFECT.findall(hook))
    if node.get("language") == "python":
        yield from statements.in_plain(node["raw_code"])
        yield from (Write("routine", "", f"{call}…)") for call in _SAVES_A_FRAME.findall(node["raw_code"]))
    # A materialization has many ways to work out its own table, so only the names in it are judged.
    for text in materialization:
        yield from (w for w in statements.find(text) if not re.match(r"\{\{(?!.*(ref|source)\()", w.target))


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
    path = str(config.get("location") or "")
    is_outside = config.get("plugin") or (path and not _is_in_the_copy(path, is_a_copy))
    if materialized(node) == "external" and is_outside:
        return "would write outside the scratch copy; use `external_root`, and no `location`"
    return None


def _is_in_the_copy(path: str, is_a_copy: bool) -> bool:
    return path == "':memory:'" or (is_a_copy and not _ELSEWHERE.search(path.strip("'")))
