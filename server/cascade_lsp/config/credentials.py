"""A provider's secrets, as read from the environment."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from cascade_lsp.errors import ConfigError

# Shorter values are placeholders, and occur in plain words.
_SHORTEST_SECRET = 6


@dataclass(frozen=True, repr=False)
class Credentials:
    key: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    """The values for `header_env`."""
    in_query: tuple[str, ...] = ()
    """Keys that the address holds. A redirect or a 404 repeats them."""

    @property
    def values(self) -> list[str]:
        """Longest first. A server may echo `Bearer TOKEN` whole, or only the token."""
        whole = [self.key or "", *self.headers.values(), *self.in_query]
        whole += [quote(value, safe="") for value in self.in_query]
        forms = {form for value in whole for form in (value, value.rpartition(" ")[2])}
        return sorted((form for form in forms if len(form) >= _SHORTEST_SECRET), key=len, reverse=True)

    def hidden_in(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, "[key]").replace(json.dumps(value)[1:-1], "[key]")
        return text


def secret_in(variable: str, host: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise ConfigError(
            f"{variable} is not set", code="key_missing", hint=f"export your key for {host} in it"
        )
    if not (value.isascii() and value.isprintable()):
        problem = f"{variable} holds a character that no key has"
        raise ConfigError(problem, code="key_malformed", hint="copy the key again")
    return value
