"""A model that turns are sent to: its address, and the headers that it may see."""

import contextlib
import urllib.request

from yarl import URL

from cascade_lsp.config.providers import ModelRef
from cascade_lsp.errors import ConfigError
from cascade_lsp.gateway.access import bare
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire.documents import digest
from cascade_lsp.gateway.wire.formats import ANTHROPIC, OPENAI
from cascade_lsp.gateway.wire.history import OUR_SIGNATURE
from cascade_lsp.models.certificates import tls_context
from cascade_lsp.routing.judge import one_line

_PATHS = {"anthropic": "/v1/messages", "openai": "/chat/completions", "ollama": "/v1/chat/completions"}
# Headers that a vendor expects beside the caller's own credential.
_PASSTHROUGH = ("anthropic-", "openai-", "x-stainless-", "x-claude-code-", "x-app", "user-agent")


class TargetModel:
    def __init__(self, ref: ModelRef, key: str | None) -> None:
        self.ref, self._key = ref, key
        self.id = ref.id
        self.header = for_header(self.id)
        self.format = ANTHROPIC if ref.provider.kind == "anthropic" else OPENAI
        self.url = URL(ref.provider.base_url + _PATHS[ref.provider.kind])
        self.proxy = None if ref.provider.is_loopback else _proxy(self.url)
        if self.url.scheme == "https":
            tls_context()  # Loaded now, so that a bad certificate file is reported at the start.
        self.timeout = ref.provider.timeout
        self.max_output_tokens = ref.settings.max_output_tokens
        self.tag = digest(self.id, size=8)
        self.signature = OUR_SIGNATURE + self.tag
        self.refuses: set[str] = set()
        """Optional fields that it has said it does not know, and so is no longer sent."""
        if self.url.host == "api.openai.com":
            self.refuses.add("max_tokens")
        if self.format is OPENAI and self.url.host != "openrouter.ai":
            self.refuses.add("cache_control")

    def headers(self, turn: TurnRequest) -> dict[str, str]:
        headers = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "cascade"}
        if self.format is ANTHROPIC:
            headers["anthropic-version"] = turn.headers.get("anthropic-version", "2023-06-01")
        same_format, key = turn.format is self.format, self._key
        if self.ref.provider.auth == "passthrough":
            if same_format:
                given = ((name.lower(), value) for name, value in turn.headers.items())
                return {
                    **headers,
                    **{n: v for n, v in given if n.startswith(_PASSTHROUGH)},
                    **turn.credentials,
                }
            key = bare(next(iter(turn.credentials.values()), ""))
        elif same_format and self.format is ANTHROPIC:
            # The OAuth beta belongs to the caller's credential, which is not the one being sent.
            betas = (beta.strip() for beta in turn.headers.get("anthropic-beta", "").split(","))
            if kept := ",".join(beta for beta in betas if beta and not beta.startswith("oauth-")):
                headers["anthropic-beta"] = kept
        if key:
            headers["authorization"] = f"Bearer {key}"
        if key and self.format is ANTHROPIC:  # Its SDK has used each, and servers know one or the other.
            headers["x-api-key"] = key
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
