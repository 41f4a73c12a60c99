"""Outlines Python with its own parser."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

from cascade_lsp.workspace.outline.parts import Function, Outline

_DEFS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


@dataclass(frozen=True)
class PythonOutline(Outline):
    clauses: dict[int, int] = field(default_factory=dict)
    """Each `except` and `case` line, with the first statement under it: it has run only if that has."""


def outline(text: str) -> PythonOutline | None:
    """None if this Python cannot parse it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _TreeReader(text).read()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class _TreeReader:
    def __init__(self, text: str) -> None:
        self.tree, self.lines = ast.parse(text), text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self.nodes: dict[Function, ast.AST] = {}
        self.starts: dict[int, int] = {}
        self.clauses: dict[int, int] = {}

    def read(self) -> PythonOutline:
        for node in _inside(self.tree):
            self.visit(node, "")
        return PythonOutline(list(self.nodes), self.starts, self.code, self.clauses)

    def code(self, function: Function | None) -> str:
        return _dump(self.nodes[function] if function else self.tree)

    def visit(self, node: ast.AST, prefix: str) -> None:
        inner, first = list(_inside(node)), _first(node)
        last = _first(inner[0]) - 1 if inner else _last(node)
        if isinstance(node, (*_DEFS, ast.ClassDef)):
            prefix += f"{node.name}."
            last = _first(node.body[0]) - 1
        if isinstance(node, _DEFS):
            body = range(_first(inner[0]), _last(node) + 1) if inner else range(0)
            self.nodes[Function(prefix[:-1], first, _last(node), body)] = node
        is_clause = isinstance(node, ast.ExceptHandler | ast.match_case)
        if is_clause and inner:
            self.clauses[first] = _first(inner[0])
        for line in range(first, max(first, last) + 1) if inner or not is_clause else ():
            if self.lines[line - 1].strip()[:1] not in ("", "#"):
                self.starts[line] = first
        for child in inner:
            self.visit(child, prefix)


def _inside(node: ast.AST) -> Iterator[ast.AST]:
    """The statements and clauses directly inside, that can run."""
    is_for_types = isinstance(node, ast.If) and "TYPE_CHECKING" in (
        getattr(node.test, "id", None),
        getattr(node.test, "attr", None),
    )
    for block in ("orelse",) if is_for_types else _BLOCKS:
        for child in getattr(node, block, ()):
            declares = isinstance(child, ast.AnnAssign) and not child.value
            declares = declares and not isinstance(node, ast.ClassDef)
            is_future = isinstance(child, ast.ImportFrom) and child.module == "__future__"
            if not (_is_text(child) or declares or is_future or isinstance(child, ast.Global | ast.Nonlocal)):
                yield child


def _is_text(node: object) -> bool:
    """A docstring, or `...`."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _first(node: ast.AST) -> int:
    parts = getattr(node, "decorator_list", None) or [
        node.pattern if isinstance(node, ast.match_case) else node
    ]
    return int(getattr(parts[0], "lineno", 1))


def _last(node: ast.AST) -> int:
    return getattr(node, "end_lineno", None) or _first(node)


def _dump(top: ast.AST) -> str:
    """With no recursion, since a long chain of `+` or `elif` is a deep tree."""
    words: list[str] = []
    stack: list[object] = [top]
    while stack:
        value = stack.pop()
        if isinstance(value, ast.AST):
            words.append(type(value).__name__)
            stack += [part for name, part in ast.iter_fields(value) if name != "kind"]
        elif isinstance(value, list):
            kept = [part for part in value if not (_is_text(part) or isinstance(part, _DEFS))]
            words.append(f"[{len(kept)}")
            stack += kept
        else:
            words.append(hex(value) if type(value) is int else repr(value))
    return " ".join(words)
