"""Builds a change on top of the base, and reads what came of it."""

from functools import partial

from cascade_lsp.gate.checks.dbt import base as bases
from cascade_lsp.gate.checks.dbt import mistakes, next_build, strays, warehouse
from cascade_lsp.gate.checks.dbt import plan as plans
from cascade_lsp.gate.checks.dbt.build import failed, grows, made
from cascade_lsp.gate.checks.dbt.built import Built
from cascade_lsp.gate.checks.dbt.diff import Comparison
from cascade_lsp.gate.checks.dbt.manifest import is_stored
from cascade_lsp.gate.checks.dbt.plan import Plan
from cascade_lsp.gate.checks.dbt.profiles import Side
from cascade_lsp.gate.checks.dbt.project import Project, Stopped
from cascade_lsp.gate.checks.dbt.warehouse import Relation, relation


async def build(project: Project) -> Built:
    stage, selects = project.job.stage, project.command.selects
    if findings := list(mistakes.in_new_tests(project)):
        raise mistakes.Mistaken(findings)
    plan = await plans.make(project, await _base(project))
    compares = stage not in ("probe", "challenge")
    await (project.start_from_the_base() if plan.base else project.start_from_the_users_data())

    # A model that is now ephemeral is not gone: its rows show in its children.
    old = (key for key in plan.old if compares and (key in plan.affected or key not in plan.graph.nodes))
    before = {key: relation(plan.old[key]) for key in old}
    kept = {key: plan.shelf(key, "before") for key in before if plan.shares_names}
    builder = await plan.builder([warehouse.copy(before[key], shelf) for key, shelf in kept.items()])
    everything = selects or plan.wanted >= plan.graph.nodes.keys() - plan.left_out.keys()
    results = await builder.build(None if everything else plan.wanted, goes_past=plan.failed_before)
    graph = project.graph(project.target(Side.CHANGE) / "manifest.json") if results else plan.graph
    wanted = None if selects else plan.wanted | plan.left_out.keys()
    built = Built(graph, strays.excused(graph, results, plan.left_out), plan.left_out, wanted)

    def is_sound() -> bool:
        return all(map(plan.failed_before, failed(built.results)))

    if plan.base and compares:
        plan.base.state.doubted = [key for key, result in results.items() if result["status"] == "fail"]
        plan.base.save()
    if stage == "probe" or (stage == "rerun" and not is_sound()):
        return built
    await _inspect(plan, built, before | kept if compares else None)
    if built.comparison and is_sound():
        await next_build.run(builder, built, built.comparison)
    if built.comparison and is_sound():
        await built.comparison.confirm(partial(_rebuild, plan))
    return built


async def _base(project: Project) -> bases.Base | None:
    """None if the untouched project does not parse."""
    base = bases.load(project)
    if base and base.state.snapshot == project.job.snapshot:
        return base
    try:
        return await bases.update(await project.untouched())
    except Stopped:
        return None


async def _inspect(plan: Plan, built: Built, before: dict[str, Relation] | None) -> None:
    """Reads the tables as they now stand, in one start of dbt. With no `before`, only failing rows."""
    graph, project = built.graph, plan.project
    nodes = {key: graph.nodes[key] for key in sorted(made(built.results))}
    tables = {key: relation(node) for key, node in nodes.items() if is_stored(node)}
    steps = {("rows", key): step for key, step in built.samples(project).items()}
    if before is not None:
        steps |= {("columns", key): warehouse.columns(table) for key, table in tables.items()}
    if before is not None and plan.base:
        after = {key: table for key, table in tables.items() if key in plan.affected}
        if plan.shares_names or any(map(grows, nodes.values())):  # More builds may follow.
            steps |= {("keep", key): warehouse.copy(after[key], plan.shelf(key, "after")) for key in after}
            after = {key: plan.shelf(key, "after") for key in after}
        before = {key: table for key, table in before.items() if key in after or key not in graph.nodes}
        built.comparison = Comparison(plan.base, graph, before, after)
        steps |= {("compare", key): built.comparison.step(key) for key in before | after}
    for (what, key), answer in (await warehouse.ask(project, steps)).items():
        if what == "rows":
            built.add_sample(key, answer)
        elif what == "columns":
            built.columns[key] = answer
        elif what == "compare" and built.comparison:
            built.comparison.answers[key] = answer


async def _rebuild(plan: Plan, keys: set[str], tag: str) -> dict[str, tuple[Relation, Relation]]:
    again = keys & made(await plan.build_untouched(keys))
    return {key: (plan.table(plan.old[key], Side.BASE_AGAIN), plan.shelf(key, tag)) for key in again}
