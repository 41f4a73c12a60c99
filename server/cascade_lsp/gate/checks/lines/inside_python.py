"""Runs at the start of each Python that a check starts, and marks the watched files' lines as they run.

It imports nothing of Cascade's, and needs Python 3.8. The marks are bytes of one file that all processes
map into memory, so threads, forks and killed processes lose none. It never sets a trace function, which
belongs to debuggers and coverage.py.
"""

import _ast
import mmap
import os
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SAW_PROJECT, BLIND = 0, 1
"""The first two marks. Then each file has its own BLIND mark, as line 0, and one for each line."""
_PLACEHOLDER = "\0the marks of Cascade"
_STARTS = {"subprocess.Popen": (1, 3), "os.exec": (1, 2), "os.posix_spawn": (1, 2), "os.spawn": (2, 3)}
"""Where each audit event has the arguments and the environment."""
_LAUNCHER = r"\b(python|pypy|pytest)[\w.]*|\b(sh|bash|dash|zsh|cmd|env|uvx?|make|node|npm|conda|pixi)\b"
_ESCAPE = (
    r"python[\w.]*\"?( -\w+)* -[bBdOqsuv]*[IES]|PYTHONPATH=(?!\S*\$\{?PYTHONPATH)"
    r"|\benv -|\b(docker|podman|sudo|ssh) "
)


class CascadeLineMarks(mmap.mmap):
    def __reduce__(self) -> "Any":
        """A function that is pickled with its code runs on, but out of sight."""
        self[BLIND] = 1
        return bytearray, (len(self),)


class Watcher:
    def __init__(self, folder: str, roots: "list[str]", files: "dict[str, Any]") -> None:
        """`files` has, by path: where its marks start, their number, and its one-line functions."""
        self.folder, self.roots, self.files = folder, roots, files
        self.names = {path.rpartition("/")[2] for path in files}
        self.known: "dict[str, Any]" = {}  # noqa: UP037
        self.probed: "set[Any]" = set()  # noqa: UP037
        self.monitoring: "Any" = getattr(sys, "monitoring", None)  # noqa: UP037
        with open(os.path.join(folder, "marks"), "r+b") as file:
            self.marks = CascadeLineMarks(file.fileno(), 0)

    def start(self) -> None:
        if self.monitoring:
            # The other numbers are reserved for debuggers, coverage and profilers.
            self.tool = next(tool for tool in (4, 3) if not self.monitoring.get_tool(tool))
            self.monitoring.use_tool_id(self.tool, "cascade")
            self.monitoring.register_callback(self.tool, self.monitoring.events.PY_START, self.on_call)
            self.monitoring.register_callback(self.tool, self.monitoring.events.LINE, self.on_line)
            self.monitoring.set_events(self.tool, self.monitoring.events.PY_START)
        else:
            self.probe_imports()
        wanted, on_event = {"exec", "os.system", *_STARTS}, self.on_event

        def hook(event: str, arguments: "Any") -> None:
            if event in wanted:
                on_event(event, arguments)

        sys.addaudithook(hook)

    def find(self, filename: str) -> "Any":
        """The watched file's entry, if this is one."""
        if filename not in self.known:
            self.known[filename] = None
            try:
                if (
                    not self.marks[SAW_PROJECT]
                    or filename.replace("\\", "/").rpartition("/")[2] in self.names
                ):
                    self.known[filename] = self.look_up(filename)
            except Exception:  # a test may have replaced any part of `os`
                self.marks[BLIND] = 1
        return self.known[filename]

    def look_up(self, filename: str) -> "Any":
        if filename.startswith("<"):
            return None
        real = os.path.realpath(filename).replace(os.sep, "/")
        inside = next((real[len(root) :] for root in self.roots if real.startswith(root)), "")
        if inside and "/site-packages/" not in real and "/bin/" not in inside:
            self.marks[SAW_PROJECT] = 1
        if inside in self.files:
            entry = self.files[inside]
            if self.is_same(real, entry):
                return entry
            self.marks[entry[0]] = 1  # something has rewritten it, so its lines have moved
            return None
        # The check may have installed or built the project, and so copied the file.
        for folder in ("/site-packages/", "/build/lib/"):
            for path, entry in self.files.items() if folder in real else ():
                if ("/" + path).endswith("/" + real.rpartition(folder)[2]) and self.is_same(real, entry):
                    return entry
        # Elsewhere, an equal file of the same name may be a build's copy, or a twin that was always there.
        for path, entry in self.files.items() if os.path.isfile(real) else ():
            if path.rpartition("/")[2] == real.rpartition("/")[2] and self.is_same(real, entry):
                self.marks[entry[0]] = 1
        return None

    def is_same(self, path: str, entry: "Any") -> bool:
        with open(path, "rb") as found, open(os.path.join(self.folder, str(entry[0])), "rb") as watched:
            return found.read() == watched.read()

    def on_call(self, code: "Any", offset: int) -> "Any":
        if self.find(code.co_filename):
            self.monitoring.set_local_events(self.tool, code, self.monitoring.events.LINE)
        return self.monitoring.DISABLE

    def on_line(self, code: "Any", line: int) -> "Any":
        start, size, one_liners = self.known[code.co_filename]
        if 0 < line < size and one_liners.get(line, code.co_name) == code.co_name:
            self.marks[start + line] = 1
        return self.monitoring.DISABLE

    def on_event(self, event: str, arguments: "Any") -> None:
        try:
            if event == "exec":
                entry = not self.monitoring and self.find(getattr(arguments[0], "co_filename", "<"))
                if entry and arguments[0] not in self.probed:  # a script, or another loader's work
                    self.marks[entry[0]] = 1
            elif event == "os.system":
                self.on_start(arguments[0], None)
            else:
                self.on_start(*(arguments[index] for index in _STARTS[event]))
        except Exception:
            self.marks[BLIND] = 1

    def on_start(self, command: "Any", env: "Any") -> None:
        """A new process is out of sight if it may run a Python that does not load this file."""
        import re

        words = [os.fsdecode(word) for word in ([command] if isinstance(command, (str, bytes)) else command)]
        env = os.environ if env is None else env
        path = env.get("PYTHONPATH") or next((env[name] for name in env if name == b"PYTHONPATH"), "")
        if re.search(_ESCAPE, " ".join(words)):
            self.marks[BLIND] = 1
        elif self.folder not in os.fsdecode(path):
            import shutil

            program = shutil.which(words[0])
            if not program or re.match(_LAUNCHER, os.path.basename(program)):
                self.marks[BLIND] = 1
            else:
                with open(program, "rb") as file:
                    self.marks[BLIND] |= file.read(2) == b"#!" or program.lower().endswith(".exe")

    def probe_imports(self) -> None:
        """Before 3.12, tracing slows all code. So only the watched files are compiled with marks in them."""
        usual = SourceFileLoader.get_code

        def get_code(loader: "Any", fullname: str) -> "Any":
            __tracebackhide__ = True
            entry = type(loader) is SourceFileLoader and self.find(loader.path)
            # This code never reaches a .pyc file, where a later run would find it.
            return (entry and self.compile(loader, entry)) or usual(loader, fullname)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]

    def compile(self, loader: "Any", entry: "Any") -> "Any":
        try:
            source = loader.get_data(loader.path)
            tree: Any = compile(source, loader.path, "exec", _ast.PyCF_ONLY_AST, True)
            _add_marks(tree, *entry)
            code = self.bind(compile(tree, loader.path, "exec", dont_inherit=True))
        except Exception:  # the usual loader reports a syntax error in the usual way
            return None
        self.probed.add(code)
        return code

    def bind(self, value: "Any") -> "Any":
        """The marks are a constant of the code, so no namespace gains a name."""
        if hasattr(value, "co_consts"):
            return value.replace(co_consts=tuple(map(self.bind, value.co_consts)))
        return self.marks if type(value) is str and value == _PLACEHOLDER else value


