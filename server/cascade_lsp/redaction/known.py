"""Secrets with no shape, known because the environment or a credential file holds them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import unquote

from cascade_lsp.redaction import settings, shapes
from cascade_lsp.redaction.placeholders import Span
from cascade_lsp.redaction.words import Promise, is_distinctive, is_literal, is_random, promise

MAX_FILE_BYTES = 64 << 10
_HOME_FILES = (
    ".aws/credentials", ".cargo/credentials.toml", ".config/gcloud/application_default_credentials.json",
    ".config/gh/hosts.yml", ".dbt/profiles.yml", ".docker/config.json", ".git-credentials", ".kube/config",
    ".my.cnf", ".netrc", ".npmrc", ".pgpass", ".pypirc",
)  # fmt: skip
_UNNAMED = {
    "netrc": re.compile(r"\bpassword\s+(\S+)"),
    "pgpass": re.compile(r"^(?:[^:\n]*+:){4}(\S+)", re.M),
}
_learnt: set[str] = set()
_current: frozenset[str] | None = None


def values() -> frozenset[str]:
    """Those that are distinctive enough to hide in any text, as of the last `refresh`."""
    return refresh() if _current is None else _current


def refresh() -> frozenset[str]:
    global _current
    _current = frozenset({*_learnt, *filter(is_telling, on_this_machine())})
    return _current


def learn(secrets: Iterable[str]) -> None:
    """A project's own secrets, to be hidden in all that this process sends or stores from now on."""
    _learnt.update(filter(is_telling, secrets))
    refresh()


def is_telling(value: str) -> bool:
    """Whether it can be hidden wherever it occurs, with no harm to ordinary text."""
    return len(value) >= 8 and (is_distinctive(value) or len(value) >= 20)


def on_this_machine() -> set[str]:
    found = set(in_environment(os.environ))
    home = os.path.expanduser("~")
    for name in _HOME_FILES:
        try:
            status = os.stat(path := os.path.join(home, name))
            found |= _in_home_file(path, status.st_mtime_ns) if status.st_size else set()
        except OSError:
            continue
    return found


def in_environment(environment: Mapping[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        yield from _in_variable(name, value)


def in_file(path: str, content: bytes, place: settings.Place = settings.Place.DATA) -> set[str]:
    text = content[:MAX_FILE_BYTES].decode("utf-8-sig", "replace")
    found = {text[start:end] for start, end in (*shapes.find(text), *settings.find(text, place))}
    for ending, pattern in _UNNAMED.items():
        found.update(pattern.findall(text) if path.endswith(ending) else ())
    return found | set(map(unquote, found))


def find(text: str, secrets: Iterable[str]) -> Iterator[Span]:
    for secret in secrets:
        start = text.find(secret)
        while start >= 0:
            yield start, start + len(secret)
            start = text.find(secret, start + len(secret))


@lru_cache(maxsize=1024)
def _in_variable(name: str, value: str) -> frozenset[str]:
    found = in_file(name, value.encode(errors="replace"), settings.Place.ANYWHERE)
    # `TOKEN_FOR_CI` promises as much as `CI_TOKEN`, but `TOKEN_FILE` and `KEY_ID` hold no secret.
    inner = max(map(promise, name.split("_")))
    is_named = promise(name) > Promise.FAINT or (promise(name) and is_distinctive(value))
    is_named = is_named or ((inner or "KEY" in name.upper()) and is_random(value))
    if is_named and is_literal(value) and not os.path.exists(value):
        found.add(value.strip())
    return frozenset(found)


@lru_cache(maxsize=64)
def _in_home_file(path: str, modified: int) -> set[str]:
    with open(path, "rb") as file:
        return in_file(path, file.read(MAX_FILE_BYTES))
