"""Whether an edit of a Python file adds code that runs when the file is imported."""

import ast
import re
from collections.abc import Sequence

from cascade_lsp.gate import roles
from cascade_lsp.gate.edits.python import parsed
from cascade_lsp.workspace.changes import Change

EVERY_TEST = "*"
"""Stands for a name that may override what any test of the file uses."""
_FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef
_HARMLESS = re.compile(
    r"pytest\.(mark\.[\w.]+|param|fixture|approx)|((unittest\.)?mock\.)?patch(\.\w+)?|unittest\.(skip|expected)\w*"
    r"|(\w+\.)*(dataclass|field|cache|lru_cache|cached_property|getLogger|Path|Decimal|date|datetime|timedelta)"
    r"|re\.compile|property|staticmethod|classmethod|dict|float|frozenset|list|range|set|tuple"
)
"""Calls and decorators that only make a value."""
_OF_TESTS = re.compile(r"(?<!py)(?<!unit)test|fixture|helper", re.I)
_PLAIN_BASE = re.compile(
    r"object|(unittest\.)?\w*TestCase|Exception|\w+Error|(\w+\.)?(Enum|NamedTuple|Protocol)"
)


def edited_tests(change: Change) -> set[str] | None:
    """The names of the functions that it adds or extends. None if it does more than define things."""
    old, new = parsed(roles.text(change.before)), parsed(roles.text(change.after))
    names: set[str] = set()
    return names if old and new and _only_defines(old.body, new.body, names) else None


def imports(content: bytes | None) -> set[tuple[str, str, int]]:
    """Each with its indentation, because an import that leaves a function runs earlier."""
    module = parsed(roles.text(content))
    found = (n for n in (ast.walk(module) if module else ()) if isinstance(n, ast.Import | ast.ImportFrom))
    return {(getattr(n, "module", "") or "", alias.name, n.col_offset) for n in found for alias in n.names}


def _only_defines(
    old: Sequence[ast.stmt], new: Sequence[ast.stmt], names: set[str], *, in_class: bool = False
) -> bool:
    same = set(map(ast.dump, old))
    known = {name: node for node in old for name in _names(node)}
    for node in (node for node in new if ast.dump(node) not in same):
        if any(name.startswith("pytest_") for name in _names(node)):
            return False
        if old and _may_override(node, in_class):
            names.add(EVERY_TEST)
        if isinstance(node, _FUNCTION):
            names.add(node.name)
            is_inert = _are_inert([node.args], node.decorator_list)
            is_inert &= node.name not in known or node.name.lower().startswith("test")
        elif isinstance(node, ast.ClassDef):
            was = known.get(node.name)
            is_inert = _only_defines(getattr(was, "body", []), node.body, names, in_class=True) and (
                was is not None or _is_plain(node)
            )
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            # A name that was there may be a table that any test reads.
            is_inert = bool(_names(node)) and known.keys().isdisjoint(_names(node)) and _are_inert([node])
        else:
            is_inert = isinstance(node, ast.Import | ast.ImportFrom | ast.Pass) or (
                isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            )
        if not is_inert:
            return False
    return True


def _may_override(node: ast.stmt, in_class: bool) -> bool:
    """Another fixture may ask for a fixture, and a base class may read a member, with no word of it here."""
    if isinstance(node, ast.ImportFrom):  # It may bring a fixture.
        return _OF_TESTS.search(node.module or "") is not None or node.names[0].name == "*"
    if in_class and any(not name.lower().startswith("test") for name in _names(node)):
        return True
    return isinstance(node, _FUNCTION) and any(
        ast.unparse(mark).startswith("pytest.fixture") for mark in node.decorator_list
    )


def _is_plain(node: ast.ClassDef) -> bool:
    """A base class or a metaclass may keep a register of its subclasses."""
    has_plain_bases = all(_PLAIN_BASE.fullmatch(ast.unparse(base)) for base in node.bases)
    return has_plain_bases and not node.keywords and _are_inert([], node.decorator_list)


def _are_inert(nodes: Sequence[ast.AST], decorators: Sequence[ast.expr] = ()) -> bool:
    inner = [part for node in (*nodes, *decorators) for part in ast.walk(node)]
    called = [part.func for part in inner if isinstance(part, ast.Call)]
    called += [mark for mark in decorators if not isinstance(mark, ast.Call)]
    return all(_HARMLESS.fullmatch(ast.unparse(each)) for each in called) and not any(
        isinstance(part, ast.NamedExpr) for part in inner
    )


def _names(node: ast.stmt) -> list[str]:
    """Empty for an assignment to anything but plain names."""
    if isinstance(node, _FUNCTION | ast.ClassDef):
        return [node.name]
    targets = [node.target] if isinstance(node, ast.AnnAssign) else getattr(node, "targets", [])
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    return names if isinstance(node, ast.Assign | ast.AnnAssign) and len(names) == len(targets) else []
