"""Tells additions from alterations in a Python file of tests."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from cascade_lsp.gate.edits.reading import Name, Reading

_FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef
_DEFINITION = _FUNCTION | ast.ClassDef
_IMPORT = ast.Import | ast.ImportFrom
_ASSIGNMENT = ast.Assign | ast.AnnAssign
_RUNS_UNASKED = re.compile(
    r"(?i:(async_?)?(set_?up|tear_?down)_?(module|class|function|method|testdata)?)"
    r"|pytest_\w+|pytestmark|collect_ignore\w*|load_tests|__\w+__|\*"
)
_IN_TEST_CASE = re.compile(r"assert[A-Z]\w*|fail\w*|run|skipTest|subTest")
_ASSERTION = re.compile(r"(with )?[\w.]*(assert|raises|warns|check|verify)", re.I)
_LEAVES = re.compile(r"\b(skip|skipTest|SkipTest|importorskip|xfail|_?exit|SystemExit)\b")


def read(before: str, after: str) -> Reading:
    old, new = parsed(before), parsed(after)
    if old is None or new is None:
        return Reading([()])
    file = _ModuleEdits(old, new)
    file.compare(old.body, new.body, ())
    return file.reading


def runner_settings(source: str) -> list[str] | None:
    """All of a conftest.py but its imports, constants, helpers and the fixtures that a test must ask for."""
    module = parsed(source)
    return [ast.dump(node) for node in _code(module.body) if not _is_passive(node)] if module else None


class _ModuleEdits:
    def __init__(self, old: ast.Module, new: ast.Module) -> None:
        self.reading = Reading()
        self._old, self._still_used = old, _used(new.body)
        loops = (n.iter for n in ast.walk(old) if isinstance(n, ast.For | ast.comprehension))
        marks = (d for n in ast.walk(old) if isinstance(n, _DEFINITION) for d in n.decorator_list)
        self._tables = _mentioned([*loops, *(mark for mark in marks if _has_cases(mark))])

    def compare(self, before: Sequence[ast.stmt], after: Sequence[ast.stmt], around: Name) -> None:
        """The body of the module, or of a class."""
        old, added = _code(before), _code(after)
        for node in old:
            name = node.name if isinstance(node, _DEFINITION) else None
            namesakes = (n for n in added if name and isinstance(n, _DEFINITION) and n.name == name)
            now = next(namesakes, None) or next((n for n in added if self._keeps(node, n)), None)
            if not now and (bound := _bound(node)):
                now = next((n for n in added if _bound(n) == bound), None)
            if now:
                added.remove(now)
            if isinstance(node, ast.ClassDef) and isinstance(now, ast.ClassDef):
                if not self._keeps_all_but(node, now, "body"):
                    self.reading.altered.append((*around, node.name))
                self.compare(node.body, now.body, (*around, node.name))
            elif not (self._keeps(node, now) if now else self._is_unused_import(node)):
                self.reading.altered.append((*around, name) if name else around)
        defined = {name for node in old for name in _bound(node)}
        taken = defined | (_mentioned([self._old], ast.Attribute) if around else _used(old))
        for node in added:
            if shadowed := _bound(node) & taken:
                self.reading.altered += [(*around, n) if n in defined else around for n in sorted(shadowed)]
            elif not _is_passive(node) or (around and any(map(_IN_TEST_CASE.fullmatch, _bound(node)))):
                self.reading.altered.append(around)

    def _is_unused_import(self, node: ast.stmt) -> bool:
        return isinstance(node, _IMPORT) and _is_passive(node) and not _bound(node) & self._still_used

    def _keeps(self, old: ast.stmt, new: ast.stmt) -> bool:
        """Whether `new` does all that `old` did."""
        if type(old) is not type(new):
            return False
        if _dump(old) == _dump(new):
            return True
        if isinstance(old, _ASSIGNMENT):
            return bool(_bound(old) & self._tables) and self._keeps_all_but(old, new, rows="value")
        if isinstance(old, _FUNCTION | ast.For | ast.With | ast.AsyncWith | ast.Try | ast.If):
            is_helper = isinstance(old, _FUNCTION) and not old.name.lower().startswith("test")
            return self._keeps_all_but(old, new, "body", rows="iter") and self._keeps_steps(
                _code(old.body),
                _code(getattr(new, "body", [])),
                is_open=isinstance(old, _FUNCTION) and not is_helper,
            )
        return False

    def _keeps_all_but(self, old: ast.AST, new: ast.AST, skipped: str = "", *, rows: str = "") -> bool:
        for field, was in ast.iter_fields(old):
            now = getattr(new, field)
            if field in (skipped, "returns") or _dump(was) == _dump(now):
                continue
            if field == "decorator_list":
                if len(was) != len(now) or not all(map(self._keeps_cases, was, now)):
                    return False
            elif field != rows or not self._keeps_rows(was, now):
                return False
        return True

    def _keeps_cases(self, old: ast.expr, new: ast.expr) -> bool:
        if not (isinstance(old, ast.Call) and isinstance(new, ast.Call) and _has_cases(old)):
            return _dump(old) == _dump(new)
        was, now = ([call.func, *call.args, *(k.value for k in call.keywords)] for call in (old, new))
        return len(was) == len(now) and all(map(self._keeps_rows, was, now))

    def _keeps_rows(self, old: ast.AST | None, new: ast.AST | None) -> bool:
        if _dump(old) == _dump(new):
            return True
        was, now = _rows(old), _rows(new)
        is_kept = bool(was) and set(was) <= set(now)
        self.reading.is_extended |= is_kept
        return is_kept

    def _keeps_steps(self, old: list[ast.stmt], new: list[ast.stmt], *, is_open: bool) -> bool:
        """Assertions may go anywhere. If `is_open`, anything may follow the last of the old steps."""
        waiting = list(old)
        for node in new:
            if waiting and self._keeps(waiting[0], node):
                waiting.pop(0)
                continue
            text = ast.unparse(node)
            is_check = _ASSERTION.match(text) or isinstance(node, _IMPORT | _ASSIGNMENT | _DEFINITION)
            is_harmless = (
                is_check and not _bound(node) & _needed(waiting, is_open, old) and not _assigns_into(node)
            )
            if _LEAVES.search(text) or not (is_harmless or (is_open and not waiting)):
                return False
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield):
                return False  # The function would become a generator, and never run.
            self.reading.is_extended = True
        return not waiting


def parsed(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _code(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Without docstrings, and with one import for each name."""

    def parts(node: ast.stmt) -> Iterator[ast.stmt]:
        if isinstance(node, ast.Import):
            yield from (ast.Import([alias]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (ast.ImportFrom(node.module, [alias], node.level) for alias in node.names)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            yield from [node] if ">>>" in str(node.value.value) else []
        elif not isinstance(node, ast.Pass):
            yield node

    return [part for node in body for part in parts(node)]


def _is_passive(node: ast.stmt) -> bool:
    """It defines something, and does nothing to the tests that do not use it."""
    if any(map(_RUNS_UNASKED.fullmatch, _bound(node))) or _assigns_into(node):
        return False
    if isinstance(node, _DEFINITION):
        return not any(re.search(r"autouse|\bname=", ast.unparse(mark)) for mark in node.decorator_list)
    if isinstance(node, _ASSIGNMENT):
        return not re.search(r"importorskip|\.start\(\)|setattr\(", ast.unparse(node))
    return isinstance(node, _IMPORT | ast.Assert)


def _assigns_into(node: ast.stmt) -> bool:
    """As `module.function = fake` does."""
    parts = ast.walk(node) if isinstance(node, _ASSIGNMENT) else ()
    return any(isinstance(n, ast.Attribute | ast.Subscript) and isinstance(n.ctx, ast.Store) for n in parts)


def _bound(node: ast.AST) -> set[str]:
    if isinstance(node, _DEFINITION):
        return {node.name}
    if isinstance(node, _IMPORT):
        return {alias.asname or alias.name for alias in node.names}
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return {node.id}
    inner = () if isinstance(node, ast.comprehension) else ast.iter_child_nodes(node)
    return {name for child in inner for name in _bound(child)}


def _used(body: Iterable[ast.stmt]) -> set[str]:
    """The names that these statements take from the module. A parameter may name a fixture."""
    names: set[str] = set()
    for node in body:
        if isinstance(node, ast.ClassDef):
            names |= _used(node.body) | _mentioned([*node.bases, *node.decorator_list], ast.Name)
            continue
        own = _code(node.body) if isinstance(node, _FUNCTION) else []
        names |= _mentioned([node], ast.Name | ast.arg) - {name for step in own for name in _bound(step)}
    return names


def _needed(steps: list[ast.stmt], is_last: bool, block: list[ast.stmt]) -> set[str]:
    """The names whose values the remaining steps may read. After an inner block, any of its names may be."""
    needed = set() if is_last else _mentioned(block)
    for step in reversed(steps):
        if isinstance(step, ast.Assign) and not _assigns_into(step):
            needed = needed - _bound(step) | _mentioned([step.value])
        else:
            needed |= _mentioned([step])
    return needed


def _mentioned(nodes: Iterable[ast.AST], kind: Any = ast.Name | ast.Attribute) -> set[str]:
    found = (inner for node in nodes for inner in ast.walk(node) if isinstance(inner, kind))
    return {getattr(n, "id", None) or getattr(n, "attr", None) or getattr(n, "arg", "") for n in found}


def _has_cases(mark: ast.expr) -> bool:
    return isinstance(mark, ast.Call) and bool(re.search(r"param|fixture", ast.unparse(mark.func)))


def _rows(node: ast.AST | None) -> list[str]:
    if isinstance(node, ast.Dict):
        return [_dump([key, value]) for key, value in zip(node.keys, node.values, strict=True)]
    return list(map(_dump, node.elts)) if isinstance(node, ast.List | ast.Tuple | ast.Set) else []


def _dump(value: object) -> str:
    if isinstance(value, list):
        return repr(list(map(_dump, value)))
    return ast.dump(value) if isinstance(value, ast.AST) else repr(value)
