"""What a model may ask about a dbt project. The answers come from the build of the untouched project."""

import re
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from cascade_lsp.config.settings import Check
from cascade_lsp.errors import Refused
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.checks.dbt import base, cli, documents, profiles, sql, values, warehouse, writes
from cascade_lsp.gate.checks.dbt.base import Base
from cascade_lsp.gate.checks.dbt.documents import Table
from cascade_lsp.gate.checks.dbt.manifest import RELATIONS, Graph, materialized
from cascade_lsp.gate.checks.dbt.project import Project
from cascade_lsp.gate.checks.job import CannotRun
from cascade_lsp.workspace.lookup import Lookup

DESCRIBE, QUERY = "dbt_describe", "dbt_query"
MAX_ROWS = 50
_MAX_LISTED = 150
_REFERENCE = re.compile(r"\{\{\s*(ref|source)\(([^()]*)\)\s*\}\}")
_REACHES_OUT = re.compile(
    r"""\b(?:read_\w+|\w+_scan|glob|sniff_csv|query|query_table|query_to_\w+|getenv|set_config|pg_(?!typeof)\w+"""
    r"""|\w+_(?:execute|query|secrets))"?\s*\(|\b(?:from|join)\s*(?:''|"[^"]*[./])|\binto\b|\bsystem\$""",
    re.I,
)
_READ_ONLY = {
    "postgres": ("set transaction read only", "set statement_timeout = 30000"),
    "duckdb": ("set enable_external_access = false",),
}


def lookups(check: Check, workspace: Path) -> tuple[Lookup, ...]:
    adapter = ""
    with suppress(CannotRun, OSError):
        settings = documents.read(workspace / cli.project_folder(check) / "dbt_project.yml")
        adapter = f" The SQL is {profiles.target_of(check, cli.read(check), settings, workspace).adapter}'s."
    describe = (
        "Describe a dbt model, seed or source as it was before your edits: parents, children, column types "
        f"and compiled SQL. For a macro, its code; for a package, its macros; for ``, the project.{adapter}"
    )
    query = (
        f"Run one read-only select on the data as it was before your edits, and see up to {MAX_ROWS} rows. "
        "Name tables with {{ ref('x') }} or {{ source('a', 'b') }}."
    )
    found = (Lookup(DESCRIBE, describe, "name", takes_files=True), Lookup(QUERY, query, "sql"))
    return found if check.options.get("show_rows") else found[:1]


async def answer(project: Project, name: str, argument: str) -> str:
    if not (kept := base.load(project)):
        raise Refused("the untouched project does not build, so there is nothing to look at")
    return await _query(kept, argument) if name == QUERY else _describe(kept, argument.strip("` "))


def _describe(kept: Base, name: str) -> str:
    graph, head = kept.graph, f"dbt on {kept.project.to.target.adapter}."
    tables = _tables(graph)
    packages = sorted({macro["package_name"] for macro in graph.macros.values()})
    if not name:
        names = sorted(map(_name, tables.values()))
        return f"{head}\nTables: {listed(names, _MAX_LISTED)}\nPackages with macros: {', '.join(packages)}"
    if in_file := [node for node in tables.values() if graph.file(node) == name and not name.endswith("ml")]:
        return "\n".join([head, *(line for node in in_file for line in _surroundings(kept, node))])
    if named := [node for node in tables.values() if name in (node["name"], _name(node))]:
        lines = [line for node in named for line in _surroundings(kept, node)]
        code = kept.state.results.get(named[0]["unique_id"], {}).get("compiled_code")
        return "\n".join([head, *lines, *(["Compiled:", re.sub(r"\n\s*\n", "\n", code)] if code else [])])
    if name in packages:
        own = (m for m in graph.macros.values() if m["package_name"] == name and "__" not in m["name"])
        return "\n".join(sorted(map(_signature, own)))
    package, _, bare = name.rpartition(".")
    spellings = (bare, f"test_{bare}", f"default__{bare}", f"{kept.project.to.target.adapter}__{bare}")
    macros = [
        m for m in graph.macros.values() if m["name"] in spellings and package in ("", m["package_name"])
    ]
    if macros:
        return "\n".join(f"{{# in {macro['package_name']} #}}\n{macro['macro_sql']}" for macro in macros)
    near = get_close_matches(bare, {each["name"] for each in (*tables.values(), *graph.macros.values())})
    raise Refused(f"dbt has no `{name[:80]}`" + (f"; did you mean {' or '.join(near)}?" if near else ""))


