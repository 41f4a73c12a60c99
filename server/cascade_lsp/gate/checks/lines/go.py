"""Lines from the profile that `go test -coverprofile` writes."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from cascade_lsp.gate.checks.go_tests import module_of
from cascade_lsp.gate.checks.invocation import as_line
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.checks.lines.collector import changed_sources, measured
from cascade_lsp.gate.results import Lines
from cascade_lsp.workspace.outline.source import WORD, MaskedText
from cascade_lsp.workspace.text_form import plain

_BLOCK = re.compile(r"^(.+):(\d+)\.(\d+),(\d+)\.(\d+) \d+ (\d+)$", re.M)
_STARTS_PROCESSES = re.compile(rb'"os/exec"|/testscript"|/icmd"')


class GoProfiles:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._profiles: list[Path] = []
        self._modules: dict[str, Path] = {}
        # A `//line` comment makes the profile count another file's lines.
        self._sources = {
            p: text for p, text in changed_sources(job, ("go",)).items() if b"//line " not in text
        }
        self.names = {name: path for path in self._sources if (name := self._import_path(path))}
        """The changed files, by the names that a profile has for them."""

    def flags(self) -> str:
        """For one call of `go test`."""
        self._profiles.append(self._job.temporary("cover.out"))
        packages = ",".join(sorted(set(map(posixpath.dirname, self.names))))
        return as_line([f"-coverprofile={self._profiles[-1]}", f"-coverpkg={packages}"])

    def read(self, tested: Iterable[str], *, crashed: bool) -> dict[str, Lines]:
        """`tested` are the packages whose tests ran. One that crashes writes no profile."""
        blocks: dict[str, dict[tuple[int, ...], bool]] = {}
        for profile in filter(Path.is_file, self._profiles):
            for name, *span, count in _BLOCK.findall(plain(profile.read_bytes())):
                if name in self.names:
                    known, key = blocks.setdefault(self.names[name], {}), tuple(map(int, span))
                    known[key] = known.get(key, False) or count != "0"
            profile.unlink()
        is_whole = not crashed and not any(map(self._starts_processes, tested))
        states = {path: _states(self._sources[path], found) for path, found in blocks.items()}
        return {path: measured(filter(ran.get, ran), ran, is_whole=is_whole) for path, ran in states.items()}

    def _import_path(self, path: str) -> str | None:
        if not (module := module_of(self._job.site.files, path)):
            return None
        name, folder = module
        self._modules[name] = self._job.site.files / folder
        return f"{name}/{PurePosixPath(path).relative_to(folder)}"

    def _starts_processes(self, package: str) -> bool:
        """A program that a test builds and starts is not in the profile."""
        inside = (
            (top, package[len(name) + 1 :])
            for name, top in self._modules.items()
            if f"{package}/".startswith(f"{name}/")
        )
        tests = (file for top, rest in inside for file in (top / rest).glob("*_test.go"))
        return any(_STARTS_PROCESSES.search(file.read_bytes()) for file in tests if file.is_file())


def _states(content: bytes, blocks: dict[tuple[int, ...], bool]) -> dict[int, bool]:
    """Whether each line ran, going by the first block that has code on it. Columns count bytes."""
    lines = MaskedText(content.decode("latin-1"), "go").lines
    states: dict[int, bool] = {}
    for (first, start, last, end), ran in sorted(blocks.items()):
        for number, line in enumerate(lines[first - 1 : last], first):
            if WORD.search(line[start - 1 if number == first else 0 : end - 1 if number == last else None]):
                states.setdefault(number, ran)
    return states
