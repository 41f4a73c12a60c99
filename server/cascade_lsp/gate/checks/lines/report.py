"""Lines from the LCOV or Cobertura file that a check's `coverage` setting names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from cascade_lsp.gate.checks.job import Broken
from cascade_lsp.gate.checks.lines.collector import Collector, NoLines
from cascade_lsp.gate.results import Lines
from cascade_lsp.workspace.functions import functions
from cascade_lsp.workspace.languages import language
from cascade_lsp.workspace.text_form import plain

_INTERPRETED = ("python", "javascript", "typescript", "ruby", "lua")
_Record = tuple[list[str], dict[int, bool]]
"""The paths that a file may have, and whether each of its lines ran."""


class ReportLines(Collector):
    def prepare(self) -> dict[str, str]:
        self._old = self._stamps()
        return {}

    def read(self) -> dict[str, Lines]:
        name = (self.job.check.coverage or "").replace(self.job.site.tmp.as_posix(), "{tmp}")
        fresh = [path for path, stamp in self._stamps().items() if self._old.get(path) != stamp]
        if not fresh:
            raise NoLines(f"the check wrote no coverage file at {name}")
        try:
            records = [record for path in fresh for record in _records(self.job.read(path) or b"")]
        except (Broken, ValueError, LookupError, ElementTree.ParseError) as error:
            raise NoLines(f"the coverage file {name} cannot be read: {error}") from None
        found: dict[str, dict[int, bool]] = {}
        for spellings, hits in records:
            path = next(filter(None, map(self._source, spellings)), None)
            if path and path in self.sources and hits:
                if max(hits) > self.sources[path].count(b"\n") + 1:
                    raise NoLines(f"the coverage file {name} has more lines for {path} than that file has")
                known = found.setdefault(path, {})
                known |= {line: ran or known.get(line, False) for line, ran in hits.items()}
        if not found:
            raise NoLines(f"the coverage file {name} names none of the changed files")
        return {path: self._lines(path, hits) for path, hits in found.items()}

    def _lines(self, path: str, hits: dict[int, bool]) -> Lines:
        ran = frozenset(filter(hits.get, hits))
        # In these languages, defining a function runs its first line, which may be its only one.
        defined = functions(path, self.sources[path]) if language(path) in _INTERPRETED else []
        unsure = ran & {function.first for function in defined if function.first in function.body}
        return Lines(ran - unsure, frozenset(hits) - ran, unsure)

    def _source(self, printed: str) -> str | None:
        printed = printed.replace("\\", "/")
        return self.job.source(printed) or self.job.source(str(self.job.site.files / printed))

    def _stamps(self) -> dict[Path, tuple[int, ...]]:
        job, pattern = self.job, self.job.check.coverage or ""
        # An absolute path into the workspace means the copy, as it does in the command.
        inside = job.relative(pattern)
        top = job.site.files if inside else Path((job.folder / pattern).anchor)
        rest = inside or str(Path(os.path.normpath(job.folder / pattern)).relative_to(top))
        paths = top.glob(rest) if "*" in pattern else [top / rest]
        stats = {path: path.stat() for path in paths if path.is_file()}
        return {path: (s.st_ino, s.st_mtime_ns, s.st_size) for path, s in stats.items()}


def _records(data: bytes) -> Iterator[_Record]:
    text = plain(data, "replace").strip()
    if text.startswith("<"):
        return _cobertura(ElementTree.fromstring(data.lstrip()))
    if not re.search(r"^SF:", text, re.M):
        raise ValueError("it is neither LCOV nor Cobertura" if text else "it is empty")
    if not text.endswith("end_of_record"):
        raise ValueError("it is cut short")
    return map(_lcov, re.split(r"^SF:", text, flags=re.M)[1:])


def _lcov(record: str) -> _Record:
    hits: dict[int, bool] = {}
    for entry in re.findall(r"^DA:(.*)", record, re.M):
        if not (match := re.match(r"(\d+),(-?\d[\d.e+]*)", entry)):
            raise ValueError("a DA line lacks its line number or its count")
        hits[int(match[1])] = hits.get(int(match[1]), False) or float(match[2]) > 0
    return [record.partition("\n")[0].strip()], hits


def _cobertura(root: ElementTree.Element) -> Iterator[_Record]:
    if root.tag != "coverage" or root.find("packages") is None:
        raise ValueError("it is XML, but not Cobertura")
    folders = [(source.text or "").strip() for source in root.iter("source")]
    for element in root.iter("class"):
        name, lines = element.get("filename", ""), element.findall("lines/line")
        hits = {int(line.get("number", "")): float(line.get("hits", "")) > 0 for line in lines}
        yield [*(os.path.join(folder, name) for folder in folders), name], hits
