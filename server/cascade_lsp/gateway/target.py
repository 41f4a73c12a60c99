"""A model that turns are sent to: its address, and the headers that it may see."""

import contextlib
import urllib.request

from yarl import URL

from cascade_lsp.config.credentials import Credentials
from cascade_lsp.config.providers import ModelRef
from cascade_lsp.errors import ConfigError
from cascade_lsp.gateway.access import bare
from cascade_lsp.gateway.kept_reasoning import KeptReasoning
from cascade_lsp.gateway.quirks import TargetQuirks
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire.documents import digest
from cascade_lsp.gateway.wire.formats import ANTHROPIC, OPENAI, RESPONSES
from cascade_lsp.models import outgoing
from cascade_lsp.models.certificates import tls_context
from cascade_lsp.routing.judge import one_line

_ENDPOINTS = {
    "anthropic": (ANTHROPIC, "/v1/messages"),
    "openai": (OPENAI, "/chat/completions"),
    "responses": (RESPONSES, "/responses"),
    "ollama": (OPENAI, "/v1/chat/completions"),
}
_OURS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "cascade"}
# Codex's requests are written for the features that these name, whoever's key is sent.
_CODEX_FEATURES = ("x-codex-beta-features", "x-openai-internal-codex-responses-lite")
# Headers that a vendor expects beside the caller's own credential.
_PASSTHROUGH = (
    *("anthropic-", "openai-", "x-stainless-", "x-claude-code-", "x-app", "user-agent"),
    *("x-codex-", "x-openai-", "chatgpt-account-id", "originator", "session-id", "thread-id"),
)


class TargetModel:
    def __init__(self, ref: ModelRef, credentials: Credentials | None) -> None:
        self.ref, self.credentials = ref, credentials or Credentials()
        self.id = ref.id
        self.header = for_header(self.id)
        self.format, path = _ENDPOINTS[ref.provider.kind]
        self.url = URL(outgoing.url(ref.provider, path))
        self.proxy = None if ref.provider.is_loopback else _proxy(self.url)
        if self.url.scheme == "https":
            tls_context()  # Loaded now, so that a bad certificate file is reported at the start.
        self.timeout = ref.provider.timeout
        self.tag = digest(self.id, size=8)
        self.quirks, self.kept = TargetQuirks(ref, self.format), KeptReasoning(self.tag)
        self._configured = outgoing.headers(ref.provider, self.credentials)

    def headers(self, turn: TurnRequest) -> dict[str, str]:
        provider, same_format = self.ref.provider, turn.format is self.format
        if provider.auth != "passthrough":
            return self._with(_features(turn) if same_format else {})
        keys = {bare(value) for value in turn.credentials.values()}
        given = ((name.lower(), value) for name, value in turn.headers.items() if same_format)
        passed = {name: value for name, value in given if name.startswith(_PASSTHROUGH)}
        # Some clients send their key in both headers, which Bedrock refuses.
        if same_format and len(keys) == len(turn.credentials):
            return self._with({**passed, **turn.credentials})
        key = bare(next(iter(turn.credentials.values()), ""))
        return self._with({**outgoing.headers(provider, Credentials(key)), **passed})

    def _with(self, callers: dict[str, str]) -> dict[str, str]:
        """The settings win over the caller, except that the betas of both count."""
        provider = self.ref.provider
        headers = {**_OURS, **self._configured, **callers}
        for name in callers.keys() & (provider.headers.keys() | provider.header_env.keys()):
            own = self._configured[name]
            is_list = name == "anthropic-beta" and callers[name] != own
            headers[name] = f"{callers[name]},{own}" if is_list else own
        return headers


def _features(turn: TurnRequest) -> dict[str, str]:
    """The caller's headers that change how a request of its format is read."""
    names = {ANTHROPIC: ("anthropic-version",), RESPONSES: _CODEX_FEATURES}.get(turn.format, ())
    headers = {name: turn.headers[name] for name in names if name in turn.headers}
    if turn.format is ANTHROPIC:
        # The OAuth beta belongs to the caller's credential, which is not the one being sent.
        betas = (beta.strip() for beta in turn.headers.get("anthropic-beta", "").split(","))
        if kept := ",".join(beta for beta in betas if beta and not beta.startswith("oauth-")):
            headers["anthropic-beta"] = kept
    return headers


def for_header(text: str) -> str:
    return text and one_line(text).encode("ascii", "replace").decode().strip()


def _proxy(url: URL) -> str | None:
    proxies = urllib.request.getproxies()
    name = url.scheme if url.scheme in proxies else "all"
    if name not in proxies or urllib.request.proxy_bypass(url.host or ""):
        return None
    with contextlib.suppress(ValueError):
        proxy = URL(proxies[name] if "://" in proxies[name] else f"http://{proxies[name]}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return str(proxy)
    # Without its value, which can hold a password.
    raise ConfigError(
        f"{name.upper()}_PROXY must be an address such as http://HOST:3128, not a SOCKS one, "
        "with any password percent-encoded"
    )
