"""Secrets that stand near their name, in whatever syntax: a call, a list, a macro, a query, the next line.

The syntax is not parsed here, so the value must look like a secret by itself.
"""

import re
from collections.abc import Iterator

from cascade_lsp.redaction.placeholders import Span
from cascade_lsp.redaction.words import Promise, is_distinctive, is_literal, is_random, promise_within

_WORD = re.compile(r"pass|secret|token|key|credential|session")
_NAME_PART = re.compile(r"\w{0,60}+")
_VALUE = re.compile(
    r"""(?P<between>[\s"'`:=?,(\[-]{1,48}?(?:(?:string|str|String)\s?=\s?["'`]?)?)
    (?P<value>\w(?:[\w+/!@\#$%^*~.-]|&(?!\w{1,40}=)){5,500}+=*+)(?![(\[{<])""",
    re.VERBOSE,
)
_QUOTES = ("'", '"', "`")
_IS_SET = re.compile(r"""(?:set\w+\(|password )["']|(?:put|set|setproperty)\("[\w.]+", ?"|\w+: ?`""", re.I)
_LOGINS = [
    re.compile(pattern)
    for pattern in (
        r"(?:IDENTIFIED (?:WITH \w{1,40} )?BY|identified by) '([^'\n]{1,200}+)'",
        r"""curl\b[^\n]{0,300}? (?:-u|--user) ["']?[\w.@-]{1,100}+:([^\s"']{1,200}+)""",
        r"""mysql\w{0,8} [^\n]{0,200}?(?<= )-p["']?([^\s"']{1,200}+)""",
        r"""uth ?[=(] ?\(?["'][\w.@-]{1,100}+["'], ?["']([^\s"']{1,200}+)["']\)""",
    )
]
_MADE_UP = re.compile(r"pass|secret|test|\w\.\w", re.I)


def find(text: str) -> Iterator[Span]:
    for pattern in _LOGINS:
        yield from (match.span(1) for match in pattern.finditer(text) if _is_password(match[1]))
    done = 0
    for word in _WORD.finditer(text.replace("\u0130", "i").lower()):  # As in `settings.find`.
        if word.start() < done:
            continue
        done = word.start() + _length(text[word.start() : word.start() + 60])
        if not (match := _VALUE.match(text, done)):
            continue
        start = word.start() - _length(text[max(word.start() - 60, 0) : word.start()][::-1])
        name, between, value = text[start:done], match["between"], match["value"]
        promised = promise_within(name)
        if len(value) >= 16 and is_random(value):
            is_cookie = name.lower() == "session" and between == "="
            is_next_item = "," in between or (between.isspace() and not name.isupper())
            is_secret = is_cookie or (promised > Promise.FAINT and not is_next_item)
            is_code = not between.endswith(_QUOTES) and ("." in value or value.isalpha() or between == "-")
            if is_secret and not is_code and is_literal(value):
                yield match.span("value")
                continue
        if promised is Promise.SURE and between.endswith(_QUOTES) and _is_password(value):
            is_whole = text.startswith(between[-1], match.end())
            lead = text[max(start - 40, 0) : match.start("value")]
            if is_whole and any(found.end() == len(lead) for found in _IS_SET.finditer(lead)):
                yield match.span("value")


def _is_password(value: str) -> bool:
    return is_literal(value) and (is_random(value) or (is_distinctive(value) and not _MADE_UP.search(value)))


def _length(text: str) -> int:
    match = _NAME_PART.match(text)
    return match.end() if match else 0
