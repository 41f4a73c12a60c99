"""The optional request fields that a model's server has refused, remembered so that it is asked once."""

import contextlib
import hashlib
import re

from cascade_lsp.config import paths
from cascade_lsp.config.providers import ModelRef
from cascade_lsp.config.storage import write_atomically
from cascade_lsp.models.faults import Rejected

_LIMITS = {"max_tokens", "max_completion_tokens"}
_LASTING = {*_LIMITS, "temperature", "stream_options", "cache_control", "reasoning_content"}
# Signed reasoning is refused where the history before it was trimmed: that is no trait of the model.
_FIELDS = re.compile(rf"\b({'|'.join(sorted(_LASTING))}|signature)\b")
_OVER = re.compile(r"too (large|big|high)|at most|maximum|less than|exceed|range|between|<=|>", re.I)


class RefusedFields:
    def __init__(self, ref: ModelRef) -> None:
        key = hashlib.sha256(f"{ref.provider.base_url} {ref.name}".encode(errors="replace")).hexdigest()
        self._file = paths.cache_home() / "models" / key[:16]
        self._learned: set[str] = set()
        self.refused: set[str] = set()
        with contextlib.suppress(OSError):
            self.refused = set(self._file.read_text("ascii", "replace").split()) & _LASTING

    def learn(self, rejection: Rejected, request: str) -> str | None:
        """The field of this request that the server objects to, if it is one that we can now do without."""
        named = _FIELDS.findall(rejection.said) if rejection.status in (400, 422) else []
        field = next((name for name in named if f'"{name}":' in request and name not in self._learned), None)
        if field:
            self._learned.add(field)
            self.refused = (self.refused - _LIMITS if field in _LIMITS else self.refused) | {field}
            with contextlib.suppress(OSError):  # Forgetting costs only one refused request.
                write_atomically(self._file, " ".join(self.refused & _LASTING).encode())
        return field


def lower_output_limit(rejection: Rejected, asked: int) -> int | None:
    """The largest output limit that the server allows, if its complaint is that we asked for more."""
    said = rejection.said
    if rejection.status in (400, 422) and _LIMITS & set(_FIELDS.findall(said)) and _OVER.search(said):
        numbers = [int(number) for number in re.findall(r"(?<![\w.-])[0-9]{3,7}\b", said)]
        return max((number for number in numbers if 256 <= number < asked), default=None)
    return None
