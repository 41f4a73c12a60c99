"""Which nodes a change to the files touches."""

import json
import re
from collections.abc import Collection

from cascade_lsp.gate.checks.dbt.documents import Table, table
from cascade_lsp.gate.checks.dbt.manifest import Graph

_SETTINGS = ("config", "contract", "constraints", "raw_code", "test_metadata", "given", "expect", "overrides")
_SETTINGS_OF_A_SOURCE = ("relation_name", "external")


def by(changed: Collection[str], old: Graph, new: Graph, prefix: str | None) -> set[str] | None:
    """None: there is no telling, so everything. `prefix` is that of the scratch schemas."""

    def essence(node: Table) -> str:
        columns = [[c.get(key) for key in ("name", "data_type", "constraints")] for c in _columns(node)]
        parts = [
            columns,
            [*map(node.get, (*_SETTINGS, *_SETTINGS_OF_A_SOURCE))],
            node.get("depends_on", {}).get("nodes"),
        ]
        text = json.dumps(parts, sort_keys=True)
        return re.sub(rf"{re.escape(prefix)}_\d", "", text, flags=re.I) if prefix else text

    before, now = old.nodes | old.sources, new.nodes | new.sources
    nodes: set[str] = set()
    for path in (path for path in changed if not path.endswith(".md")):
        # dbt calls some macros with no record of it.
        if any(
            not graph.users(macro) and _is_implicit(graph, macro)
            for graph in (old, new)
            for macro in graph.macros_in(path)
        ):
            return None
        found = old.in_file(path) | new.in_file(path)
        if not found and not (old.macros_in(path) or new.macros_in(path)):
            return None
        if path.endswith((".yml", ".yaml")):  # One file often describes many models.
            altered = {
                k for k in found if k not in before or k not in now or essence(before[k]) != essence(now[k])
            }
            found = altered or found
        nodes |= found
    return nodes & now.keys()


def _columns(node: Table) -> list[Table]:
    return list(table(node.get("columns")).values())


def _is_implicit(graph: Graph, key: str) -> bool:
    """It may be called through an override, a dispatch or a hook. A macro that nothing names cannot be."""
    name = graph.macros[key]["name"]
    others = (macro for other, macro in graph.macros.items() if other != key)
    return (
        "__" in name
        or name.startswith(("materialization_", "generate_"))
        or any(macro["name"] == name or name in macro["macro_sql"] for macro in others)
        or any(name in json.dumps(node["config"]) + node.get("raw_code", "") for node in graph.nodes.values())
        or name in ("ref", "source", "config")
    )
