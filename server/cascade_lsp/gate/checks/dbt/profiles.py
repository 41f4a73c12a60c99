"""Where dbt builds. Each call gets a profile of ours, which leads to none of the user's own tables."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.dbt import documents, schemas
from cascade_lsp.gate.checks.dbt.cli import Command
from cascade_lsp.gate.checks.dbt.documents import Table, table
from cascade_lsp.gate.checks.job import CannotRun, Job

_ENV_VAR = re.compile(
    r"""\{\{-?\s*env_var\(\s*['"](\w+)['"]\s*(?:,\s*(?:default\s*=\s*)?(['"])(.*?)\2\s*)?\)"""
    r"""\s*(?:\|\s*as_\w+\s*)?-?\}\}"""
)
_REMOTE = re.compile(r"[A-Za-z][\w+]+:|\w+=")  # md:, ducklake:, s3://, dbname=; never a drive letter
_NEEDS_SCRATCH = (
    "the dbt target `{}` is a warehouse, which no copy of the files isolates; give the check "
    '`options = {{ schema = "cascade" }}`, or `options = {{ target = "..." }}` naming a scratch target'
)


class Side(IntEnum):
    """What a build is of. On a warehouse each has schemas of its own."""

    BASE = 0
    CHANGE = 1
    BASE_AGAIN = 2


@dataclass(frozen=True)
class Target:
    """A target of the user's profile."""

    profile: str
    name: str
    output: Table
    adapter: str
    path: str
    """Of a DuckDB database."""

    @property
    def is_local(self) -> bool:
        return self.adapter == "duckdb" and not _REMOTE.match(self.path) and not self.output.get("remote")

    @property
    def schema_key(self) -> str:
        return "dataset" if "dataset" in self.output else "schema"


@dataclass(frozen=True)
class Destination:
    target: Target
    output: Table
    prefix: str | None
    """Of our schemas. None: the database is a private copy, and every side uses the user's names."""
    copies: dict[Path, Path]
    """Database files: our own, and the user's that it starts as."""

    def schema(self, side: Side) -> str | None:
        """What the schema of all that is built must start with."""
        return self.prefix and f"{self.prefix}_{side.value}"

    def profiles(self, side: Side) -> Table:
        target = self.target
        output = self.output | ({target.schema_key: self.schema(side)} if self.prefix else {})
        return {target.profile: {"target": target.name, "outputs": {target.name: output}}}


def target_of(check: Check, command: Command, project: Table, *tops: Path) -> Target:
    name = command.setting("--profile") or _rendered(project.get("profile", ""), command)
    profile = table(_profiles(command, [top / check.cwd for top in tops]).get(name))
    target = check.options.get("target") or command.setting("--target")
    target = target or _rendered(profile.get("target", "default"), command)
    output = table(table(profile.get("outputs")).get(target))
    if not output:
        raise CannotRun(f"profiles.yml has no profile `{name}` with a target `{target}`")
    adapter = _rendered(output.get("type", ""), command)
    path = _rendered(output.get("path", ":memory:"), command) if adapter == "duckdb" else ""
    return Target(name, target, output, adapter, path)


def choose(job: Job, command: Command, project: Table, folder: Path) -> Destination:
    """`folder` is where database files of our own go."""
    options, site = job.check.options, job.site
    target = target_of(job.check, command, project, site.files, site.workspace)
    if not target.is_local and not options.keys() & {"target", "schema"}:
        raise CannotRun(_NEEDS_SCRATCH.format(target.name))
    output, stem = dict(target.output), options.get("schema")
    if not stem and not target.is_local:
        stem = _rendered(output.get(target.schema_key, "main"), command)
    copies: dict[Path, Path] = {}

    def own(printed: str) -> str:
        # The name stays, as DuckDB calls a database after its file.
        users = Path(os.path.normpath(site.workspace / job.check.cwd / os.path.expanduser(printed)))
        copy = folder / f"database-{len(copies)}" / users.name
        copies[copy] = users
        return str(copy)

    if target.path == ":memory:":  # a file, so that a second call can look at what the first has built
        output["path"] = str(folder / "memory.duckdb")
    elif target.is_local:
        output["path"] = own(target.path)
    if target.adapter == "duckdb":
        output["external_root"] = str(folder / "external")
        output["attach"] = [dict(entry) for entry in documents.entries(output, "attach")]
        for attached in output["attach"]:
            place, more = _rendered(attached.get("path", ""), command), table(attached.get("options"))
            kind = str(attached.get("type") or more.get("type") or "duckdb").lower()
            if kind in ("duckdb", "sqlite") and place != ":memory:" and not _REMOTE.match(place):
                attached["path"] = own(place)
            elif place != ":memory:":
                attached.update(read_only=True, options={k: v for k, v in more.items() if k != "read_only"})
    return Destination(target, output, stem and schemas.prefix(stem, site.workspace, folder), copies)


def _profiles(command: Command, folders: Sequence[Path]) -> Table:
    given = command.setting("--profiles-dir")
    places = [given] if given else [".", command.setting("--project-dir") or ".", "~/.dbt"]
    # The file is often ignored by git, and so not in the copy.
    for place in map(os.path.expanduser, places):
        for folder in folders:
            if (file := folder / place / "profiles.yml").is_file():
                return documents.read(file)
    raise CannotRun(f"there is no profiles.yml in {' or '.join(dict.fromkeys(places))}")


def _rendered(value: Any, command: Command) -> str:
    def variable(call: re.Match[str]) -> str:
        found = command.variable(call[1])
        if found is None and call[3] is None:
            raise CannotRun(f"dbt's profile needs the variable {call[1]}; set it, or give it in `env`")
        return call[3] if found is None else found

    if re.search(r"\{[{%]", _ENV_VAR.sub("", str(value))):
        raise CannotRun(
            "dbt's profile uses more Jinja than env_var() to say where it builds; "
            'add a plain scratch target, and name it in `options = { target = "..." }`'
        )
    return _ENV_VAR.sub(variable, str(value))
