"""Where dbt builds. An attempt gets a profile of its own, which leads to none of the user's data."""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from cascade_lsp.gate.checks.dbt import documents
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


@dataclass(frozen=True)
class Destination:
    profiles: Table | None = None
    """None: the user's own profiles.yml, as it is."""
    target: str | None = None
    schema: str | None = None
    """What the schema of all that is built must start with, where nothing else keeps it apart."""
    is_local: bool = False
    copies: dict[Path, Path] = field(default_factory=dict)
    """Database files: the attempt's own, and the user's that it starts as."""

    def prepare(self, folder: Path) -> None:
        for own, users in self.copies.items():
            own.parent.mkdir(exist_ok=True)
            for suffix in ("", ".wal", "-wal"):
                try:
                    if os.path.isfile(f"{users}{suffix}"):
                        shutil.copyfile(f"{users}{suffix}", f"{own}{suffix}")
                except OSError as error:
                    raise CannotRun(f"{users} cannot be copied for the attempt: {error.strerror}") from None
        (folder / "external").mkdir()
        if self.profiles:
            (folder / "profiles.yml").write_bytes(yaml.safe_dump(self.profiles, encoding="utf-8"))


def choose(job: Job, command: Command, project: Table, folder: Path) -> Destination:
    try:
        return _choose(job, command, project, folder)
    except CannotRun:
        if job.site.is_scratch or job.check.options.keys() & {"target", "schema"}:
            raise
        return Destination()  # in the user's own tree, dbt may well make sense of what we could not


def _choose(job: Job, command: Command, project: Table, folder: Path) -> Destination:
    options, profiles = job.check.options, _profiles(job, command)
    name = command.setting("--profile") or _rendered(project.get("profile", ""), command)
    profile = table(profiles.get(name))
    target = options.get("target") or command.setting("--target")
    target = target or _rendered(profile.get("target", "default"), command)
    output = dict(table(table(profile.get("outputs")).get(target)))
    if not output:
        raise CannotRun(f"profiles.yml has no profile `{name}` with a target `{target}`")
    is_duckdb = _rendered(output.get("type", ""), command) == "duckdb"
    path = _rendered(output.get("path", ":memory:"), command) if is_duckdb else ""
    is_local = is_duckdb and not _REMOTE.match(path) and not output.get("remote")
    if not job.site.is_scratch and "schema" not in options and path != ":memory:":
        return Destination(target=target, is_local=is_local)
    if not is_local and not options.keys() & {"target", "schema"}:
        raise CannotRun(_NEEDS_SCRATCH.format(target))

    key, schema = "dataset" if "dataset" in output else "schema", None
    if "schema" in options:  # one for each copy, as two runs may overlap
        schema = f"{options['schema']}_{hashlib.sha256(os.fsencode(job.site.files)).hexdigest()[:6]}"
        output[key] = schema
    elif not is_local:
        schema = _rendered(output.get(key, "main"), command)

    copies: dict[Path, Path] = {}

    def own(printed: str) -> str:
        # The name stays, as DuckDB calls a database after its file.
        users = Path(os.path.normpath(job.site.workspace / job.check.cwd / os.path.expanduser(printed)))
        copy = folder / f"database-{len(copies)}" / users.name
        copies[copy] = users
        return str(copy)

    if path == ":memory:":  # a file, so that a second call can look at what the first has built
        output["path"] = str(folder / "memory.duckdb")
    elif is_local and job.site.is_scratch:
        output["path"] = own(path)
    if is_duckdb and job.site.is_scratch:
        output["external_root"] = str(folder / "external")
        output["attach"] = [dict(entry) for entry in documents.entries(output, "attach")]
        for attached in output["attach"]:
            place, more = _rendered(attached.get("path", ""), command), table(attached.get("options"))
            is_file = str(attached.get("type") or more.get("type") or "duckdb").lower() in (
                "duckdb",
                "sqlite",
            )
            if is_file and place != ":memory:" and not _REMOTE.match(place):
                attached["path"] = own(place)
            elif place != ":memory:":
                attached.update(read_only=True, options={k: v for k, v in more.items() if k != "read_only"})
    own_profiles = {name: {"target": target, "outputs": {target: output}}}
    return Destination(own_profiles, target, schema, is_local, copies)


def _profiles(job: Job, command: Command) -> Table:
    given = command.setting("--profiles-dir")
    places = [given] if given else [".", command.setting("--project-dir") or ".", "~/.dbt"]
    # The file is often ignored by git, and so not in the copy.
    for place in map(os.path.expanduser, places):
        for top in (job.site.files, job.site.workspace):
            if (file := top / job.check.cwd / place / "profiles.yml").is_file():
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
