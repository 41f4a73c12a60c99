"""Secrets that only their name gives away: `password: …`, `API_KEY = "…"`, `--token …`."""

import re
from collections.abc import Iterator
from enum import IntEnum

from cascade_lsp.redaction.placeholders import Span
from cascade_lsp.redaction.words import Promise, is_distinctive, is_literal, is_random, promise


class Place(IntEnum):
    """Where a setting stands. Each hides all that the ones before it do."""

    ANYWHERE = 0
    CODE = 1
    SETTINGS = 2
    """Code that holds settings, and JSON: any quoted value counts."""
    DATA = 3
    """YAML, INI and their like: a value needs no quotes."""


_NO_SETTINGS = re.compile(
    r"(?:^|[/_.-])(?:locales?|i18n|l10n|lang|translations?|messages)[/_.-]"
    r"|lock\.(?:json|yaml)$|(?:^|/)(?:package|composer)\.json$"
)
_TEST = re.compile(r"(?:^|[/_.-])(?:tests?|specs?)[/_.-]|conftest")
_DATA = re.compile(
    r"\.(?:ya?ml|ini|cfg|cnf|conf|config|properties|service)(?:\.(?:j2|bak|local|dist|example|sample))?$"
    r"|(?:^|/)(?:\.?\w*(?:config|credentials|secrets?|tokens?|cfg)|\.\w+rc)$"
)
_SETTINGS = re.compile(
    r"\.(?:json[c5]?|toml|xml|tf|hcl|plist)$|(?:settings|config|secrets|credentials)(?:[_.][\w.]+|/\w+\.py)$"
)
_NAME_END = re.compile(
    r"""(?:pass(?:word|wd|phrase|)|pwd?|pat|secret|token|key|auth(?:orization|)|credentials?|session_?id)
    (?:[_-]?(?:base|data|value|prod|production|staging|dev|live|\d)){0,2}+(?=[\\"' \t:=>])""",
    re.VERBOSE,
)
_NAME_START = re.compile(r"[\w.-]*+")
_VALUE = re.compile(
    r"""(?:
        (?:\\?["']\]?)?[ \t]{0,40}+
        (?: :[ \t][\w\[\]|&' ]{1,30}=[ \t](?=["'])                    # a type, then the value
          | :[ \t]+[|>][+-]?\r?\n | :- | => | := | ={1,3}+ | : | \|\| | \?\? )
      | ["']?\r?\n[ \t]{1,40}+value: | "[ ]value=                     # a name and its value, side by side
      | (?P<listed>\\?["'],\s{0,40}+(?:default=)?(?=\\?["']))         # arguments, or a variable's default
      | (?P<flag>[ ])
    )[ \t]{0,40}+
    (?:(?:&[\w-]{1,80}+|!!str)[ ]{1,8}+)?                             # YAML's anchor or tag
    (?: [bru]?(?:
            \\"(?P<escaped>[^"\\\n]{1,8000}+)\\"
          | "(?:"")?(?P<double>(?:[^"\\\n]|\\.){1,8000}+)"
          | '(?:'')?(?P<single>(?:[^'\\\n]|\\.){1,8000}+)' )
      | (?P<bare>[^\s"'`<\\]) )
    | >(?P<element>[^<>\s]{1,500}+)</""",
    re.VERBOSE,
)
_REST_OF_LINE = re.compile(r"(?:[^\s]|[ \t]{1,8}+(?![#;\s]|$)){1,8000}+")
_BARE_PART = re.compile(r"""[^\s"'`<\\&;,)}\]]{0,8000}+""")
_LONG = 200
_STARTS_LINE = re.compile(r"(?:^|\n)[ \t#+-]*+(?:E +|export |ENV |set |name: [\"']?)?$")
# What comes before a name in a connection string or a query, and before a variable in a command or a list.
_IN_PAIRS = re.compile(r"(?:[;?&]|\w=[\w.-]++ )$")
_IN_COMMAND = re.compile(r"""(?:["']|-e |--env |export )$""")
_CALL = re.compile(r"""\w\(\s*+["']$""")
_MADE_UP = re.compile(r"(?:test|abc|pass|password|secret|foo)1?2?3?4?5?6?", re.I)
_NAMES_A_SECRET = re.compile(r"pass|pwd|secret|token|key|auth|credential", re.I)
_VARIABLE_OR_WORD = re.compile(r"[A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)++|[A-Z][a-z]++|\w++(?:\.\w++){2,}+")


def place_of(path: str) -> Place:
    path = path.lower()
    if _NO_SETTINGS.search(path):
        return Place.ANYWHERE
    if _DATA.search(path):
        return Place.DATA
    if _TEST.search(path):  # A model must be able to read a test's plain passwords, and use them in the next.
        return Place.ANYWHERE
    return Place.SETTINGS if _SETTINGS.search(path) else Place.CODE


