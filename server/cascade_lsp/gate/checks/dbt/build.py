"""Builds some of a project's nodes, in the order and with the care that one `dbt build` lacks."""

import json
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from cascade_lsp.gate.checks.dbt import statements, values
from cascade_lsp.gate.checks.dbt.documents import Table, entries
from cascade_lsp.gate.checks.dbt.manifest import RELATIONS, TESTS, Graph, is_stored, materialized
from cascade_lsp.gate.checks.dbt.profiles import Side
from cascade_lsp.gate.checks.dbt.project import Project
from cascade_lsp.gate.checks.job import CannotRun

Results = dict[str, Table]
_COMMAND_CHARACTERS = 24_000 if os.name == "nt" else 500_000
_MAX_ROUNDS = 3


def failed(results: Results) -> set[str]:
    return {key for key, result in results.items() if result["status"] in ("error", "fail")}


def made(results: Results) -> set[str]:
    return {key for key, r in results.items() if r["status"] == "success" and key.startswith(RELATIONS)}


def grows(node: Table) -> bool:
    """Its second build runs other SQL than its first."""
    return materialized(node) in ("incremental", "snapshot")


def outlasts_a_refresh(project: Project, node: Table) -> bool:
    """Old rows would stay, and would pass their tests whatever the model now says.

    Or a hook would meet what an earlier build left under this name, which may be a view of a source.
    """
    hooks = (str(hook.get("sql")) for hook in entries(node["config"], "pre-hook"))
    is_met = not (project.to.target.is_local or project.trusts_sql) and any(
        "{{" in hook or statements.find(hook) for hook in hooks
    )
    is_usual = materialized(node) in ("view", "table", "seed", "external", "incremental")
    return is_stored(node) and (is_met or not is_usual or node["config"].get("full_refresh") is False)


@dataclass(frozen=True)
class Builder:
    project: Project
    graph: Graph
    side: Side
    left_out: Collection[str]
    deferral: tuple[str, ...] = ()
    """The flags by which a `ref()` to a node that is not built here leads to the base."""

    async def build(self, keys: set[str] | None, *, goes_past: Callable[[str], bool]) -> Results:
        """From nothing. None: all that the check's own command selects.

        dbt skips all that follows a failing test. Where `goes_past` each failure, that is built after all.
        """
        graph, results = self.graph, Results()
        flags = [*self.project.command.flags, "--full-refresh"]
        nodes = graph.nodes if keys is None else {key: graph.nodes[key] for key in keys}
        # dbt does not know that a source waits for its seed, nor that `input: this` needs the model's table.
        if any(key in nodes and key.startswith("seed.") for key in graph.stand_ins.values()):
            results = await self._start("build", keys, [*flags, "--resource-type", "seed"], ())
            flags += ["--exclude-resource-type", "seed"]
        late = {key for key, node in nodes.items() if any(map(_is_this, entries(node, "given")))}
        results |= await self._run(keys, flags, late)
        waiting = {key for key in late if keys or self._model_of(key) in results}
        results |= {key: {"status": "skipped", "message": None} for key in waiting}
        for _ in range(_MAX_ROUNDS):
            broken = graph.downstream(key for key in failed(results) if not key.startswith(TESTS))
            skipped = {key for key, result in results.items() if result["status"] == "skipped"} - broken
            if not skipped & graph.nodes.keys() or not all(map(goes_past, failed(results))):
                break
            results |= await self._run(skipped & graph.nodes.keys(), ["--full-refresh"])
        return results

    async def on_top(self, keys: Iterable[str], results: Results) -> Results:
        """Builds these once more, as the user's next build would. Returns what fails only then."""
        sound = {
            key for key in keys if key in results and results[key]["status"] in ("success", "pass", "warn")
        }
        again = await self._run(sound, [])
        return {key: again[key] for key in failed(again)}

    async def _run(self, keys: set[str] | None, flags: list[str], late: Collection[str] = ()) -> Results:
        # `dbt build` passes over a unit test unless it also builds the test's model.
        alone = {
            key
            for key in keys or ()
            if key.startswith("unit_test.") and self._model_of(key) not in (keys or ())
        }
        results = await self._start("build", keys and keys - alone, flags, late)
        return results | await self._start("test", alone, [], late)

    def _model_of(self, unit_test: str) -> str:
        return str(self.graph.nodes[unit_test]["depends_on"]["nodes"][0])

    async def _start(
        self, verb: str, keys: set[str] | None, flags: list[str], late: Collection[str]
    ) -> Results:
        project, selector = self.project, self.graph.selector
        if keys is not None and not keys.difference(self.left_out, late):
            return {}
        names = sorted(map(selector, keys or ()))
        if names and sum(map(len, names)) < _COMMAND_CHARACTERS:
            flags = [*flags, "--indirect-selection", "empty", "--select", *names]
        if self.left_out and any(flag.startswith("--selector") for flag in flags):
            raise CannotRun("a --selector cannot leave out what would be built outside scratch; use --select")
        if excluded := sorted(map(selector, {*self.left_out, *late})):
            flags = [*flags, "--exclude", *excluded]
        file = project.target(self.side) / "run_results.json"
        file.unlink(missing_ok=True)
        done = await project.run(verb, [*flags, *self.deferral], self.side)
        if not file.is_file():
            raise project.stopped(done)
        kept = ("status", "message", "failures", "compiled_code")
        listed = json.loads(file.read_bytes())["results"]
        results = {result["unique_id"]: {key: result.get(key) for key in kept} for result in listed}
        if done.status and not failed(results):
            raise project.stopped(done)
        if not project.shows_rows:
            self._hide_values(results)
        return results

    def _hide_values(self, results: Results) -> None:
        ran, from_data = self.project.job.ran, self.graph.from_data
        for key, result in results.items():
            if result["status"] in ("error", "fail"):
                result["message"] = values.hidden(result["message"] or "")
            if key in from_data:
                result["compiled_code"] = None
            if key in from_data and result["status"] == "error":
                result["message"] = values.without_names(result["message"], self.graph, key)
                ran[-1] = replace(ran[-1], output=values.without_names(ran[-1].output, self.graph, key))


def _is_this(given: Table) -> bool:
    return str(given.get("input")).strip() == "this"
