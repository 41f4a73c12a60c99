"""The models, columns and types that a dbt project declares, beside what it really builds."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from cascade_lsp.gate.cache import DiskCache
from cascade_lsp.gate.checks.dbt import base, documents, locate, mistakes, values, warehouse
from cascade_lsp.gate.checks.dbt.built import Built, already_built
from cascade_lsp.gate.checks.dbt.documents import Table
from cascade_lsp.gate.checks.dbt.kind import Dbt, build, has_new_failure, outcome_of
from cascade_lsp.gate.checks.dbt.manifest import RELATIONS, Graph, is_stored, name_of
from cascade_lsp.gate.checks.dbt.project import Project
from cascade_lsp.gate.checks.job import Broken, counted
from cascade_lsp.gate.results import CheckResult, Finding, Related, TestOutcome

Types = dict[str, str]


class Contract(Dbt):
    options: ClassVar = {**Dbt.options, "exact": bool}
    guards_all_columns = True

    async def examine(self, project: Project) -> CheckResult:
        job, built = project.job, already_built(project) or (await build(project))[0]
        graph, root = built.graph, job.site.files
        findings = list(_without_a_model(project, graph))
        tests: dict[str, TestOutcome] = {finding.id or "": "failed" for finding in findings}
        declared = {
            key: node
            for key, node in graph.nodes.items()
            if is_stored(node) and graph.declaration(node) and key not in built.left_out
        }
        made = [key for key in declared if built.results.get(key, {}).get("status") == "success"]
        types = await _types(project, built, made)
        is_to_blame = has_new_failure(job, built)
        unselected = _renamed(project, built)
        for key, node in declared.items():
            name = name_of(key)
            ids = {column: _id(graph, node, f"{name}.{column}") for column in map(str.lower, node["columns"])}
            ids[""] = _id(graph, node, name)
            if key in made:
                problems = dict(_differences(node, types.get(key)))
                if job.check.options.get("exact") and key in types:
                    shown = values.names(graph, key, project.shows_rows)
                    problems |= _undeclared(node, types[key][0], shown)
                tests |= dict.fromkeys(ids.values(), "passed")
                for column, problem in problems.items():
                    test = ids.get(column, ids[""])
                    tests[test] = "failed"
                    findings.append(_finding(project, graph, node, column, problem, test))
            elif built.is_unselected(key) or is_to_blame:
                unselected += ids.values()
            else:
                tests |= dict.fromkeys(ids.values(), "skipped")
        # What kept a declared model from being built is this check's failure too, until it is fixed.
        unbuilt = {key for key in declared.keys() - made if not built.is_unselected(key)}
        for key, node in graph.nodes.items():
            test, result = graph.test_id(node), built.results.get(key)
            if result and outcome_of(result) == "failed" and _blocked_by(graph, node) & unbuilt:
                findings.append(locate.of_node(root, graph, node, result))
                tests[test] = "failed"
            elif result and job.before and test in job.before.tests:
                tests[test] = outcome_of(result)
            elif built.is_unselected(key):
                unselected.append(test)
        if not made and not findings:
            return job.nothing_checked("no declared model was built", unselected=unselected)
        summary = "" if findings else f"{counted(len(made), 'model')} as declared"
        return job.result(not findings, findings, tests=tests, unselected=unselected, summary=summary)


async def _types(project: Project, built: Built, keys: list[str]) -> dict[str, tuple[Types, Types]]:
    """The types that were built and those that are declared, by lower-case column. Absent: not built."""
    nodes, known = built.graph.nodes, DiskCache(project.cache / "types", 2000)
    declared = {
        key: {
            name: c["data_type"]
            for name, c in nodes[key]["columns"].items()
            if c.get("data_type") and "." not in name
        }
        for key in keys
    }
    steps = {
        ("columns", key): warehouse.columns(warehouse.relation(nodes[key]))
        for key in keys
        if key not in built.columns
    }
    steps |= {
        ("spell", repr(types)): warehouse.spell(types)
        for types in declared.values()
        if types and not known.get(repr(types))
    }
    columns = dict(built.columns)
    for (what, key), answer in (await warehouse.ask(project, steps)).items():
        if "error" in answer:
            raise Broken(answer["error"])
        if what == "columns":
            columns[key] = answer
        else:
            known.put(key, answer["spelled"])
    return {
        key: (columns[key]["spelled"], known.get(repr(declared[key])) or {})
        for key in keys
        if "spelled" in columns[key]
    }


def _renamed(project: Project, built: Built) -> list[str]:
    """The ids of declared columns that the change has renamed, in the YAML and in the table."""
    kept = base.load(project) if project.job.before else None
    ids: list[str] = []
    for key in built.columns.keys() & kept.graph.nodes.keys() & built.graph.nodes.keys() if kept else ():
        assert kept
        old, new = (
            {name.lower() for name in graph.nodes[key]["columns"]} for graph in (kept.graph, built.graph)
        )
        gone = old - new - built.columns[key].get("spelled", {}).keys()
        if len(gone) <= len(new - old):
            ids += [_id(kept.graph, kept.graph.nodes[key], f"{name_of(key)}.{name}") for name in gone]
    return ids


def _blocked_by(graph: Graph, node: Table) -> set[str]:
    subjects = [node] if node["resource_type"] in RELATIONS else graph.parents(node)
    return graph.downstream([subject["unique_id"] for subject in subjects])


def _id(graph: Graph, node: Table, name: str) -> str:
    return f"{graph.declaration(node)}::{name}"


def _differences(node: Table, types: tuple[Types, Types] | None) -> Iterator[tuple[str, str]]:
    if types is None:
        yield "", "is declared, but is not in the database"
        return
    built, typed = types
    declared = {name.lower(): column for name, column in node["columns"].items()}
    for name, column in declared.items():
        is_inside = name.partition(".")[0] in built  # a field of a type that the adapter does not open
        if not _part(built, name) and not is_inside:
            yield name, f"lacks its declared column {name}"
        elif _part(typed, name):
            written = str(column["data_type"])
            got, wanted = (_spelling(_part(side, name), "(" in written) for side in (built, typed))
            if got != wanted:
                actual = ", ".join(_part(built, name).values()).lower()
                yield name, f"has {name} as {actual}, but it is declared as {written}"


def _undeclared(node: Table, built: Types, shown: Callable[[str], str]) -> dict[str, str]:
    declared = set(map(str.lower, node["columns"]))
    names = (shown(name) for name in (name.partition(".")[0] for name in built) if name not in declared)
    return {name: f"has the column {name}, which is not declared" for name in names}


def _part(types: Types, column: str) -> Types:
    """A column, or the fields into which the adapter has opened it."""
    return {name: kind for name, kind in types.items() if name == column or name.startswith(f"{column}.")}


def _spelling(types: Types, has_size: bool) -> Types:
    """A bare `decimal` promises no precision."""
    return {name: kind if has_size else kind.partition("(")[0] for name, kind in types.items()}


def _finding(project: Project, graph: Graph, node: Table, column: str, problem: str, test: str) -> Finding:
    root, file, declaration = project.job.site.files, graph.file(node), graph.declaration(node) or ""
    place = Related(declaration, documents.line_of(root / declaration, node["name"], column), "declared here")
    line = locate.line_with(root / file, "" if problem.startswith("lacks") else column) if file else None
    return Finding(f"{node['name']} {problem}", file, line, id=test, related=(place,))


def _without_a_model(project: Project, graph: Graph) -> Iterator[Finding]:
    for path, name in mistakes.declared_without_a_model(project, graph):
        line = documents.line_of(project.job.site.files / path, name)
        yield Finding(f"{name} is declared, but no model builds it", path, line, id=f"{path}::{name}")


KIND = Contract()