def _add_marks(node: "Any", start: int, size: int, one_liners: "dict[int, str]") -> None:
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        _add_marks(clause, start, size, one_liners)
    for name in ("body", "orelse", "finalbody"):
        marked = []
        for statement in getattr(node, name, ()):
            line = (getattr(statement, "decorator_list", None) or [statement])[0].lineno
            is_in_place = line not in one_liners or one_liners[line] == getattr(node, "name", None)
            if line < size and is_in_place and _does_something(statement, node):
                marked.append(_mark(start + line, line))
            _add_marks(statement, start, size, one_liners)
            marked.append(statement)
        if marked:
            setattr(node, name, marked)


def _does_something(statement: "Any", parent: "Any") -> bool:
    kind = type(statement)
    if kind is _ast.Expr:
        return type(statement.value) is not _ast.Constant
    if kind is _ast.AnnAssign:
        return statement.value is not None or type(parent) is _ast.ClassDef
    return kind not in (_ast.Global, _ast.Nonlocal) and getattr(statement, "module", "") != "__future__"


def _mark(index: int, line: int) -> "Any":
    """`marks[index] = 1`, on the statement's own line, so that coverage.py sees what it would without."""
    at: "Any" = {"lineno": line, "end_lineno": line, "col_offset": 0, "end_col_offset": 0}  # noqa: UP037
    key: "Any" = _ast.Constant(index, **at)  # noqa: UP037
    key = key if sys.version_info[1] > 8 else vars(_ast)["Index"](key)
    target = _ast.Subscript(_ast.Constant(_PLACEHOLDER, **at), key, _ast.Store(), **at)
    return _ast.Assign([target], _ast.Constant(1, **at), **at)
