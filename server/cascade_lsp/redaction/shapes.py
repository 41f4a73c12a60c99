"""Secrets that show what they are: vendors' tokens, URL passwords, auth headers and private keys.

Every pattern starts with a literal and has bounded or possessive repeats, so a scan takes linear time.
"""

import base64
import re
from collections.abc import Iterator

from cascade_lsp.redaction.placeholders import Span
from cascade_lsp.redaction.words import is_distinctive, is_literal, is_random

_PREFIX = re.compile(
    r"""gh[pousr]_ | github_pat_ | gl(?:pat|rt|dt|ptt)- | glsa_ | gsk_
      | sk-(?:ant-|proj-|or-|svcacct-)? | sk_(?:live|test)_ | rk_(?:live|test)_ | whsec_
      | xox[abeprs]- | xapp- | xai- | shp(?:at|ss|ca|pa)_ | sbp_ | sb_secret_ | sntry[su]_
      | npm_ | pypi-AgE | hf_ | hvs\. | do[opr]_v1_ | dckr_pat_ | dapi | dbt[cu]_ | lin_api_ | pplx- | ya29\.
      | AIza | GOCSPX- | ATATT | AGE-SECRET-KEY- | SG\.[\w-]{22}\.""",
    re.VERBOSE | re.ASCII,
)
# Shorter than any real one, so that a token which a test runner has shortened still matches.
_BODY = re.compile(r"[\w-]{4,}+(?:\.\.\.[\w-]++)?", re.ASCII)
_NOT_A_NAME = re.compile(r"[A-Za-z0-9]{24}|\w\.\.\.\w|\d{8}")
_WHOLE = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(A[KS]IA[A-Z0-9]{16})\b",
        r"(eyJ(?<![\w-]eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*+)",
        r"hooks\.slack\.com/services/([\w/]{20,}+)",
        r"discord(?:app)?\.com/api/webhooks/([\w/-]{40,}+)",
        r"sig=(?<=[?&]sig=)([\w%+/=]{40,}+)",
    )
]
_NOT_IN_URL = r"""\s"'`<>\\"""
_URL = re.compile(
    rf"""://(?:
        (?P<user>[^{_NOT_IN_URL}/:]{{0,100}}+)(?<!\[hidden):
        (?P<password>[^{_NOT_IN_URL}/]{{1,300}}|(?!\d+[/?\#])[^{_NOT_IN_URL}@:]{{1,100}}+)
      | (?P<token>[\w-]{{20,200}}+)
    )@(?=[\w\[$({{/%])""",
    re.VERBOSE,
)
_GO_ADDRESS = re.compile(rf":(?<!\[hidden:)([^{_NOT_IN_URL}:]{{4,100}})@(?:tcp|unix)\(")
_SCHEME = re.compile(r"(?:Basic|Bearer|Token|basic|bearer|token) ([\w.~+/-]{6,}+=*+)", re.ASCII)
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_BASE64 = re.compile(r"(?:\\+[nr])*+((?:[A-Za-z0-9+/=]|\\/)++)")
_ONLY_BASE64 = re.compile(r"(?:[A-Za-z0-9+/=\s]|\\+[nr/])*+")
_KEY_CHARS = 16_000
_KEY_GAP = 160  # Between two lines of a key: quotes, a log's prefix, or an encrypted key's headers.


def find(text: str) -> Iterator[Span]:
    yield from _tokens(text)
    if "@" in text:
        yield from _passwords(text)
    yield from _headers(text)
    yield from _private_keys(text)


def _tokens(text: str) -> Iterator[Span]:
    for pattern in _WHOLE:
        yield from (match.span(1) for match in pattern.finditer(text))
    position = 0
    while prefix := _PREFIX.search(text, position):
        start, position = prefix.span()
        before = text[max(start - 2, 0) : start]
        if (not before[-1:].isalnum() or before in (r"\n", r"\t")) and (body := _BODY.match(text, position)):
            position = body.end()
            if is_random(body[0]) or _NOT_A_NAME.search(body[0]):
                yield start, position


def _passwords(text: str) -> Iterator[Span]:
    for match in _URL.finditer(text):
        if match["token"]:
            if is_random(match["token"]) and text.endswith(("http", "https"), 0, match.start()):
                yield match.span("token")
        elif match["password"] != match["user"] and is_literal(match["password"]):
            yield match.span("password")
    if "@tcp(" in text or "@unix(" in text:
        yield from (match.span(1) for match in _GO_ADDRESS.finditer(text) if is_literal(match[1]))


def _headers(text: str) -> Iterator[Span]:
    for match in _SCHEME.finditer(text):
        value, scheme = match[1], match[0][:5].lower()
        in_header = "authorization" in text[max(match.start() - 24, 0) : match.start()].lower()
        if (
            (scheme == "basic" and _is_login(value))
            or (in_header and is_literal(value) and (is_distinctive(value) or len(value) >= 20))
            or (scheme != "token" and is_random(value))
        ):
            yield match.span(1)


def _is_login(encoded: str) -> bool:
    try:
        login = base64.b64decode(f"{encoded}==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _private_keys(text: str) -> Iterator[Span]:
    """Output that was cut may hold only the first marker, or only the last."""
    edges = list(_KEY_EDGE.finditer(text))
    for before, after in zip([None, *edges], [*edges, None], strict=True):
        start, end = before.end() if before else 0, after.start() if after else len(text)
        opened, closed = bool(before and before[1] == "BEGIN"), bool(after and after[1] == "END")
        if opened and closed and _ONLY_BASE64.fullmatch(text, start, end):
            yield from (run.span(1) for run in _BASE64.finditer(text, start, end))
            continue
        if opened:
            runs = [run.span(1) for run in _BASE64.finditer(text, start, min(end, start + _KEY_CHARS))]
            yield from _key_lines(text, runs, start)
        if closed:
            runs = [run.span(1) for run in _BASE64.finditer(text, max(start, end - _KEY_CHARS), end)]
            lines = list(_key_lines(text, runs[::-1], end))
            yield from lines
            if lines:  # The last line of a key is short.
                yield from (run for run in runs if run[0] > lines[0][0] and run[1] - run[0] >= 4)


def _key_lines(text: str, runs: list[Span], edge: int) -> Iterator[Span]:
    """The runs that look like key material, going away from a marker until there are no more."""
    reached = (edge, edge)
    for start, end in runs:
        if max(start - reached[1], reached[0] - end) > _KEY_GAP:
            return
        if end - start >= 60 or is_random(text[start:end]):
            reached = (start, end)
            yield reached
