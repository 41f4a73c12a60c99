"""A folder that may be a project, as detection reads it, and a check that detection proposes."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from cascade_lsp.config.settings import Check
from cascade_lsp.workspace import environment
from cascade_lsp.workspace.ignore import Rules
from cascade_lsp.workspace.site import Site

PATIENCE_SECONDS = 60
"""For each command that set-up tries."""
_MAX_FOLDERS = 20_000
# All that a program is given when it is asked about itself, so that no key can reach it.
_NEEDED = ("HOME", "USERPROFILE", "APPDATA", "SYSTEMROOT", "PYENV_ROOT", "PYENV_VERSION")


def _yaml(text: str) -> Any:
    if not text:
        return None
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        return None


_PARSERS: dict[str, Callable[[str], Any]] = {".toml": tomllib.loads, ".yaml": _yaml}


class Pace(IntEnum):
    """The gate stops at the first failure, so quick checks go first."""

    INSTANT = 0
    LINT = 1
    COMPILE = 2
    TEST = 3
    BUILD_DATA = 4


@dataclass(frozen=True)
class Offer:
    """An option of a check that stays off unless the user says yes."""

    question: str
    option: str


@dataclass(frozen=True)
class Proposal:
    name: str
    pace: Pace
    why: str
    """What in the project speaks for it. It becomes the check's comment."""
    keys: Mapping[str, Any] = field(default_factory=dict)
    """The rest of its [[gate.checks]] table."""
    lacks: str | None = None
    """What the user must do before it can run."""
    covers_members: bool = True
    """At the top of a monorepo, it runs the tests of the projects inside too."""
    settle: Callable[[Site], Awaitable[Sequence["Proposal"]]] | None = field(default=None, compare=False)
    """Asks the test runner what it collects, and gives the checks that replace this guess."""
    collected: int | None = None
    """How many tests the runner found, if it was asked."""
    is_left_out: bool = False
    offer: Offer | None = None

    def with_option(self, name: str, value: Any) -> "Proposal":
        return replace(self, keys={**self.keys, "options": {**self.keys.get("options", {}), name: value}})

    @property
    def is_test(self) -> bool:
        return self.pace >= Pace.TEST

    @property
    def enabled(self) -> bool:
        """A linter that cannot pass is left as a comment. Without its tests, a gate would prove nothing."""
        return not self.is_left_out and (self.is_test or not self.lacks)

    def as_check(self, **keys: Any) -> Check:
        return Check(name=self.name, **self.keys, **keys)


@dataclass(frozen=True)
class ProjectFolder:
    """A file that cannot be read counts as absent."""

    root: Path
    """The workspace."""
    cwd: str = "."

    @property
    def folder(self) -> Path:
        return self.root / self.cwd

    @cached_property
    def files(self) -> list[str]:
        """Those that are not ignored, outside hidden folders, and relative to this folder."""
        rules, found = Rules(self.root), []
        prefix = "" if self.cwd == "." else f"{self.cwd}/"
        for _, (parent, folders, names) in zip(range(_MAX_FOLDERS), os.walk(self.folder), strict=False):
            inside = "".join(f"{part}/" for part in Path(parent).relative_to(self.folder).parts)
            folders[:] = [
                f for f in sorted(folders) if f[0] != "." and not rules.ignores(prefix + inside + f, True)
            ]
            found += [inside + name for name in sorted(names) if not rules.ignores(prefix + inside + name)]
        return found

    @cached_property
    def python(self) -> str:
        return "python3" if self.has_program("python3") and not self.has_program("python") else "python"

    def placed(self, proposal: Proposal) -> Proposal:
        """A check of this folder, as the workspace's config must name it."""
        if self.cwd == ".":
            return proposal
        literal = re.sub(r"[][*?!#\\]", r"\\\g<0>", self.cwd)
        paths = [f"{literal}/{pattern}" for pattern in proposal.keys.get("paths", ["**"])]
        return replace(
            proposal,
            name=f"{self.cwd} {proposal.name}",
            keys={**proposal.keys, "cwd": self.cwd, "paths": paths},
            lacks=proposal.lacks and f"{proposal.lacks} (in {self.cwd})",
        )

    def first(self, *patterns: str) -> str | None:
        """The first path that matches any of the patterns."""
        found = (path for pattern in patterns for path in sorted(self.folder.glob(pattern)))
        return next((path.relative_to(self.folder).as_posix() for path in found), None)

    def text(self, name: str) -> str:
        try:
            return (self.folder / name).read_text(encoding="utf-8-sig", errors="replace")
        except OSError:
            return ""

    def value(self, name: str, *keys: str) -> Any:
        """What a TOML, JSON or YAML file holds under `keys`, or None."""
        parse: Callable[[str], Any] = _PARSERS.get(Path(name).suffix, json.loads)
        try:
            data = parse(self.text(name))
            for key in keys:
                data = data[key]
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        return data

    def has_program(self, name: str) -> bool:
        """Whether a check that runs in this folder would find it."""
        return shutil.which(name, path=self._path) is not None

    def ask(self, program: str, *arguments: str) -> str:
        """What one of the project's programs prints about itself; nothing if it cannot say."""
        found = shutil.which(program, path=self._path)
        if found is None:
            return ""
        try:
            argv, bare = (
                [found, *arguments],
                {name: os.environ[name] for name in _NEEDED if name in os.environ},
            )
            done = subprocess.run(
                argv,
                env=bare | {"PATH": self._path},
                cwd=self.folder,
                input=b"",
                capture_output=True,
                timeout=30,
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return done.stdout.decode(errors="replace").strip()

    @cached_property
    def _path(self) -> str:
        return environment.for_check(self.root, self.cwd, ())["PATH"]