def find(text: str, place: Place) -> Iterator[Span]:
    lower = text.replace("\u0130", "i").lower()  # The one letter whose lower case is longer.
    lower, done = lower.replace("\n", " ").replace("\r", " "), 0
    for ending in _NAME_END.finditer(lower):
        if ending.start() < done or not (match := _VALUE.match(text, ending.end())):
            continue
        backwards = text[max(ending.start() - 60, 0) : ending.start()][::-1]
        start = ending.start() - _length(_NAME_START, backwards)
        name = text[start : ending.end()]
        if (match["flag"] and not name.startswith("--")) or not (promised := promise(name)):
            continue
        if match["element"] and text[start - 1 : start] != "<":
            continue
        if match["bare"]:
            span = _unquoted(text, match, start, promised, place)
            # Without this, a long run of names would be read again from each of them.
            done = match.start("bare") + _length(_BARE_PART, text, match.start("bare")) - _LONG
        else:
            span = match.span(match.lastgroup or 0)
            value = text[span[0] : span[1]]
            # Any two strings may follow each other. Only a flag, or `getenv("NAME", …)`, makes them a pair.
            is_pair = name.startswith("--") or (
                name.isupper() and _CALL.search(text[max(start - 40, 0) : start])
            )
            is_apart = match["listed"] and not is_pair and not is_random(value)
            is_its_name = name.lower().endswith(value.lower())  # `REFRESH_TOKEN = "refresh_token"`
            span = span if not is_apart and not is_its_name and _is_secret(value, promised, place) else None
        if span:
            done = span[1]
            yield span


def _is_secret(value: str, promised: Promise, place: Place) -> bool:
    if not is_literal(value) or value.lower().startswith(("--", "basic ", "bearer ", "token ")):
        return False
    if is_random(value):
        return promised > Promise.FAINT or len(value) >= 20
    if promised is Promise.FAINT:
        return False
    is_name = _VARIABLE_OR_WORD.fullmatch(value)
    if promised is Promise.LIKELY:
        shortest = 8 if place >= Place.SETTINGS else 16
        plain = place is Place.DATA and " " not in value and not value.isdigit()
        return len(value) >= shortest and not is_name and (plain or is_distinctive(value))
    mentions = _NAMES_A_SECRET.search(value)
    if place >= Place.SETTINGS:
        return not (mentions and (is_name or " " in value))
    if is_distinctive(value):
        return not (is_name and mentions) and not _MADE_UP.fullmatch(value)
    is_plain = len(value) >= 8 and value.isascii() and " " not in value
    return place is Place.CODE and is_plain and not is_name and not mentions


def _unquoted(text: str, match: re.Match[str], name_at: int, promised: Promise, place: Place) -> Span | None:
    """In code, what has no quotes is an expression. So it counts only where a line can be nothing else."""
    start, name = match.start("bare"), text[name_at : match.start()]
    before = text[max(name_at - 60, 0) : name_at]
    if _STARTS_LINE.search(before) and not match["flag"]:
        line = text[start : start + _length(_REST_OF_LINE, text, start)]
        is_variable = name.isupper() and start == match.start() + 1 and not re.search(r"""[\s"'`<\\]""", line)
        is_data = place is Place.DATA or (is_variable and not re.search(r"[(\[]|[,;)]$", line))
        is_data = is_data or (promised is Promise.SURE and _is_lone_password(line))
        if is_data and not _is_markup(line) and _is_secret(line, promised, Place.DATA):
            return start, start + len(line)
    value = text[start : start + _length(_BARE_PART, text, start)]
    if re.search(r"[(\[{]", value):
        return None
    is_tight = start == match.start() + 1
    if (place is Place.DATA and before.endswith(("{", "{ ", ", ")) and not match["flag"]) or (
        is_tight and (_IN_PAIRS.search(before) or (name.isupper() and _IN_COMMAND.search(before)))
    ):
        is_secret = _is_secret(value, promised, place)
    else:
        is_a_value = is_random(value) or (is_tight and name.startswith("--"))
        is_secret = is_a_value and _is_secret(value, promised, Place.ANYWHERE)
    return (start, start + len(value)) if is_secret else None


def _is_markup(line: str) -> bool:
    """A collection, a block, a comment, or YAML's `*alias` and `!tag`. A password may start as those do."""
    if line.startswith(("&", "*", "!", "#")):
        return "_" in line or not is_distinctive(line)
    return line.startswith(("[", "{", "|", ">"))


def _is_lone_password(line: str) -> bool:
    """`hunter2`, as in YAML that was pasted or printed; not a type or a variable, such as `pass2`."""
    is_word = re.fullmatch(r"[a-z][\w!@#$%^&*-]*+", line) and "_" not in line
    return bool(is_word) and is_distinctive(line) and not _NAMES_A_SECRET.search(line)


def _length(pattern: re.Pattern[str], text: str, start: int = 0) -> int:
    match = pattern.match(text, start)
    return match.end() - start if match else 0
