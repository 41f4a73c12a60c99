"""Finds the SQL statements that write, and what each writes to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from cascade_lsp.gate.checks.dbt import sql

UNKNOWN = "?"
PROSE = ("description", "meta", "label")
"""The settings that hold no SQL."""
_NAME = r"""(?:\{\{.*?\}\}|\{\w*\}|%s|[\w.$`-]|"(?:\{\{.*?\}\}|[\w.$ -])+")++"""
_ALIASED = rf"\s+(?:only\s+)?{_NAME}\s+(?:(?:as\s+)?\w+\s+)?"
_VERBS = {
    "rows": r"(?:insert|merge|copy|replace)(?:\s+or\s+\w+)?\s+into|insert\s+overwrite(?:\s+into|\s+table)?"
    rf"|delete\s+from|truncate(?:\s+table)?|update(?={_ALIASED}set\b)|delete(?={_ALIASED}where\b)"
    rf"|merge(?={_ALIASED}using\b)|copy(?=\s+{_NAME}\s*(?:\([^()]*\)\s*)?from\s*')",
    "table": r"(?:drop|alter|create|refresh)(?:\s+(?:or|replace|materialized|transient|unlogged|external))*"
    r"\s+(?:table|view|function|procedure)|swap\s+with",
    "schema": r"(?:drop|alter|create)(?:\s+or\s+replace)?\s+(?:schema|database)|set\s+schema",
    "file": rf"copy\s*(?:\([^;]*?\)|\s{_NAME})\s*to|unload\s*\([^;]*?\)\s*to|copy\s+into(?=\s+['@])"
    r"|export\s+database|attach(?:\s+database)?(?![^;]*\bread_only\b)",
    "routine": rf"(?<!%\s)(?<!%-\s)(?<!%)call(?=\s+{_NAME}\s*\()|do(?=\s+\$)"
    rf"|execute\s+(?:immediate|procedure|task)|exec(?=\s+{_NAME}\s*(?:@|;|$))",
}
_WRITE = re.compile(
    rf"""(?<![\w."])(?:{"|".join(f"(?P<{kind}>{verbs})" for kind, verbs in _VERBS.items())})"""
    r"(?:\s+if(?:\s+not)?\s+exists|\s+only)?\s+(?!(?:as|from|on|to)\b)"
    rf"(?P<target>(?(file)(?:'(?:\{{\{{.*?\}}\}}|[^'])*'|@\S+|\{{\{{.*?\}}\}})"
    rf"|(?(routine)\S+|{_NAME}(?:\s*,\s*{_NAME})*)))",
    re.I,
)
_TAG = sql.TAG.pattern
_PART = re.compile(
    rf"(?P<tag>{_TAG})|--(?:{_TAG}|[^\n])*+|/\*.*?\*/|(?P<path>\b(?:to|into|database|attach|exists)\s+)?"
    rf"(?P<string>'(?:{_TAG}|[^'])*+')",
    re.I | re.S,
)
_MESSAGE = re.compile(r"\{[{%]-?\s*(?:do\s+)?(?:log|print|exceptions\.\w+)\s*\((?!.*\brun_query\b)", re.S)
_CALL = re.compile(r'\b(\w++)"?\s*\(')
_VALUE = r"[\w.]+(?:\([^()]*\))?"
_JOINED = re.compile(rf"""['"]\s*[~+]\s*({_VALUE})(?:\s*[~+]\s*['"])?""")
_BY_DBT = re.compile(
    rf"\b(drop|truncate|rename|create)_(relation\w*|schema|(?:table|view)_as\w*(?=\())\(\s*"
    rf"(?:(?:true|false)\s*,\s*)?({_VALUE})",
    re.I,
)


@dataclass(frozen=True)
class Write:
    kind: str
    """What it changes: a key of `_VERBS`. There is no telling what a `routine` does."""
    target: str
    """As it is written, with any Jinja."""
    text: str


@lru_cache(maxsize=2048)  # Many nodes call the same macros.
def find(text: str) -> tuple[Write, ...]:
    """In SQL, and in the strings of Jinja's tags, which may be sent as SQL."""
    return tuple(in_plain(_code(text)))


@lru_cache(maxsize=2048)
def calls(text: str) -> frozenset[str]:
    """Each name that may be called as a function, in lower case and without its schema."""
    return frozenset(_CALL.findall(_code(text).lower()))


def calls_in_settings(value: object, inside: tuple[int, ...] = ()) -> frozenset[str]:
    """A test's arguments, a filter and a variable are SQL too."""
    if isinstance(value, str):
        return calls(value)
    if id(value) in inside or not isinstance(value, dict | list):  # An anchor may hold itself.
        return frozenset()
    inner = [each for key, each in value.items() if key not in PROSE] if isinstance(value, dict) else value
    return frozenset[str]().union(*(calls_in_settings(each, (*inside, id(value))) for each in inner))


def in_plain(text: str) -> Iterator[Write]:
    """With no regard for what is a string or a comment."""
    for found in _WRITE.finditer(sql.plain(text)):
        kind = next(kind for kind in _VERBS if found[kind])
        targets = [found["target"]] if kind == "file" else sql.arguments(found["target"], 0)
        yield from (Write(kind, target, found[0][:120]) for target in targets)


def place(target: str, this: tuple[str, str], code: Sequence[str]) -> list[str]:
    """The parts of a target's name, in lower case. `this` is a schema and a table.

    What Jinja works out is UNKNOWN, unless all the `code` around shows it to come from `this` or `target`.
    """
    schema, table = this
    known = {"this": f"{schema}.{table}", "this.schema": schema}
    known |= dict.fromkeys(("this.name", "this.table", "this.identifier"), table)
    known |= dict.fromkeys(("target.schema", "target.dataset", "schema"), schema)

    def value(expression: str, seen: frozenset[str]) -> set[str]:
        expression = re.sub(r"\.(?:render|include|incorporate)\((?![^()]*\bpath\b)[^()]*\)", "", expression)
        name, dot, attribute = expression.strip("-+ ").partition(".")
        given = list(_values_of(name, code)) if name.isidentifier() else []
        if name in seen:  # A macro hands it on under the same name.
            return set()
        if not given:
            return {known.get(name + dot + attribute, UNKNOWN)}
        return set[str]().union(*(value(each + dot + attribute, seen | {name}) for each in given))

    def rendered(tag: re.Match[str]) -> str:
        values = value(tag[1], frozenset())
        return values.pop() if len(values) == 1 else UNKNOWN

    name = re.sub(r"\{\w*\}|%s", UNKNOWN, re.sub(r"\{\{(.*?)\}\}", rendered, target))
    return re.sub(r'["`]', "", name).lower().split(".")


def _values_of(variable: str, code: Sequence[str]) -> Iterator[str]:
    """Each expression that a variable of this name is given: by `set` or `for`, or in a call of a macro."""
    text = sql.plain(" ".join(code))
    yield from re.findall(rf"\bset {variable} ?(?:= ?(.*?) ?)?-?%\}}", text)
    for items in re.findall(rf"\bfor (?:\w+, ?)*{variable}(?:, ?\w+)* in (\w*)", text):
        yield "this.schema" if items == "schemas" else ""
    for macro in re.finditer(r"\bmacro (?:\w+__)?(\w+) ?\(", text):
        parameters = [each.partition("=") for each in sql.arguments(text, macro.end())]
        for index, (parameter, _, default) in enumerate(parameters):
            if parameter.strip() == variable:
                calls = rf"""(?<!macro )(?:\b{macro[1]}|dispatch\(['"]{macro[1]}['"][^()]*\)) ?\("""
                for call in re.finditer(calls, text):
                    given = list(sql.arguments(text, call.end()))
                    named = [each.partition("=")[2] for each in given if re.match(rf"{variable} ?=", each)]
                    yield [*named, *given[index:], default][0].strip()


def _code(text: str) -> str:
    return _PART.sub(_code_of, sql.without_comments(text))


def _code_of(part: re.Match[str]) -> str:
    if not part["tag"]:
        tags = "".join(map(_in_a_tag, sql.TAG.findall(part[0])))
        return part[0] if part["path"] else f"'' {tags}" if part["string"] else tags
    return _in_a_tag(part[0])


def _in_a_tag(tag: str) -> str:
    """As SQL would have it: `'delete from ' ~ it` and `truncate_relation(it)` both get `{{ it }}`."""
    if _MESSAGE.match(tag):
        return " "

    def statement(call: re.Match[str]) -> str:
        verb, noun = call[1].replace("rename", "alter"), "schema" if call[2] == "schema" else "table"
        return f" {verb} {noun} {{{{ {call[3]} }}}} "

    return _BY_DBT.sub(statement, _JOINED.sub(r"{{ \1 }}", tag))
