"""Just enough reading of SQL with Jinja in it: what is code, and what is a comment or a string."""

import re
from collections.abc import Iterator
from functools import reduce

_STRING = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
# A `}}` in a string or at the end of a dictionary closes no tag, and hooks are full of both.
_INSIDE = reduce(lambda inner, _: rf"{_STRING}|\{{(?:{inner})*+\}}|[^{{}}]", range(5), rf"{_STRING}|[^{{}}]")
TAG = re.compile(rf"\{{\{{(?:{_INSIDE})*+\}}\}}|\{{%(?>{_STRING}|.)*?%\}}", re.S)
_JINJA_COMMENT = re.compile(r"\{#.*?#\}", re.S)
_NOT_CODE = re.compile(r"--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'", re.S)
_TOKEN = re.compile(rf'""".*?"""|{_STRING}|.', re.S)


def without_comments(text: str) -> str:
    """Only Jinja's. A tag inside an SQL comment still runs."""
    return _JINJA_COMMENT.sub(_blank, text)


def code(text: str) -> str:
    """The SQL alone, with each line where it was. An expression of Jinja's becomes the word `_jinja_`."""
    plain = TAG.sub(lambda tag: "_jinja_" * tag[0].startswith("{{") + _blank(tag), without_comments(text))
    return _NOT_CODE.sub(lambda found: ("''" if found[0][0] == "'" else " ") + _blank(found), plain)


def arguments(text: str, start: int) -> Iterator[str]:
    """What stands between commas, from `start` to the bracket that closes the list."""
    value, depth = "", 0
    for token in (found[0] for found in _TOKEN.finditer(text, start)):
        depth += (token in "([{") - (token in ")]}")
        if depth < 0:
            break
        if token == "," and not depth:
            yield value.strip()
            value = ""
        else:
            value += token
    yield value.strip()


def plain(text: str) -> str:
    return " ".join(text.split())


def _blank(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")
