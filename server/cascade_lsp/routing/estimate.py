"""What a run would have cost on the escalation model alone. It is an estimate: label it as one."""

from collections.abc import Callable, Sequence

from cascade_lsp.models.messages import Usage
from cascade_lsp.record.runs import Attempt, total


def frontier_only(attempts: Sequence[Attempt], price_tokens: Callable[[Usage], float | None]) -> float | None:
    """The escalation attempt's real cost, or else one primary attempt's tokens at the escalation price.

    `price_tokens` prices tokens for the escalation model. Only the deciding primary attempt is priced:
    the escalation model would not have needed the retries, so counting them would inflate the saving.
    A challenge is left out too, so its cost always counts against the saving.
    """
    escalated = [attempt for attempt in attempts if attempt.lane == "escalation"]
    if escalated and escalated[-1].is_finished:
        return total(attempt.own_cost_usd for attempt in escalated)
    delivered = [attempt for attempt in attempts if attempt.verdict in ("passed", "unverified")]
    if escalated or not delivered:
        # To get nothing cheaply is no saving, and an outage's $0 is no price to compare with.
        return total(attempt.cost_usd for attempt in attempts)
    usage = delivered[-1].usage
    return price_tokens(usage) if usage.input_tokens else None  # Some coding agents report no tokens.
