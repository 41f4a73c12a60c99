"""Finds functions and classes in source text, to show one of them or to swap one for another."""

import ast
import re
import textwrap
import warnings
from collections.abc import Collection, Iterator
from itertools import pairwise

from cascade_lsp.workspace.text_form import split_lines

_DEFINITION = re.compile(
    r"^[ \t]*(?:(?:export|default|async|pub(?:\(\w+\))?|static|public|private) )*"
    r"(?:def|class|function|fn|func(?: \([^)\n]*\))?|struct|enum|trait|interface|type|macro) (\w+)"
    r"|^(?:export )?(?:const |let )?(\w+) = ",
    re.MULTILINE,
)
# Java, C and their kin have no keyword for a function, and nor has a method in JavaScript.
_SIGNATURE = re.compile(
    r"[ \t]*(?:[\w<>\[\],.:*&?]+ +){0,8}[*&]?"
    r"(?!(?:if|for|foreach|while|switch|catch|using|lock|func|function|match)\b)"
    r"(\w+)\([^;()]*\)[^;(){=]*\{"
)
_Named = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Setting = ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign | ast.If


def defined(text: str, names: Collection[str]) -> Iterator[tuple[str, int]]:
    """Each of `names` that the text defines, with its line. Any common language."""
    line, counted = 1, 0
    for match in _DEFINITION.finditer(text):
        if (name := match[1] or match[2]) in names:
            line, counted = line + text.count("\n", counted, match.start()), match.start()
            yield name, line


def extents(text: str) -> list[tuple[str, range]]:
    """Each definition's name and the indexes of its lines, going by indentation."""
    lines, found = text.split("\n"), []
    for start, line in enumerate(lines):
        if match := _DEFINITION.match(line[:300]) or _SIGNATURE.match(line[:300]):
            end = start + 1
            while end < len(lines) and _continues(lines[end], _depth(line)):
                end += 1
            found.append((match[1] or match[2], range(start, end)))
    return found


def opens(text: str) -> bool:
    """Whether Python text begins with a function or a class, and so has no header or imports."""
    return text.lstrip().startswith(("def ", "async def ", "class ", "@"))


def around(lines: list[str], line: int) -> range:
    """The indexes of the definition that holds `line` (from 1), going by indentation."""
    at = min(max(line, 1), len(lines)) - 1
    start = next((n for n in range(at, max(at - 80, -1), -1) if _holds(lines, n, at)), None)
    if start is None:
        return range(max(at - 10, 0), min(at + 11, len(lines)))
    end = max(start, at) + 1
    while end < min(len(lines), at + 120) and _continues(lines[end], _depth(lines[start])):
        end += 1
    return range(start, end)


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _continues(line: str, depth: int) -> bool:
    return not line.strip() or _depth(line) > depth or (_depth(line) == depth and line.lstrip()[0] in ")}]")


def _holds(lines: list[str], start: int, at: int) -> bool:
    depth = _depth(lines[start])
    return bool(_DEFINITION.match(lines[start])) and all(
        _continues(s, depth) for s in lines[start + 1 : at + 1]
    )


def splice(text: str, fragment: str) -> str | None:
    """Python `text` with the functions of `fragment` in place of its own; None if that is not clear-cut.

    Small models answer with the one function that they changed, however they are asked.
    """
    if "\r" in text + fragment:
        return None  # Python counts a lone CR as a line end, so its line numbers would differ from ours.
    fragment = textwrap.dedent(fragment)
    try:
        with warnings.catch_warnings(action="ignore"):
            old, new = ast.parse(text), ast.parse(fragment)
        statements = {ast.dump(node) for node in ast.walk(old) if isinstance(node, _Setting)}
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    lines, source = split_lines(text), split_lines(fragment)
    swaps: dict[int, tuple[int, str]] = {}
    for node in new.body:
        if isinstance(node, _Named):
            namesakes = [n for n in ast.walk(old) if isinstance(n, _Named) and n.name == node.name]
            if len(namesakes) != 1 or _members(namesakes[0]) - _members(node) or _is_stub(node):
                return None
            namesake = namesakes[0]
            indent = lines[namesake.lineno - 1][: namesake.col_offset]
            body = "".join(source[_first_line(node) - 1 : node.end_lineno])
            start = _first_line(namesake) if node.decorator_list else namesake.lineno
            swaps[start - 1] = (namesake.end_lineno or start, textwrap.indent(body, indent))
        elif not isinstance(node, ast.Expr | ast.Assert) and ast.dump(node) not in statements:
            return None  # Calls and asserts are only examples of use. Any other new statement would be lost.
    if any(swaps[start][0] > later for start, later in pairwise(sorted(swaps))):
        return None  # One lies inside another.
    for start, (end, body) in sorted(swaps.items(), reverse=True):
        lines[start:end] = [body]
    return "".join(lines) if swaps else None


def _first_line(node: _Named) -> int:
    return min(part.lineno for part in (node, *node.decorator_list))


def _members(node: _Named) -> set[str]:
    inner = node.body if isinstance(node, ast.ClassDef) else []
    names = {member.name for member in inner if isinstance(member, _Named)}
    targets = [target for member in inner if isinstance(member, ast.Assign) for target in member.targets]
    targets += [member.target for member in inner if isinstance(member, ast.AnnAssign)]
    return names | {target.id for target in targets if isinstance(target, ast.Name)}


def _is_stub(node: _Named) -> bool:
    """Whether `...` stands in for some of its lines."""
    values = (inner.value for inner in ast.walk(node) if isinstance(inner, ast.Expr))
    return any(isinstance(value, ast.Constant) and value.value is ... for value in values)