def _surroundings(kept: Base, node: Table) -> list[str]:
    graph, key = kept.graph, node["unique_id"]
    children = [other for other in graph.nodes.values() if key in other["depends_on"].get("nodes", ())]
    lines = [_with_columns(kept, node), *(f"It reads {_with_columns(kept, p)}" for p in graph.parents(node))]
    for label, kinds in (("It is read by", RELATIONS), ("Its tests are", ("test", "unit_test"))):
        names = sorted(child["name"] for child in children if child["resource_type"] in kinds)
        lines += [f"{label} {listed(names, 20)}"] if names else []
    return lines


def _with_columns(kept: Base, node: Table) -> str:
    types = kept.state.columns.get(node["unique_id"], {}).get("types", [{}])[0]
    shown = values.names(kept.graph, node["unique_id"], kept.project.shows_rows)
    columns = listed([f"{shown(name)} {kind.lower()}" for name, kind in types.items()], _MAX_LISTED)
    what = "source" if node["resource_type"] == "source" else materialized(node)
    return f"{_name(node)} ({what}, {kept.graph.file(node) or node['package_name']}): {columns or 'no table'}"


async def _query(kept: Base, query: str) -> str:
    project, graph = kept.project, kept.graph

    def table(call: re.Match[str]) -> str:
        words = re.findall(r"""['"]([^'"]+)['"]""", call[2])
        name = ".".join(words) if call[1] == "source" else "".join(words[-1:])
        node = next((node for node in _tables(graph).values() if _name(node) == name), None)
        if not node or not node.get("relation_name"):
            raise Refused(f"`{name[:80]}` is no table of this project")
        return str(node["relation_name"])

    query = query.strip().removesuffix(";")
    code = sql.code(query)
    if sql.TAG.search(_REFERENCE.sub("", query)):
        raise Refused("the only Jinja that a query may have is ref() and source()")
    # Databases differ in how they quote, so anything that could hide a second statement is refused.
    is_one_select = re.match(r"[\s(]*(select|with)\b", code, re.I) and not re.search(r";|\\'|\$\w*\$", query)
    if not is_one_select or writes.added("query.sql", None, query.encode()) or _REACHES_OUT.search(code):
        raise Refused("it must be one select that only reads tables, and has no semicolon")
    settings = _READ_ONLY.get(project.to.target.adapter, ())
    compiled = " ".join(result.get("compiled_code") or "" for result in kept.state.results.values())
    if project.to.target.adapter == "duckdb" and (
        project.to.target.output.get("attach") or _reads_files(graph, compiled)
    ):
        settings = ()
    await project.start_from_the_base()
    (found,) = await warehouse.do(project, [warehouse.rows(_REFERENCE.sub(table, query), MAX_ROWS, settings)])
    cut = f"\n(The first {MAX_ROWS} rows.)" if len(found["rows"]) > MAX_ROWS else ""
    return warehouse.as_text(found) + cut


def _reads_files(graph: Graph, compiled: str) -> bool:
    """Then its views need DuckDB's access to files."""
    external = any(materialized(node) == "external" for node in graph.nodes.values())
    return external or _REACHES_OUT.search(sql.code(compiled)) is not None


def _tables(graph: Graph) -> dict[str, Table]:
    return {key: node for key, node in graph.nodes.items() if key.startswith(RELATIONS)} | graph.sources


def _name(node: Table) -> str:
    return f"{node['source_name']}.{node['name']}" if "source_name" in node else str(node["name"])


def _signature(macro: Table) -> str:
    found = re.search(r"\{%-?\s*(?:macro\s+)?(.*?)\s*-?%\}", macro["macro_sql"], re.S)
    return " ".join((found[1] if found else macro["name"]).split())
