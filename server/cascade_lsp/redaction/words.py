"""Judges whether a name promises a secret, and whether a value looks like one."""

import re
from enum import IntEnum
from functools import lru_cache

from cascade_lsp.redaction import placeholders


class Promise(IntEnum):
    NONE = 0
    FAINT = 1
    """`STRIPE_KEY`, `auth`: only a long random value counts."""
    LIKELY = 2
    """`token`, `DB_PASS`: but a parser has tokens too, and a compiler has passes."""
    SURE = 3
    """`password`, `api_key`."""


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SUFFIX = re.compile(r"(?: (?:base|data|value|prod|production|staging|dev|live))+$")
_SURE = re.compile(
    r"(?:pass(?:word|wd|phrase)|secret|(?:db|database|smtp|mail|admin|root|user|sql|redis) ?(?:pass|pwd?)"
    r"|(?:api|secret|access|private|signing|encryption|master|auth|license|account|subscription) ?key"
    r"|(?:access|refresh|api|auth|bearer|bot|private|session) ?token)$"
)
_LIKELY = re.compile(r"(?:token|\b(?:pass|pwd?|(?:gh|git ?hub|git ?lab) pat|credentials?|authorization))$")
_FAINT = re.compile(r"(?:\w key|\bauth|\bpat|\bsession ?id)$")
_HARMLESS = re.compile(
    r"\b(?:public|pub|publishable|cache|primary|foreign|sort|partition|idempotency|page|next|cancel\w*|host"
    r"|socket)"
    r" (?:key|token)$|^(?:is|has|use|show|hide|allow|require|forgot|reset|change|existing|persist) "
)
_ABOUT_A_SECRET = re.compile(
    r"(?:id|uuid|name|file|path|dir|url|uri|arn|ref|hash|digest|sha|address|char|alphabet|pattern|regex"
    r"|type)(?:e?s)?"
)
_REFERENCE = re.compile(
    r"^\[\w+\]+$|\$\(|\{%|#\{|%\(\w+\)|^\$[A-Za-z_][A-Za-z_.:]*\d?$"
    r"|^%\w+%$|^%[sdvqr]$|^(?:~|\.\.?)[/\\]|^(?:/[a-z_.][\w.-]*)+/?$(?<![A-Z])|^[A-Z]:\\"
    r"|^(?:env|file|vault|arn):|^-----|^[\w.]+@[a-z.]+\.(?:com|org|net)$"
)
_FIELD = re.compile(r"\{[\w.\[\]'\"!:()]*\}|<[\w .|/-]+>")
_TEMPLATE_OR_PATTERN = re.compile(r"\{\{|\$\{|://|\[[^\]]{0,40}(?:a-[fz]|0-9)")
_SAMPLE = re.compile(
    r"(?:(?:my|your|the|a|some|new|old|test|fake|dummy|example|sample|bad|wrong|invalid|valid|api|access|auth"
    r"|db|user|pass(?:word|wd)?|pwd?|secret|token|key|here|foo|bar|baz|change_?(?:me|it))[ _-]?){1,4}\d?"
    r"|true|false|yes|no|on|off|null|nil|none|undefined|required|optional|string|str|read|write|inherit"
    r"|include|omit|same-origin|postgres|mysql|root|admin|guest|repo|todo|redacted|x+|[\W_]+"
    r"|text|bool(?:ean)?|bytes|n?(?:var)?char(?:\(\d+\))?|(?:required|nullable)\|.*",
    re.I,
)
_CHANGE_OF_KIND = re.compile(r"(?=[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z])")
_IDENTIFIER = re.compile(r"[\w.]*(?:Key|Token|Secret|Password)[A-Za-z]{0,8}|(?:[A-Z][a-z]{2,}+|To|Of|Is)++")
_LOWER_RUN = re.compile(r"[a-z]{4,}")


@lru_cache(maxsize=4096)
def promise(name: str) -> Promise:
    words = _SUFFIX.sub("", " ".join(_WORD.findall(name)).lower())
    if _HARMLESS.search(words):
        return Promise.NONE
    if _SURE.search(words):
        return Promise.SURE
    if _LIKELY.search(words):
        return Promise.LIKELY
    return Promise.FAINT if _FAINT.search(words) else Promise.NONE


@lru_cache(maxsize=4096)
def promise_within(name: str) -> Promise:
    """Also of a name that goes on, as `API_KEY_OPENAI` and `api_keys` do. `API_KEY_ID` promises nothing."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or _ABOUT_A_SECRET.fullmatch(words[-1]):
        return Promise.NONE
    starts = (" ".join(words[:end]) for end in range(1, len(words) + 1))
    return max(max(promise(start), promise(start.removesuffix("s"))) for start in starts)


def is_literal(value: str) -> bool:
    """False for a variable, a template, a path, a stock word such as `changeme`, or a placeholder."""
    if len(value) < 4 or placeholders.ANY.search(value) or _SAMPLE.fullmatch(value[:80]):
        return False
    start = value[:400]
    if _TEMPLATE_OR_PATTERN.search(start):
        return False
    # A password may hold brackets by chance. Then what stands around them looks like a password too.
    rest, fields = _FIELD.subn("", start)
    is_reference = _REFERENCE.search(start) or (fields and not is_distinctive(rest))
    return not is_reference or is_random(value)


def is_random(value: str) -> bool:
    """As a program would generate it: `sha256_digest` and `Base64String` are not."""
    value = value[:200]
    if len(value) < 12 or " " in value or not value.isascii() or _IDENTIFIER.fullmatch(value):
        return False
    changes = len(_CHANGE_OF_KIND.findall(value))
    in_words = sum(map(len, _LOWER_RUN.findall(value)))
    return changes >= max(4, len(value) // 8) and in_words < len(value) * 0.55


def is_distinctive(value: str) -> bool:
    """Unlikely to stand in code or prose for any other reason: `hunter2`, but not `development`."""
    if len(value) < 6 or " " in value or not value.isascii():
        return False
    return bool(re.search("[A-Za-z]", value) and re.search(r"\d|\w[!@#$^&*]\w", value)) or is_random(value)
