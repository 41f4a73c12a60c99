"""What the gateway remembers of one conversation, and how each event changes it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

IDLE_SECONDS = 3600
MAX_AGENTS = 256
MAX_SIGNED = 2048
V = TypeVar("V")


class Conversation(NamedTuple):
    """Never holds plain text. Agents are keyed by digest; the main one is ""."""

    streak: int = 0
    latched_by: str | None = None
    """The signal that latched it."""
    judge_calls: Mapping[str, int] = {}
    choices: Mapping[str, str] = {}
    """What a classifier picked for each agent."""
    signed: Mapping[str, str] = {}
    """Which target wrote each piece of reasoning. The route's first target is left out."""
    gated_tree: str | None = None
    """The workspace as it was at this conversation's last gate."""
    note: str | None = None
    """The hand-over note and its place, as `hand_over.sealed` gives them."""

    def voted(
        self, signal: str, escalate: bool, confirmations: int, note: str | None = None
    ) -> "Conversation":
        counted = self._replace(streak=self.streak + 1 if escalate else 0)
        return counted.latched(signal, note) if counted.streak >= confirmations else counted

    def latched(self, signal: str, note: str | None = None) -> "Conversation":
        return self if self.latched_by else self._replace(latched_by=signal, note=note)

    def asked(self, agent: str) -> "Conversation":
        """Counts a judge call before it is made, so that concurrent turns cannot overspend."""
        calls = {**self.judge_calls, agent: self.judge_calls.get(agent, 0) + 1}
        return self._replace(judge_calls=_newest(calls, MAX_AGENTS))

    def chose(self, agent: str, choice: str) -> "Conversation":
        return self._replace(choices=_newest({**self.choices, agent: choice}, MAX_AGENTS))

    def reasoned(self, marks: Iterable[str], target: str) -> "Conversation":
        return self._replace(signed=_newest({**self.signed, **dict.fromkeys(marks, target)}, MAX_SIGNED))

    def gated(self, tree: str) -> "Conversation":
        return self._replace(gated_tree=tree)


def _newest(entries: dict[str, V], limit: int) -> dict[str, V]:
    if len(entries) <= limit:
        return entries
    # Half at once: forgetting one piece of reasoning a turn would break the prompt cache on every turn.
    older = set(list(entries)[: limit // 2]) - {""}
    return {key: value for key, value in entries.items() if key not in older}
