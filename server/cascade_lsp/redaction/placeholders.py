"""What stands in a secret's place."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable

Span = tuple[int, int]

PLAIN = "[hidden]"
TAGGED = re.compile(r"\[hidden:[0-9a-f]{8}\]")
ANY = re.compile(r"\[hidden(?::[0-9a-f]{8})?\]")
_KEY = os.urandom(16)  # Never stored or sent, so nobody can test a guess against a tag.


def tagged(secret: str) -> str:
    """The same for the same secret, for as long as this process lives."""
    digest = hashlib.blake2s(secret.encode(errors="surrogatepass"), key=_KEY, digest_size=4)
    return f"[hidden:{digest.hexdigest()}]"


def covered(text: str, spans: Iterable[Span], placeholder: Callable[[str], str] = tagged) -> str:
    """Spans that overlap become one. Each line gets its own placeholder, so line numbers stay."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    parts, done = [], 0
    for start, end in merged:
        parts += [text[done:start], re.sub(r"\S(?:.*\S)?", lambda m: placeholder(m[0]), text[start:end])]
        done = end
    return "".join([*parts, text[done:]])
