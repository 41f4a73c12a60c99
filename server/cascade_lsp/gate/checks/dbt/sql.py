"""Just enough reading of SQL with Jinja in it: what is code, and what is a comment or a string."""

import re

TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.S)
_JINJA_COMMENT = re.compile(r"\{#.*?#\}", re.S)
_NOT_CODE = re.compile(r"--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'", re.S)


def without_comments(text: str) -> str:
    """Only Jinja's. A tag inside an SQL comment still runs."""
    return _JINJA_COMMENT.sub(_blank, text)


def code(text: str) -> str:
    """The SQL alone, with each line where it was. An expression of Jinja's becomes the word `_jinja_`."""
    plain = TAG.sub(lambda tag: "_jinja_" * tag[0].startswith("{{") + _blank(tag), without_comments(text))
    return _NOT_CODE.sub(lambda found: ("''" if found[0][0] == "'" else " ") + _blank(found), plain)


def _blank(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")
