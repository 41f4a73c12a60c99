"""A test moves with its column: when that is renamed, the test under its new name stands for the old."""

import json
import re
from collections.abc import Collection, Iterable

from cascade_lsp.gate.checks.dbt.documents import Table, table
from cascade_lsp.gate.checks.dbt.manifest import Graph, name_of
from cascade_lsp.gate.data_diff import ModelDiff


def find(old: Graph, new: Graph, diffs: Iterable[ModelDiff]) -> dict[str, str]:
    """The new key of each test that has moved, by its old key. The tables must show the renaming."""
    gone = {diff.model: {c.name.lower() for c in diff.columns if c.after is None} for diff in diffs}
    came = {diff.model: {c.name.lower() for c in diff.columns if c.before is None} for diff in diffs}
    arrivals = {key: _essence(new, key, came) for key in sorted(new.nodes.keys() - old.nodes.keys())}
    moved = {}
    for key in sorted(old.nodes.keys() - new.nodes.keys()):
        essence = _essence(old, key, gone)
        if twin := next((other for other, its in arrivals.items() if essence and its == essence), None):
            moved[key] = twin
            del arrivals[twin]
    return moved


def _essence(graph: Graph, key: str, renamed: dict[str, set[str]]) -> str | None:
    node = graph.nodes[key]
    if not node.get("test_metadata"):
        return None
    columns = set[str]().union(*(renamed.get(name_of(p["unique_id"]), ()) for p in graph.parents(node)))
    config: Table = {k: v for k, v in table(node["config"]).items() if k not in ("alias", "schema")}
    return blanked(
        json.dumps([node.get("attached_node"), node["test_metadata"], config], sort_keys=True), columns
    )


def blanked(text: str, columns: Collection[str]) -> str:
    """A name inside `ref()` is a model's."""
    return re.sub(r"ref\(.*?\)|\w+", lambda word: "?" if word[0].lower() in columns else word[0], text)
