"""Lines from any Python that a check starts, with nothing installed in the project."""

import os
import shutil
from pathlib import Path

from cascade_lsp.gate.checks.lines.collector import Collector, measured
from cascade_lsp.gate.checks.lines.inside_python import BLIND, SAW_PROJECT, CascadeLineMarks
from cascade_lsp.gate.results import CheckResult, Lines
from cascade_lsp.workspace.functions import outline
from cascade_lsp.workspace.outline.python import PythonOutline

_MODULE = "_cascade_lines"
# Any Python may load this, even 2.7. It ends by loading the sitecustomize that it hides.
_STARTUP = """\
import os, sys
folder = {folder}
try:
    __import__({module}).Watcher(folder, {roots}, {files}).start()
except Exception:
    try:
        open(os.path.join(folder, "failed"), "w").close()
    except Exception:
        pass
sys.modules.pop({module}, None)
sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
ours = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    if __name__ not in str(error):
        raise
finally:
    sys.modules.setdefault(__name__, ours)
"""


class PythonLines(Collector):
    suffixes = ("py",)

    def prepare(self) -> dict[str, str]:
        self._files: dict[str, tuple[int, int, dict[int, str]]] = {}
        self._outlines: dict[str, PythonOutline] = {}
        end = BLIND + 1
        for path, content in self.sources.items():
            if isinstance(parsed := outline(path, content), PythonOutline):
                self._outlines[path] = parsed
                self._files[path] = (end, len(content.splitlines()) + 1, _one_liners(parsed, content))
                (self.folder / str(end)).write_bytes(content)
                end += self._files[path][1]
        site = self.job.site
        roots = [f"{top.resolve().as_posix()}/" for top in (site.files, site.workspace)]
        values = {"folder": str(self.folder), "module": _MODULE, "roots": roots, "files": self._files}
        startup = _STARTUP.format_map({name: ascii(value) for name, value in values.items()})
        (self.folder / "sitecustomize.py").write_text(startup, encoding="ascii")
        (self.folder / "marks").write_bytes(bytes(end))
        shutil.copyfile(Path(__file__).with_name("inside_python.py"), self.folder / f"{_MODULE}.py")
        return {"PYTHONPATH": os.pathsep.join(filter(None, (str(self.folder), self.variable("PYTHONPATH"))))}

    def disturbed(self, result: CheckResult) -> bool:
        """A tool that reads bytecode, such as a JIT compiler, may not understand the marks."""
        said = result.output + repr(result.findings)
        return CascadeLineMarks.__name__ in said or "unmarshallable object" in said

    def read(self) -> dict[str, Lines]:
        marks = (self.folder / "marks").read_bytes()
        if not marks[SAW_PROJECT]:
            return {}
        is_blind = marks[BLIND] or (self.folder / "failed").exists()
        found = {}
        for path, (start, size, _) in self._files.items():
            starts, clauses = self._outlines[path].starts, self._outlines[path].clauses
            ran = {starts[line] for line in starts if line < size and marks[start + line]}
            ran = (ran - clauses.keys()) | {line for line, inner in clauses.items() if inner in ran}
            found[path] = measured(ran, starts.values(), is_whole=not (is_blind or marks[start]))
        return found


def _one_liners(parsed: PythonOutline, content: bytes) -> dict[int, str]:
    """In `def one(): return 1`, defining the function and calling it run the same line."""
    lines = content.splitlines()
    return {
        function.body[0]: function.name.rpartition(".")[2]
        for function in parsed.functions
        if function.body and _shares_a_line(lines, function.first, function.body[0])
    }


def _shares_a_line(lines: list[bytes], first: int, body: int) -> bool:
    headers = (
        n
        for n in range(first, body + 1)
        if lines[n - 1].lstrip(b"\xef\xbb\xbf \t").startswith((b"def ", b"async def "))
    )
    return next(headers, None) == body or lines[body - 1].lstrip().startswith(b")")
