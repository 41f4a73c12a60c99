"""Builds what a change touches. Starting dbt takes seconds, so it is started as seldom as can be."""

import hashlib
import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from uuid import uuid4

from cascade_lsp.gate.checks.dbt import cli, documents, profiles
from cascade_lsp.gate.checks.dbt.documents import Table
from cascade_lsp.gate.checks.dbt.manifest import RELATIONS, Graph
from cascade_lsp.gate.checks.job import Broken, CannotRun, Job
from cascade_lsp.workspace.threads import off_loop

if TYPE_CHECKING:
    from cascade_lsp.workspace.process import Completed

_KEPT = ("partial_parse.msgpack", "manifest.json")
_QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
_LOCKED = re.compile(r"Could not set lock on file|File is already open in|being used by another process")
_NOT_HERE = re.compile(
    r"Could not find adapter type|package\(s\) installed|^\s*Database Error|Failed to connect", re.M
)
_LOCATION = re.compile(rb"""\b(location|plugin)['"]?\s*[=:]""")


class Stopped(Exception):
    """dbt did not get as far as building. The argument is what it said."""


@dataclass(frozen=True)
class Built:
    graph: Graph
    results: dict[str, Table]
    affected: set[str] | None
    """What the change touches, and all downstream of that. None: everything."""
    succeeded: bool

    def is_left_out(self, key: str) -> bool:
        return key not in self.results and self.affected is not None and key not in self.affected


