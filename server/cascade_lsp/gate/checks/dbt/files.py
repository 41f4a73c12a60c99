"""The files that dbt reads: as they are, or as they were before a change."""

import hashlib
import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.dbt import documents, sql, statements
from cascade_lsp.gate.checks.dbt.documents import Table
from cascade_lsp.gate.checks.job import Job

_SETTINGS = ("dbt_project.yml", "packages.yml", "dependencies.yml", "package-lock.yml", "selectors.yml")
_TAG = re.compile(rf"{sql.TAG.pattern}|\{{#|#\}}", re.S)
_VARIABLE = re.compile(rb"""env_var\(\s*['"](\w+)""")


@dataclass(frozen=True)
class Stamp:
    content: str
    jinja: str
    """Of all that can alter a node's settings, parents or writes. While it stays, the last parse holds."""


class Files:
    def __init__(self, job: Job, folder: str, *, untouched: bool = False) -> None:
        self._job, self.folder = job, folder
        self._restored = (job.changed or ()) if untouched else ()
        self.settings = self.document(f"{folder}/dbt_project.yml")

    def read(self, path: str) -> bytes | None:
        path = posixpath.normpath(path)
        if path in self._restored:
            return self._job.original(path)
        file = self._job.site.files / path
        return file.read_bytes() if file.is_file() else None

    def document(self, path: str) -> Table:
        return documents.load(self.read(path))

    @cached_property
    def packages(self) -> dict[str, str]:
        """By name, the folder of the project and of each package that lies in the workspace."""
        lists = (self.document(f"{self.folder}/{name}") for name in ("packages.yml", "dependencies.yml"))
        local = (entry.get("local") for each in lists for entry in documents.entries(each, "packages"))
        folders = [posixpath.normpath(posixpath.join(self.folder, str(path))) for path in local if path]
        inside = [folder for folder in folders if not folder.startswith(("..", "/"))]
        return {str(self.document(f"{f}/dbt_project.yml").get("name")): f for f in [*inside, self.folder]}

    @property
    def installed(self) -> Path:
        folder = str(self.settings.get("packages-install-path", "dbt_packages"))
        return self._job.site.files / self.folder / folder

    def stamps(self, variables: dict[str, str], writers: frozenset[str]) -> dict[str, Stamp]:
        """A file's stamp includes the values of the variables that it reads, and the `writers` it calls."""
        stamps = {}
        for path, content in self._contents():
            used = [variables.get(name.decode()) for name in _VARIABLE.findall(content)]
            values = repr(used + sorted(writers and writers & calls_in(path, content))).encode()
            jinja = _for_the_parse(path, content)
            stamps[path] = Stamp(*(hashlib.sha256(part + values).hexdigest() for part in (content, jinja)))
        return stamps

    def copy_to(self, top: Path) -> Path:
        """Returns the project's folder there."""
        for path, content in self._contents():
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).write_bytes(content)
        installed = top / self.folder / os.path.relpath(self.installed, self._job.site.files / self.folder)
        if self.installed.is_dir() and Path(os.path.normpath(installed)).is_relative_to(top):
            for package in filter(Path.is_dir, self.installed.iterdir()):
                local = self.packages.get(str(documents.read(package / "dbt_project.yml").get("name")))
                skipped = shutil.ignore_patterns(".*", "integration_tests", self.installed.name)
                source = top / local if local else package
                shutil.copytree(source, installed / package.name, ignore=skipped, dirs_exist_ok=True)
        return top / self.folder

    def _contents(self) -> Iterator[tuple[str, bytes]]:
        root, paths = self._job.site.files, set[str]()
        for top in self.packages.values():
            settings = self.document(f"{top}/dbt_project.yml")
            paths.update(posixpath.normpath(f"{top}/{name}") for name in (*_SETTINGS, ".dbtignore"))
            for name in documents.read_folders(settings):
                folder = posixpath.normpath(f"{top}/{name}")
                on_disk = (file.relative_to(root).as_posix() for file in (root / folder).rglob("*.*"))
                paths.update(on_disk, (path for path in self._restored if path.startswith(f"{folder}/")))
        for path in sorted(paths):
            is_read = path.endswith((".sql", ".py", ".yml", ".yaml", ".csv", ".md", ".jinja", ".dbtignore"))
            if is_read and not path.startswith("..") and (content := self.read(path)) is not None:
                yield path, content


def calls_in(path: str, content: bytes | None) -> frozenset[str]:
    if path.endswith((".yml", ".yaml")):
        return statements.calls_in_settings(documents.load(content))
    return frozenset() if path.endswith((".csv", ".md")) else statements.calls(roles.text(content))


def _for_the_parse(path: str, content: bytes) -> bytes:
    if path.endswith(".csv"):
        return b""
    text = content.decode(errors="replace")
    is_query = path.endswith(".sql") and not re.search(r"\{%-?\s*(macro|set|test|call)\b", text)
    return "".join(_TAG.findall(text)).encode() if is_query and not statements.find(text) else content
