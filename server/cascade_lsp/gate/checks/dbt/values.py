"""Databases quote the value that they choke on. Without `show_rows`, that must not reach a model."""

import re

from cascade_lsp.gate.checks.dbt.manifest import Graph

_FETCHES = re.compile(r"\b(?:run_query|load_result)\s*\(")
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
    text = _POINTED_AT.sub(r"\1<a value>", text)
    return _TO_THE_END.sub(r"\1<a value>", _QUOTED.sub(r"\1<a value>", text))


def compiled_from_data(graph: Graph) -> set[str]:
    """The nodes that query while they compile, as `get_column_values` does. Their SQL holds the answer."""
    macros = (
        key
        for key, macro in graph.macros.items()
        if macro["package_name"] != "dbt" and _FETCHES.search(macro["macro_sql"])
    )
    themselves = {key for key, node in graph.nodes.items() if _FETCHES.search(node.get("raw_code", ""))}
    return themselves.union(*map(graph.users, macros))
