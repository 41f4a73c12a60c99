"""Tries the user's next build. A first one never runs the SQL under `is_incremental()`, nor meets a table."""

from cascade_lsp.gate.checks.dbt import warehouse
from cascade_lsp.gate.checks.dbt.build import Builder, Results, grows, made
from cascade_lsp.gate.checks.dbt.built import Built
from cascade_lsp.gate.checks.dbt.diff import Comparison
from cascade_lsp.gate.checks.dbt.manifest import materialized, name_of
from cascade_lsp.gate.checks.dbt.warehouse import Relation, relation


async def run(builder: Builder, built: Built, comparison: Comparison) -> None:
    """Adds to `built` what then fails, or a note if it fails only on the table from before the change."""
    graph, was = built.graph, comparison.base.graph
    growing = {key for key in made(built.results) if grows(graph.nodes[key])}
    if not growing:
        return
    both = growing & comparison.before.keys() & comparison.after.keys()
    old = sorted(key for key in both if materialized(was.nodes[key]) == materialized(graph.nodes[key]))

    async def starting_from(tables: dict[str, Relation]) -> Results:
        copies = [warehouse.copy(tables[key], relation(graph.nodes[key])) for key in old]
        await warehouse.do(builder.project, copies)
        return await builder.on_top(graph.downstream(growing), built.results)

    on_old = await starting_from(comparison.before)
    if not on_old:
        await _compare(comparison, old)
    on_new = await starting_from(comparison.after) if on_old and old else on_old
    built.results |= on_new
    for key in () if on_new else old:
        if why := _why_a_refresh(comparison, key, on_old):
            what = "a full refresh" if key.startswith("model.") else "its table migrated"
            built.notes.append(f"{name_of(key)} needs {what}: {why}.")


def _why_a_refresh(comparison: Comparison, key: str, failures: Results) -> str | None:
    graph = comparison.graph
    if broken := sorted(failures.keys() & graph.downstream([key])):
        said = " ".join(str(failures[broken[0]]["message"]).split("\n", 1)[-1].split())[:160]
        return f"on the table as it is now, the next build fails at {graph.nodes[broken[0]]['name']} ({said})"
    columns = (c for diff in comparison.diffs() if diff.model == name_of(key) for c in diff.columns)
    is_ignored = graph.nodes[key]["config"].get("on_schema_change") == "ignore"
    if is_ignored and any(column.before != column.after for column in columns):
        return "the table as it is now keeps its old columns"
    return None


async def _compare(comparison: Comparison, keys: list[str]) -> None:
    """A first build may give as many rows as before, and the next one add them all again.

    The diff is then of that next build. The base has had its second build too.
    """
    project = comparison.base.project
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
