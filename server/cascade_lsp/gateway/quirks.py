"""What to change in a request that a target has refused, and what to remember of that."""

import math
import re
import time
from collections.abc import Iterable

from cascade_lsp.config.providers import OUTPUT_LIMITS, ModelRef
from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.wire.documents import Json
from cascade_lsp.gateway.wire.formats import ANTHROPIC, OPENAI, Format
from cascade_lsp.gateway.wire.history import without_cache_markers
from cascade_lsp.models import owed
from cascade_lsp.models.faults import Rejected
from cascade_lsp.models.quirks import LIFETIME_SECONDS, lower_output_limit, refuses_reasoning

# A change is one of these, or the name of a field: one of `owed.FIELDS` to fill in, any other to leave out.
NO_REASONING, FILL_THINKING, LOWER_LIMIT = "no reasoning", "fill thinking", "lower limit"
MAX_VOID = 20_000

# Optional fields of a request that we wrote, each with the words that a server uses to reject it.
OPTIONAL = {
    "stream_options": "stream_options|include_usage",
    "response_format": "response_format|json_schema",
    "text": r"text\.format|json_schema",
    "include": r"['`\"]include\b|encrypted content is not supported|reasoning\.encrypted",
    "reasoning_effort": "reasoning[_. ]effort|support thinking",
    "reasoning": "reasoning[_. ]effort|support thinking|['`\"]reasoning['`\"]",
    "output_config": "output_config|effort|output.format",
    "parallel_tool_calls": "parallel_tool_calls",
    "top_p": "top_p",
    "temperature": "temperature",
    "stop": "['`\"]stop['`\"]",
    "max_tokens": "max_completion_tokens",
}
_LASTING = re.compile(
    r"unknown|unrecogni[sz]ed|unsupported|not support|not permitted|not allowed|unavailable|deprecated"
)
_ABOUT_REASONING = re.compile(r"reasoning_(content|details)|extra_content|type ['`\"]reasoning")


class TargetQuirks:
    def __init__(self, ref: ModelRef, wire: Format) -> None:
        self._wire, self._own_limit = wire, ref.settings.max_output_tokens
        known = owed.known(ref) if wire is OPENAI else set()
        if wire is OPENAI and ref.provider.host == "api.openai.com":
            known.add("max_tokens")
        if wire is not ANTHROPIC and ref.provider.host != "openrouter.ai":
            known.add("cache_control")
        self._until = dict.fromkeys(known, math.inf)
        self._stated_limit: int | None = None
        self.void_reasoning: dict[str, None] = {}
        """The marks of reasoning that it has refused, oldest first. What it writes afterwards is valid."""

    @property
    def changes(self) -> set[str]:
        """Those to make before the first try."""
        now = time.monotonic()
        return {name for name, until in self._until.items() if until > now}

    def output_limit(self, changes: set[str]) -> int | None:
        return self._stated_limit if LOWER_LIMIT in changes else self._own_limit

    def change_for(self, refusal: Refusal, sent: Json, *, is_ours: bool, has_reasoning: bool) -> str | None:
        """None if there is nothing to try. A client's own mistake, in a request not `is_ours`, stays."""
        if refusal.status not in (400, 404, 422) or refusal.too_long:
            return None
        said, rejected = refusal.message.lower(), Rejected(refusal.status, refusal.message)
        if self._wire is OPENAI and (field := owed.named_in(said)):
            return self._learnt(field)
        if self._wire is ANTHROPIC and re.search("thinking.* must be passed back", said):
            return self._learnt(FILL_THINKING)
        is_about_thinking = self._wire is ANTHROPIC and "thinking" in said
        if has_reasoning and (
            is_about_thinking or refuses_reasoning(rejected) or _ABOUT_REASONING.search(said)
        ):
            return NO_REASONING
        asked = next((sent[key] for key in OUTPUT_LIMITS if isinstance(sent.get(key), int)), 0)
        if is_ours and (limit := lower_output_limit(rejected, asked)):
            self._stated_limit = limit
            return self._learnt(LOWER_LIMIT)
        if refusal.status == 404 or owed.asks_for(said) or "/v1/responses" in said:
            return None
        if "cache_control" in said and without_cache_markers(sent) is not sent:
            name: str | None = "cache_control"
        else:
            ours = OPTIONAL.items() if is_ours else ()
            name = next((key for key, words in ours if key in sent and re.search(words, said)), None)
        return self._learnt(name) if name and _LASTING.search(said) else name

    def void(self, marks: Iterable[str]) -> None:
        known = [*self.void_reasoning, *marks]
        self.void_reasoning = dict.fromkeys(known[-MAX_VOID:])

    def _learnt(self, change: str) -> str:
        self._until[change] = time.monotonic() + LIFETIME_SECONDS
        return change
