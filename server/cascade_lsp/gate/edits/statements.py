"""Splits source with braces into statements, without its comments and layout. It knows no grammar."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_COMMON = (
    r"(?P<kept>//(?:go:build| *(?:Unordered o|O)utput:).*(?:\n[ \t]*//.*)*)"
    r"|(?P<comment>//.*|/\*[\s\S]*?(?:\*/|\Z))"
    r'''|"""[\s\S]*?"""|"(?:\\[\s\S]|[^"\\])*"'''
)
_CHARACTER = r"'(?:\\.[^'\n]{0,8}|[^'\\\n])'"
_REST = r"[\w$]+|=>|:=|\n|\S"
_TOKENS = {
    "js": rf"{_COMMON}|'(?:\\.|[^'\\\n])*'|`(?:\\[\s\S]|[^`\\])*`"
    r"|(?:(?<=[(,=:\[!&|])|(?<=[(,=:\[!&|] )|(?<=  ))/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n\[])+/"
    rf"|{_REST}",
    "rs": rf"""b?r(#*)"[\s\S]*?"\1|{_COMMON}|{_CHARACTER}|{_REST}""",
    "": rf"{_COMMON}|`[^`]*`|'(?:\\.|[^'\\\n])*'|{_REST}",
}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_JOINS = {*".,=+-*/%&|?:<", "=>", ":="}
_CONTINUES = {*_JOINS, "{", "else", "catch", "finally", "throws", "where", "from"}
_MAX_DEPTH = 60


@dataclass(frozen=True)
class Group:
    """What stands between two brackets."""

    bracket: str
    items: tuple["Item", ...]
    lines: tuple["Item", ...] = field(compare=False)
    """The same, with the ends of lines and statements."""


Item = str | Group
Statement = tuple[Item, ...]


def parse(source: str, language: str) -> Group | None:
    """None if the brackets do not match."""
    stack: list[tuple[str, list[Item]]] = [("{", [])]
    for match in re.finditer(_TOKENS.get(language, _TOKENS[""]), source):
        token = match[0]
        if token in _CLOSERS:
            stack.append((token, []))
        elif token in _CLOSERS.values():
            bracket, items = stack.pop()
            if not stack or _CLOSERS[bracket] != token or len(stack) > _MAX_DEPTH:
                return None
            stack[-1][1].append(_group(bracket, items))
        elif not match["comment"]:
            is_quoted = language == "js" and token[0] in "'\"" and len(token) > 1
            stack[-1][1].append(
                '"{}"'.format(re.sub(r"\\(['\"])", r"\1", token[1:-1])) if is_quoted else token
            )
    return _group(*stack[0]) if len(stack) == 1 else None


def statements(block: Group) -> list[Statement]:
    found: list[list[Item]] = [[]]
    has_line_ended = False
    for item in block.lines:
        if item == ";":
            found.append([])
        elif item != "\n":
            so_far = found[-1]
            start = item.bracket if isinstance(item, Group) else item
            is_whole = so_far and so_far[-1] not in _JOINS and not _is_attribute(so_far)
            if has_line_ended and is_whole and start not in _CONTINUES:
                found.append([])
            found[-1].append(item)
        has_line_ended = item == "\n"
    return [tuple(statement) for statement in found if statement]


def rows(table: Group) -> list[Statement]:
    found: list[list[Item]] = [[]]
    for item in table.items:
        if item == ",":
            found.append([])
        else:
            found[-1].append(item)
    return [tuple(row) for row in found if row]


def tokens(items: Sequence[Item]) -> Iterator[str]:
    for item in items:
        yield from (
            (item.bracket, *tokens(item.items), _CLOSERS[item.bracket]) if isinstance(item, Group) else [item]
        )


def head(items: Sequence[Item]) -> str:
    """The statement with its brackets empty: `test . each () ()`."""
    return " ".join(i.bracket + _CLOSERS[i.bracket] if isinstance(i, Group) else i for i in items)


def _group(bracket: str, lines: list[Item]) -> Group:
    items = [item for item in lines if item not in ("\n", ";")]
    return Group(bracket, tuple(items[:-1] if items[-1:] == [","] else items), tuple(lines))


def _is_attribute(items: list[Item]) -> bool:
    """`#[test]` and `@Test` belong to what follows them."""
    return items[0] in ("#", "@") and bool(re.fullmatch(r"(# \[\] |@ \w+ (\(\) )?)+", f"{head(items)} "))
