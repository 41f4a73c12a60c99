"""The build of the untouched project. It outlasts a run: attempts read its tables and are compared with it.

It is brought up to date by building only what follows a changed file or a changed source.
"""

import hashlib
import json
import os
import shutil
import time
from dataclasses import dataclass, field
from functools import cache

from pydantic import TypeAdapter

from cascade_lsp.config.storage import write_atomically
from cascade_lsp.gate.checks.dbt import functions, strays, touched, warehouse
from cascade_lsp.gate.checks.dbt.build import Builder, Results, failed, grows, made, outlasts_a_refresh
from cascade_lsp.gate.checks.dbt.documents import Table
from cascade_lsp.gate.checks.dbt.files import Stamp
from cascade_lsp.gate.checks.dbt.manifest import RELATIONS, TESTS, Graph
from cascade_lsp.gate.checks.dbt.profiles import Side
from cascade_lsp.gate.checks.dbt.project import Project
from cascade_lsp.gate.checks.dbt.warehouse import relation
from cascade_lsp.workspace import disk
from cascade_lsp.workspace.threads import off_loop

MAX_AGE_SECONDS = 12 * 3600
"""Then all is built again, for the sake of changes to the data that no stamp shows."""


@dataclass
class State:
    setup: str
    """A digest of the profile, the variables and the user's database files."""
    at: float
    snapshot: str = ""
    files: dict[str, Stamp] = field(default_factory=dict)
    results: Results = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """With the reason."""
    columns: dict[str, Table] = field(default_factory=dict)
    """Of models and sources, as `warehouse.columns` answers."""
    sources: dict[str, Table] = field(default_factory=dict)
    unsteady: dict[str, list[str]] = field(default_factory=dict)
    """For each model that has been built twice: the columns that then differed."""
    doubted: list[str] = field(default_factory=list)
    """The data tests that the latest attempt failed. The cause may be a change that no stamp shows."""
    has_values: bool = False
    """Some of the results come from a check with `show_rows`."""
    writers: frozenset[str] = frozenset()
    """The stored functions that could write."""


@dataclass(frozen=True)
class Base:
    project: Project
    graph: Graph
    state: State
    ran: frozenset[str] = frozenset()
    """What was built just now."""

    def save(self) -> None:
        write_atomically(self.project.cache / "base.json", _format().dump_json(self.state))

    async def describe(self) -> None:
        """Learns the columns that are not known yet. Our database files must be the base's."""
        graph, state = self.graph, self.state
        nodes = {key: graph.nodes[key] for key in made(state.results)} | _sources(graph)
        steps = {
            ("columns", key): warehouse.columns(relation(nodes[key]))
            for key in nodes.keys() - state.columns.keys()
        }
        if not self.project.to.target.is_local:
            steps |= {
                ("stamp", key): warehouse.stamp(relation(nodes[key]))
                for key in _sources(graph).keys() - state.sources.keys()
            }
        for (what, key), answer in (await warehouse.ask(self.project, steps)).items():
            (state.columns if what == "columns" else state.sources)[key] = answer
        self.save()


def load(project: Project) -> Base | None:
    try:
        state = _format().validate_json((project.cache / "base.json").read_bytes())
    except (OSError, ValueError):
        return None
    return Base(project, project.graph(project.cache / "base-manifest.json"), state)


async def stamps(project: Project, writers: frozenset[str]) -> dict[str, Stamp]:
    return await off_loop(lambda stop: project.files.stamps({**os.environ, **project.command.env}, writers))


def needs_parsing(changed: set[str], old: dict[str, Stamp], new: dict[str, Stamp]) -> bool:
    return any(path not in old or path not in new or old[path].jinja != new[path].jinja for path in changed)


async def update(project: Project) -> Base:
    writers = await functions.writing(project)
    job, files, old = project.job, await stamps(project, writers), load(project)
    if old and old.state.writers != writers:  # No attempt may go by the old list, even if this build stops.
        (project.cache / "base.json").unlink()
        old = None
    is_second_try = (project.tmp / "tried").exists()
    if old and not is_second_try and not _may_be_kept(project, old.state, files):
        old = None
    before = old.state.files if old else {}
    changed = {path for path in before.keys() | files.keys() if before.get(path) != files.get(path)}
    graph = old.graph if old and not needs_parsing(changed, before, files) else await project.parse(Side.BASE)
    left_out = strays.find(project, graph, Side.BASE, writers)
    roots = None
    if old and not (changed and project.command.selects):
        roots = touched.by(changed, old.graph, graph, project.to.prefix)
    if old and roots is not None:
        await project.start_from_the_base()
        roots |= {
            key
            for key, result in old.state.results.items()
            if result["status"] in ("error", "fail", "skipped")
        }
        roots |= set() if is_second_try else await _outdated(old)
        roots |= old.state.left_out.keys() - left_out.keys()
        state = old.state
        keys = graph.downstream(roots) & graph.nodes.keys()
        keys &= state.results.keys() if project.command.selects else keys
    else:
        await project.start_from_the_users_data()
        state, keys = State(_setup(project), time.time(), writers=writers), None
    state.snapshot, state.files, state.left_out = job.snapshot, files, left_out
    state.doubted = []
    state.has_values |= project.shows_rows
    (project.tmp / "tried").touch()
    results: Results = {}
    if keys is None or keys or changed:
        graph, results = await _build(project, graph, keys, state)
    base = Base(project, graph, state, frozenset(results))
    base.save()
    if job.stage != "workspace" or not project.to.target.is_local:
        await base.describe()
    return base


