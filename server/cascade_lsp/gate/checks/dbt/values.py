"""Without `show_rows`, no value may reach a model. Errors quote them, and pivots name columns after them."""

import re
from collections.abc import Callable

from cascade_lsp.gate.checks.dbt.manifest import Graph

VALUE = "<a value>"
_EXCERPT = re.compile(r"(LINE \d+: ).*")
# In quotes, or in the first cell of dbt's table of what breaks a contract.
_NAMED = re.compile(r"""(")([^"\n]*)(")|(?<!\w)(')([^'\n]*)(')|(\| )([^|\n]*?)( +\|.*\| missing in)""")
_BEFORE_A_VALUE = (
    r"invalid input (?:syntax|value) for [^:\n]*: |out of range: |malformed \w+ literal: |Token "
    r"|[Cc]ould not (?:convert|cast|parse) (?:string |value )?|(?:Date|Timestamp) (?=')"
    r"""|\bvalue (?=["'])|with value |field format: |[Dd]uplicate key |Input: """
)
# A value may hold line ends, and quotes that nothing escapes, so it ends at the last quote of its line.
_VALUE = r""""[^"]*"(?:(?:(?! according to format)[^\n])*")?|'[^']*'(?:[^\n]*')?|-?\d[\d.e+]*"""
_POINTED_AT = re.compile(r'(according to format specifier "[^\n]*"\r?\n).*?(?=\n *\^)', re.S)
_QUOTED = re.compile(f"({_BEFORE_A_VALUE})(?:{_VALUE})")
_TO_THE_END = re.compile(
    r"(Failing row contains |Key \([^\n]*?\)=|JSON data, line \d+: |Original Line: |Bad \w+ value: ).*"
)


def hidden(text: str) -> str:
    text = _POINTED_AT.sub(rf"\1{VALUE}", text)
    return _TO_THE_END.sub(rf"\1{VALUE}", _QUOTED.sub(rf"\1{VALUE}", text))


def names(graph: Graph, key: str, shows_rows: bool = False) -> Callable[[str], str]:
    """Gives a column's name as it may be shown. Where it could be a value, someone must have typed it."""
    if shows_rows or key not in graph.from_data:
        return str
    nodes = [graph.nodes.get(each) or graph.sources.get(each) or {} for each in graph.upstream([key])]
    typed = " ".join(
        f"{node.get('name')} {node.get('raw_code')} {' '.join(node.get('columns', ()))}" for node in nodes
    ).lower()
    return lambda name: name if re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", typed) else VALUE


def without_names(text: str, graph: Graph, key: str) -> str:
    """An error about a node that is `from_data`. It may quote the SQL, and suggest or list columns."""
    shown = names(graph, key)

    def masked(found: re.Match[str]) -> str:
        start, name, end = (part for part in found.groups() if part is not None)
        return start + ".".join(map(shown, name.split("."))) + end

    return _NAMED.sub(masked, _EXCERPT.sub(rf"\1{VALUE}", text))
