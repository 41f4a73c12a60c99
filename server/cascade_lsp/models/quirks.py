"""What a model's server has said that it refuses or needs, remembered from one run to the next."""

import contextlib
import hashlib
import json
import re
import time

from cascade_lsp.config import paths
from cascade_lsp.config.providers import ModelRef
from cascade_lsp.config.storage import write_atomically
from cascade_lsp.models import owed
from cascade_lsp.models.faults import Rejected
from cascade_lsp.models.loose import at, count_at, parsed

LIFETIME_SECONDS = 7 * 24 * 3600
"""Servers are upgraded, and a name may come to mean another model."""

_LIMITS = {"max_tokens", "max_completion_tokens"}
_OPTIONAL = {
    **{
        name: re.compile(rf"\b{name}\b")
        for name in (*sorted(_LIMITS), "temperature", "stream_options", "cache_control", "reasoning_content")
    },
    "include": re.compile(r"['\"`]include\b|encrypted content is not supported|reasoning\.encrypted", re.I),
}
"""Fields that a request can do without, each with the words that a server uses for it."""
_ANY_LIMIT = re.compile(r"\bmax_(completion_|output_)?tokens\b")
_OVER = re.compile(r"too (large|big|high)|at most|maximum|less than|exceed|range|between|<=|>", re.I)
_BAD_REASONING = re.compile(r"signature|encrypted[ _]content|items are not persisted|\brs_\w+", re.I)


class Quirks:
    def __init__(self, ref: ModelRef) -> None:
        server = f"{ref.provider.kind} {ref.provider.base_url} {ref.name}"
        self._file = (
            paths.cache_home() / "models" / hashlib.sha256(server.encode(errors="replace")).hexdigest()[:16]
        )
        stored = None
        with contextlib.suppress(OSError):
            stored = parsed(self._file.read_bytes())
        self._refused = _unexpired(at(stored, "refused"))
        self._owed = _unexpired(at(stored, "owed"))
        self._known_owed = owed.known(ref)
        self._tried: set[str] = set()
        self._is_saved = True

    @property
    def refused(self) -> frozenset[str]:
        return frozenset(self._refused)

    @property
    def owed(self) -> frozenset[str]:
        return frozenset({*self._owed, *self._known_owed} - self.refused)

    def learn(self, rejection: Rejected, request: str) -> str | None:
        """What to do differently, in words for the log. Each field is changed once, so retries end."""
        if rejection.status not in (400, 422):
            return None
        if owed.asks_for(rejection.said):
            field = owed.named_in(rejection.said)
            if not field or field in self._tried or field in self.owed:
                return None
            self._refused.pop(field, None)
            self._note(self._owed, field)
            return f"needs {field}"
        places = {
            name: found.start()
            for name, words in _OPTIONAL.items()
            if (found := words.search(rejection.said))
        }
        for field in sorted(places, key=places.__getitem__):
            if f'"{field}":' in request and field not in self._tried:
                for other in _LIMITS if field in _LIMITS else ():
                    self._refused.pop(other, None)
                self._note(self._refused, field)
                return f"refuses {field}"
        return None

    def confirm(self) -> None:
        """Call it when a request has worked. Until then, what was learnt is only a guess."""
        if not self._is_saved:
            self._is_saved = True
            with contextlib.suppress(OSError):  # Forgetting costs only one refused request.
                write_atomically(
                    self._file, json.dumps({"refused": self._refused, "owed": self._owed}).encode()
                )

    def _note(self, fields: dict[str, int], field: str) -> None:
        fields[field], self._is_saved = int(time.time()), False
        self._tried.add(field)


def _unexpired(learnt_at: object) -> dict[str, int]:
    times = {field: count_at(learnt_at, field) for field in (*_OPTIONAL, *owed.FIELDS)}
    return {field: then for field, then in times.items() if 0 <= time.time() - then < LIFETIME_SECONDS}


def refuses_reasoning(rejection: Rejected) -> bool:
    """Whether signed reasoning was refused, as it is when the history before it has been shortened."""
    is_about_it = rejection.status in (400, 404, 422) and _BAD_REASONING.search(rejection.said)
    return bool(is_about_it) and not owed.named_in(rejection.said)


def lower_output_limit(rejection: Rejected, asked: int) -> int | None:
    """The largest output limit that the server allows, if its complaint is that we asked for more."""
    said = rejection.said
    if rejection.status in (400, 422) and _ANY_LIMIT.search(said) and _OVER.search(said):
        numbers = [int(number) for number in re.findall(r"(?<![\w.-])[0-9]{3,7}\b", said)]
        return max((number for number in numbers if 256 <= number < asked), default=None)
    return None