class Project:
    def __init__(self, job: Job) -> None:
        self.job, self.path = job, cli.project_folder(job.check)
        self.settings = documents.read(job.site.files / self.path / "dbt_project.yml")
        self._command = command = cli.read(job.check)
        # Checks that build in the same way share a folder, and so one build.
        same = [job.check.cwd, command, *map(job.check.options.get, ("target", "schema"))]
        name = f"dbt-{hashlib.sha256(repr(same).encode()).hexdigest()[:12]}"
        self._folder, self._cache = job.site.tmp / name, job.site.cache / name
        self._target = self._folder / "target"
        if not (job.site.files / self.path / "dbt_project.yml").is_file():
            raise Broken(f"there is no dbt_project.yml in {self.path}; set the check's `cwd`")
        if not self.settings:
            raise Broken("dbt_project.yml is not valid YAML")
        self._to = profiles.choose(job, command, self.settings, self._folder)

    def already_built(self) -> Built | None:
        """By an earlier check, on these very files: the site's `tmp` is emptied when they change."""
        if not (saved := self.job.read(self._folder / "built.json")):
            return None
        return self._built(*json.loads(saved))

    async def build(self) -> Built:
        await off_loop(lambda stop: self._prepare())
        packages = (
            self.job.site.files / self.path / self.settings.get("packages-install-path", "dbt_packages")
        )
        if self._command.installs and not packages.exists():
            await self._insist("deps")
        changed = None if self._command.selects else self.job.changed
        # The last run's manifest saves a parse. It may be of other files, so what it says is checked after.
        graph = self._graph() if changed else None
        must_look = self.job.site.is_scratch and (self._to.schema or self._may_write_files())
        if must_look or (changed and not (graph and graph.touched(changed))):
            await self._insist("parse", "--write-json")
            graph = self._fresh_graph()
            self._refuse_strays(graph)
        guess = graph.touched(changed) if graph else None
        results, succeeded = await self._build(graph, guess)
        graph = self._fresh_graph()
        needed = graph.touched(changed)
        if guess is not None and (needed is None or not needed <= guess):
            results, succeeded = await self._build(graph, needed)
        if self.job.site.is_scratch:
            succeeded &= await self._build_increments(graph, results)
        await off_loop(lambda stop: self._keep())
        (self._folder / "built.json").write_text(json.dumps([results, succeeded]))
        return self._built(results, succeeded, graph)

    async def evaluate(self, template: str) -> str:
        """Renders Jinja with a connection to what was built."""
        done = await self._insist("compile", "--quiet", "--no-write-json", "--inline", template)
        return done.stdout

    def _built(self, results: dict[str, Table], succeeded: bool, graph: Graph | None = None) -> Built:
        graph = graph or self._fresh_graph()
        touched = None if self._command.selects else graph.touched(self.job.changed)
        return Built(graph, results, None if touched is None else graph.downstream(touched), succeeded)

    async def _build(self, graph: Graph | None, nodes: set[str] | None) -> tuple[dict[str, Table], bool]:
        flags = list(self._command.flags)
        if graph and nodes and (names := graph.selectors(nodes)):
            if self._to.is_local or self._to.profiles:  # `@` adds the upstream that a new database lacks
                flags += ["--indirect-selection", "cautious", "--select", *(f"@{name}" for name in names)]
            else:
                flags += ["--select", *(f"{name}+" for name in names)]
        # An old incremental table would pass its tests whatever the model now says.
        return await self._results(*flags, *(["--full-refresh"] if self.job.site.is_scratch else []))

    async def _build_increments(self, graph: Graph, results: dict[str, Table]) -> bool:
        """A full refresh never runs the SQL under `is_incremental()`."""
        incremental = [
            key
            for key, result in results.items()
            if result["status"] == "success"
            and graph.nodes.get(key, {}).get("config", {}).get("materialized") == "incremental"
        ]
        if not incremental:
            return True
        names = graph.selectors(incremental) or ["config.materialized:incremental"]
        again, succeeded = await self._results("--indirect-selection", "buildable", "--select", *names)
        again = {key: result for key, result in again.items() if key in results}
        broken = {key: result for key, result in again.items() if result["status"] in ("error", "fail")}
        results.update(broken)
        return succeeded or bool(again and not broken)

    async def _results(self, *flags: str) -> tuple[dict[str, Table], bool]:
        file = self._target / "run_results.json"
        file.unlink(missing_ok=True)
        done = await self._dbt("build", *flags, "--write-json")
        if not file.is_file():
            raise self._stopped(done)
        keys = ("status", "message", "failures", "compiled_code")
        listed = json.loads(file.read_bytes())["results"]
        results = {result["unique_id"]: {key: result.get(key) for key in keys} for result in listed}
        if done.status and not any(result["status"] in ("error", "fail") for result in results.values()):
            raise self._stopped(done)
        return results, done.status == 0

    async def _insist(self, verb: str, *flags: str) -> "Completed":
        done = await self._dbt(verb, *flags)
        if done.status:
            raise self._stopped(done)
        return done

    async def _dbt(self, verb: str, *flags: str) -> "Completed":
        settings = {**self._command.settings, "--target-path": str(self._target)}
        settings |= {"--log-path": str(self._folder), "--log-level-file": "none", "--log-format": "text"}
        settings |= {"--target": self._to.target} if self._to.target else {}
        settings |= {"--profiles-dir": str(self._folder)} if self._to.profiles else {}
        if verb == "deps":
            del settings["--target-path"]
        words = [*flags, "--no-use-colors", *(word for pair in settings.items() for word in pair)]
        done = await self.job.run(
            verb, *words, command=self._command.dbt, env={**self._command.env, **_QUIET}
        )
        if done.status and _LOCKED.search(done.output):
            raise CannotRun("the DuckDB file is locked by another process")
        return done

    def _stopped(self, done: "Completed") -> Exception:
        said = re.split(r"Encountered an error[^\n]*", done.output)[-1]
        said = re.sub(r"^\d\d:\d\d:\d\d +", "", said.partition("Traceback (most")[0] or said, flags=re.M)
        if _NOT_HERE.search(said):
            return CannotRun(" ".join(said.split())[:300])
        return Stopped(said.strip()[-2000:] or f"exit status {done.status}, and no results")

    def _may_write_files(self) -> bool:
        top = self.job.site.files / self.path
        folders = documents.folders(self.settings, "model-paths", "models")
        folders += documents.folders(self.settings, "macro-paths", "macros")
        files = [top / "dbt_project.yml", *(file for name in folders for file in (top / name).rglob("*.*"))]
        return any(file.is_file() and _LOCATION.search(file.read_bytes()) for file in files)

    def _refuse_strays(self, graph: Graph) -> None:
        """A model's own settings can send it past the profile, into the user's schemas or files."""
        for node in graph.nodes.values() if self.job.site.is_scratch else ():
            config, schema = node["config"], self._to.schema
            is_stored = node["resource_type"] in RELATIONS and config.get("materialized") != "ephemeral"
            is_stored |= bool(config.get("store_failures"))
            if is_stored and schema and not node["schema"].lower().startswith(schema.lower()):
                raise CannotRun(
                    f"{node['name']} would be built in the schema {node['schema']}, outside the scratch "
                    f"schema {schema}; make its schema start with the target's"
                )
            place = str(config.get("location") or "")
            is_outside = re.search(r"^[/\\~]|:|\.\.|\{[{%]", place) or config.get("plugin")
            if config.get("materialized") == "external" and is_outside:
                raise CannotRun(
                    f"{node['name']} would write outside the attempt's copy; give it a relative "
                    "`location`, or none and the profile's `external_root`"
                )

    def _graph(self) -> Graph | None:
        with suppress(OSError, ValueError, LookupError):
            return Graph(json.loads((self._target / "manifest.json").read_bytes()), self.path, self.settings)
        return None

    def _fresh_graph(self) -> Graph:
        if not (graph := self._graph()):
            raise Broken("dbt wrote no manifest that can be read")
        return graph

    def _prepare(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(mode=0o700)  # the profile may hold a password
        self._target.mkdir()
        self._to.prepare(self._folder)
        for name in _KEPT:
            with suppress(FileNotFoundError):
                shutil.copyfile(self._cache / name, self._target / name)

    def _keep(self) -> None:
        """Attempts all start from the baseline's parse, so that none inherits anything from another."""
        if self.job.site.is_scratch and self.job.changed and (self._cache / _KEPT[0]).exists():
            return
        self._cache.mkdir(exist_ok=True)
        for name in _KEPT:
            with suppress(OSError):
                os.replace(
                    shutil.copyfile(self._target / name, self._folder / uuid4().hex), self._cache / name
                )
