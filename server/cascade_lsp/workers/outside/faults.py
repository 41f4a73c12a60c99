"""Why an agent failed, in words that say what to do about it."""

import re

from cascade_lsp.config.providers import ModelRef
from cascade_lsp.errors import ModelError

_QUOTA = re.compile(r"\b(402|429)\b|hit your .{0,20}limit|(usage|rate).limit|quota|credit balance", re.I)
_LOGIN = re.compile(
    r"\b40[13]\b|unauthori[sz]ed|authenticat|\b(log|logged|sign|signed) ?in\b|api.key"
    r"|token .{0,40}(expired|revoked|refresh)|missing environment variable",
    re.I,
)


def missing(ref: ModelRef) -> ModelError:
    hint = f"install it, or give its path as `run` under [providers.{ref.provider_name}] in your user config"
    return ModelError(f"the program `{ref.provider.run[0]}` was not found", code="agent_missing", hint=hint)


def explained(said: str, status: int | None, how_to_log_in: str) -> ModelError:
    if _QUOTA.search(said):
        hint = "wait until it renews, or choose another model"
        return ModelError(f"its quota is spent ({said})", code="agent_quota", hint=hint)
    if _LOGIN.search(said):
        return ModelError(
            f"its login is missing or has expired ({said})", code="agent_login", hint=how_to_log_in
        )
    ending = f"it ended with status {status}" if status else "it failed"
    return ModelError(f"{ending}: {said or 'it gave no reason'}", code="agent_failed")
