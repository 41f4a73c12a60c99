"""Databases quote the value that they choke on. Without `show_rows`, that must not reach a model."""

import re

_BEFORE_A_VALUE = (
    r"invalid input (?:syntax|value) for [^:\n]*: |out of range: |malformed \w+ literal: |Token "
    r"|[Cc]ould not (?:convert|cast|parse) (?:string |value )?|(?:Date|Timestamp) (?=')"
    r"""|\bvalue (?=["'])|with value |field format: |[Dd]uplicate key |Input: """
)
_VALUE = r""""(?:[^"\n]|"(?=\w))*"|'(?:[^'\n]|'(?=\w))*'|-?\d[\d.e+]*"""
_QUOTED = re.compile(f"({_BEFORE_A_VALUE})(?:{_VALUE})")
_TO_THE_END = re.compile(
    r"(Failing row contains |Key \([^\n]*?\)=|JSON data, line \d+: |Original Line: |Bad \w+ value: ).*"
)


def hidden(text: str) -> str:
    return _TO_THE_END.sub(r"\1<a value>", _QUOTED.sub(r"\1<a value>", text))
