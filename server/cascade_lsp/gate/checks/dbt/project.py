"""Starts dbt, with our profile and our folders. Each start takes seconds, so callers make few."""

import asyncio
import hashlib
import json
import os
import re
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import yaml
from filelock import FileLock, Timeout

from cascade_lsp.gate.checks.dbt import cli, profiles, values
from cascade_lsp.gate.checks.dbt.files import Files
from cascade_lsp.gate.checks.dbt.manifest import Graph
from cascade_lsp.gate.checks.dbt.profiles import Side
from cascade_lsp.gate.checks.job import Broken, CannotRun, Job
from cascade_lsp.workspace import disk
from cascade_lsp.workspace.threads import off_loop

if TYPE_CHECKING:
    from cascade_lsp.workspace.process import Completed

_PARSE = "partial_parse.msgpack"
_QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
_NO_STORED_FAILURES = {"DBT_STORE_FAILURES": "false", "DBT_ENGINE_STORE_FAILURES": "false"}
_NOT_HERE = re.compile(
    r"Could not find adapter type|package\(s\) installed|^\s*Database Error|Failed to connect", re.M
)


class Stopped(Exception):
    """dbt did not get as far as building. The argument is what it said."""


class Project:
    def __init__(self, job: Job) -> None:
        self.job, self.path, self.command = job, cli.project_folder(job.check), cli.read(job.check)
        self.files = Files(job, self.path)
        self.shows_rows = bool(job.check.options.get("show_rows"))
        self.trusts_sql = bool(job.check.options.get("trust_sql"))
        # Checks that build in the same way share their folders, and so one build.
        same = [job.check.cwd, self.command, *map(job.check.options.get, ("target", "schema"))]
        same += ["trust_sql"] * self.trusts_sql
        name = f"dbt-{hashlib.sha256(repr(same).encode()).hexdigest()[:12]}"
        self.tmp, self.cache = job.site.tmp / name, job.site.cache / name
        self._databases = self.cache / "databases"
        if not (job.site.files / self.path / "dbt_project.yml").is_file():
            raise Broken(f"there is no dbt_project.yml in {self.path}; set the check's `cwd`")
        if not self.files.settings:
            raise Broken("dbt_project.yml is not valid YAML")
        self.to = profiles.choose(job, self.command, self.files.settings, self._databases)
        self._copy: Path | None = None

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["Project"]:
        """Unconfined, a save and `cascade gate` share one cache, so they take turns."""
        self.cache.mkdir(exist_ok=True)
        self.tmp.mkdir(mode=0o700, exist_ok=True)  # the profile may hold a password
        lock = FileLock(self.cache / "lock", timeout=0, thread_local=False)
        while not lock.is_locked:
            try:
                lock.acquire()
            except Timeout:
                await asyncio.sleep(0.2)
        try:
            yield self
        finally:
            lock.release()

    async def untouched(self) -> "Project":
        """The project as it was before the change that the copy now holds."""
        other = Project(self.job)
        other.files = Files(self.job, self.path, untouched=True)
        await off_loop(lambda stop: disk.remove(self.tmp / "untouched"))
        other._copy = await off_loop(lambda stop: other.files.copy_to(self.tmp / "untouched"))
        return other

    async def install(self) -> None:
        if self.command.installs and not self.files.installed.exists():
            done = await self._dbt("deps", [], Side.BASE, self.command.settings)
            if done.status:
                raise self.stopped(done)

    async def parse(self, side: Side) -> Graph:
        done = await self.run("parse", [], side)
        if done.status:
            raise self.stopped(done)
        return self.graph(self.target(side) / "manifest.json")

    async def run(self, verb: str, flags: list[str], side: Side) -> "Completed":
        # dbt parses everything again when the schema differs, so each has its own saved parse.
        saved, target = self.cache / f"{self.to.schema(side)}-{_PARSE}", self.target(side)
        if not target.exists():
            target.mkdir()
            with suppress(FileNotFoundError):
                shutil.copyfile(saved, target / _PARSE)
        settings = {**self.command.settings, "--target-path": str(target)}
        settings |= {"--project-dir": str(self._copy)} if self._copy else {}
        done = await self._dbt(verb, [*flags, "--write-json"], side, settings)
        # Attempts all start from one parse, so that none inherits the settings of another.
        if side != Side.CHANGE or not saved.exists():
            with suppress(FileNotFoundError):
                os.replace(shutil.copyfile(target / _PARSE, saved.with_suffix(".new")), saved)
        return done

    async def evaluate(self, template: str, env: Mapping[str, str]) -> "Completed":
        """Renders Jinja with a connection. The project is an empty one: quick to parse, and all ours."""
        folder = self.cache / "empty"
        folder.mkdir(exist_ok=True)
        project = {"name": "cascade", "profile": self.to.target.profile}
        project |= {key: value for key, value in self.files.settings.items() if key == "quoting"}
        (folder / "dbt_project.yml").write_text(json.dumps(project))
        settings = {**self.command.settings, "--project-dir": str(folder), "--target-path": "target"}
        flags = ["--quiet", "--print", "--no-write-json", "--no-populate-cache", "--inline", template]
        done = await self._dbt("compile", flags, Side.BASE, settings, env)
        if not done.blocked:
            self.job.ran.pop()  # What it prints is for us, and is no part of the check's output.
        return done

    def target(self, side: Side) -> Path:
        return self.tmp / side.name.lower()

    def graph(self, manifest: Path) -> Graph:
        try:
            return Graph(json.loads(manifest.read_bytes()), self.files.packages, self.files.settings)
        except (OSError, ValueError, LookupError):
            raise Broken("dbt wrote no manifest that can be read") from None

    def stopped(self, done: "Completed") -> Exception:
        said = re.split(r"Encountered an error[^\n]*", done.output)[-1]
        said = re.sub(r"^\d\d:\d\d:\d\d +", "", said.partition("Traceback (most")[0] or said, flags=re.M)
        if _NOT_HERE.search(said):
            hint = "; the target must be allowed to create schemas" if "permission denied" in said else ""
            return CannotRun(" ".join(said.split())[:300] + hint)
        return Stopped(said.strip()[-2000:] or f"exit status {done.status}, and no results")

    async def start_from_the_users_data(self) -> None:
        def copy() -> None:
            disk.remove(self._databases)
            (self._databases / "external").mkdir(parents=True)
            for own, users in self.to.copies.items():
                own.parent.mkdir()
                for suffix in (s for s in ("", ".wal", "-wal") if os.path.isfile(f"{users}{s}")):
                    try:
                        shutil.copyfile(f"{users}{suffix}", f"{own}{suffix}")
                    except OSError as error:
                        raise CannotRun(f"{users} cannot be copied: {error.strerror}") from None

        await off_loop(lambda stop: copy())

    async def start_from_the_base(self) -> None:
        await off_loop(lambda stop: _replace(self._databases, self.cache / "base"))

    async def keep_as_the_base(self) -> None:
        await off_loop(lambda stop: _replace(self.cache / "base", self._databases))

    async def _dbt(
        self,
        verb: str,
        flags: list[str],
        side: Side,
        settings: Mapping[str, str],
        env: Mapping[str, str] = {},
    ) -> "Completed":
        (self.tmp / "profiles.yml").write_bytes(yaml.safe_dump(self.to.profiles(side), encoding="utf-8"))
        ours = {"--log-path": str(self.tmp), "--log-level-file": "none", "--log-format": "text"}
        ours |= {"--target": self.to.target.name, "--profiles-dir": str(self.tmp)}
        words = [*flags, "--no-use-colors", *(word for pair in {**settings, **ours}.items() for word in pair)]
        variables = {**self.command.env, **_QUIET, **_NO_STORED_FAILURES, **env}
        try:
            await self.job.run(verb, *words, command=self.command.dbt, env=variables)
        finally:
            if self.job.ran and not self.shows_rows:
                self.job.ran[-1] = replace(self.job.ran[-1], output=values.hidden(self.job.ran[-1].output))
        return self.job.ran[-1]


def _replace(folder: Path, source: Path) -> None:
    disk.remove(folder)
    shutil.copytree(source, folder)
