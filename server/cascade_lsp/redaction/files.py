"""A file with its secrets hidden, and the way back from a model's version of it."""

import re
from collections import Counter

from cascade_lsp.errors import Refused
from cascade_lsp.redaction import known, placeholders
from cascade_lsp.redaction.placeholders import Span, covered, tagged
from cascade_lsp.redaction.settings import place_of
from cascade_lsp.redaction.text import find

_LIKE_A_TAG = re.compile(r"\[hidden:\w{0,20}\]?")
_MASK = r"(?:[*x.…•]{3,}|\W?(?i:hidden|redacted|masked)\W?)"
_STAND_IN = "Zq7Xk2Vw9Jm4Tb6Rn8Yc3Hd5"
_MAX_CACHED = 100_000
_spans: dict[tuple[str, int, int], list[Span]] = {}


class HiddenFile:
    def __init__(self, path: str, real: str) -> None:
        self._path, self._real = path, real
        self._secrets: dict[str, str] = {}
        self.text = covered(real, _find(path, real), self._placeholder)

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset(self._secrets.values())

    def restored(self, text: str) -> str:
        """`text` with this file's secrets put back. Raises Refused rather than lose or show one."""
        self._check_placeholders(text)
        self._check_masks(text)
        if not self._secrets:
            return text
        real = placeholders.TAGGED.sub(lambda match: self._secrets.get(match[0], match[0]), text)
        self.check_still_hidden(HiddenFile(self._path, real).text, text)
        return real

    def check_still_hidden(self, after: str, before: str) -> None:
        """Both are as a model would see them."""
        lost = Counter(placeholders.TAGGED.findall(before)) - Counter(placeholders.TAGGED.findall(after))
        for placeholder in lost.keys() & self._secrets.keys():
            secret = self._secrets[placeholder]
            if after.count(secret) > before.count(secret):
                raise Refused(
                    f"{placeholder} is a secret, and there it would no longer be recognised as one; "
                    "keep it in its file, under a name such as `password` or `api_key`"
                )

    def _placeholder(self, secret: str) -> str:
        placeholder, salt = tagged(secret), ""
        while self._secrets.setdefault(placeholder, secret) != secret:  # Two secrets have one tag.
            placeholder = tagged(secret + (salt := salt + "\0"))
        return placeholder

    def _check_placeholders(self, text: str) -> None:
        foreign = set(_LIKE_A_TAG.findall(text)) - self._secrets.keys() - set(_LIKE_A_TAG.findall(self._real))
        if self._plain_placeholders(text) > self._plain_placeholders(self.text):
            foreign.add(placeholders.PLAIN)
        if foreign:
            raise Refused(
                f"{min(foreign)} stands for a secret that {self._path} does not hold, so it cannot be "
                "written there. Copy this file's own placeholders exactly. Read any other secret from the "
                "environment or from its own file; in a test, use a made-up value"
            )

    def _plain_placeholders(self, text: str) -> int:
        """Only where a secret would stand: `[hidden]` is also a CSS selector."""
        if placeholders.PLAIN not in text:
            return 0
        probe = text.replace(placeholders.PLAIN, _STAND_IN)
        return sum(
            _STAND_IN in probe[start:end] for start, end in find(probe, place_of(self._path), (), repeats=0)
        )

    def _check_masks(self, text: str) -> None:
        """A model that takes a placeholder for a mask may write a mask of its own, and the secret is lost."""
        gone = self._secrets.keys() - placeholders.TAGGED.findall(text)
        for placeholder in gone:  # To a tool that rewrites YAML, the brackets make a list.
            if placeholder.strip("[]") in text:
                raise Refused(f"a secret would be lost; write {placeholder} exactly, with its brackets")
        for line in self.text.split("\n") if gone else ():
            for placeholder in gone.intersection(placeholders.TAGGED.findall(line)):
                lead = line.partition(placeholder)[0].lstrip()[-40:]
                masked = re.compile(re.escape(lead) + _MASK + r"(?![\w:])")
                if lead and len(masked.findall(text)) > len(masked.findall(self.text)):
                    raise Refused(f"the secret after `{lead}` would be lost; write {placeholder} to keep it")


def _find(path: str, text: str) -> list[Span]:
    """Cached, because each search reads every file."""
    secrets = known.values()
    key = (path, hash(text), hash(secrets))
    if (spans := _spans.get(key)) is None:
        if len(_spans) >= _MAX_CACHED:
            _spans.clear()
        spans = _spans[key] = find(text, place_of(path), secrets)
    return spans