async def _build(
    project: Project, graph: Graph, keys: set[str] | None, state: State
) -> tuple[Graph, Results]:
    (project.cache / "base.json").unlink(missing_ok=True)  # A build that is cut short leaves no base.
    wanted = (graph.nodes.keys() if keys is None else keys) - state.left_out.keys()
    stale = [graph.nodes[key] for key in sorted(wanted) if outlasts_a_refresh(project, graph.nodes[key])]
    await warehouse.do(project, [warehouse.drop(relation(node)) for node in stale])
    builder = Builder(project, graph, Side.BASE, state.left_out)
    results = await builder.build(keys, goes_past=lambda key: True)
    manifest = project.target(Side.BASE) / "manifest.json"
    if manifest.exists():
        graph = project.graph(shutil.copyfile(manifest, project.cache / "base-manifest.json"))
    results = strays.excused(graph, results, state.left_out)
    growing = {key for key in made(results) if grows(graph.nodes[key])}
    tests = {
        k for k in results if k.startswith("test.") and growing & set(graph.nodes[k]["depends_on"]["nodes"])
    }
    results |= await builder.on_top(growing | tests, results)
    known = graph.nodes.keys() - state.left_out.keys()
    state.results = {key: result for key, result in (state.results | results).items() if key in known}
    for facts in (state.columns, state.unsteady):
        for key in facts.keys() & results.keys():
            del facts[key]
    await project.keep_as_the_base()
    return graph, results


def _may_be_kept(project: Project, state: State, files: dict[str, Stamp]) -> bool:
    job = project.job
    if state.setup != _setup(project) or time.time() - state.at > MAX_AGE_SECONDS:
        return False
    if state.has_values and not project.shows_rows:
        return False
    if job.stage == "workspace":  # A save builds what it touches, and `cascade gate` builds everything.
        return job.changed is not None and all(path in files or path in state.files for path in job.changed)
    # DuckDB can read any file. And a failure can prove or excuse a change, so it must be seen now.
    return not project.to.target.is_local or (state.snapshot == job.snapshot and not failed(state.results))


async def _outdated(base: Base) -> set[str]:
    """The sources that have changed, and the tables of ours that someone has dropped."""
    project, graph, state = base.project, base.graph, base.state
    if project.to.target.is_local:
        return set()
    steps = {key: warehouse.columns(relation(graph.nodes[key])) for key in made(state.results)}
    steps |= {key: warehouse.stamp(relation(source)) for key, source in _sources(graph).items()}
    answers = await warehouse.ask(project, steps)
    outdated = {key for key, answer in answers.items() if answer != (state.columns | state.sources).get(key)}
    for key in outdated & graph.sources.keys():
        state.sources[key] = answers[key]
        state.columns.pop(key, None)
    # What fails must be seen on today's data, and a count alone does not show that a source is the same.
    behind_a_failure = graph.upstream([*failed(state.results), *state.doubted]) & _sources(graph).keys()
    return outdated | {key for key in behind_a_failure if "digest" not in answers[key]}


def _sources(graph: Graph) -> dict[str, Table]:
    """Those that something reads, and that the project does not build itself."""
    readers = (node for node in graph.nodes.values() if node["resource_type"] in (*RELATIONS, *TESTS))
    read = {parent["unique_id"] for node in readers for parent in graph.parents(node)}
    return {
        key: source for key, source in graph.sources.items() if key in read and key not in graph.stand_ins
    }


def _setup(project: Project) -> str:
    variables = {name: value for name, value in os.environ.items() if name.startswith("DBT_")}
    profile = json.dumps(project.to.profiles(Side.BASE), sort_keys=True, default=str)
    variables |= {
        name: value
        for name, value in os.environ.items()
        if f"'{name}'" in profile or f'"{name}\\"' in profile
    }
    data = [
        disk.signature_of(f"{os.path.realpath(file)}{end}")
        for file in project.to.copies.values()
        for end in ("", ".wal")
    ]
    return hashlib.sha256(repr([profile, sorted(variables.items()), data]).encode()).hexdigest()


@cache
def _format() -> TypeAdapter[State]:
    return TypeAdapter(State)
