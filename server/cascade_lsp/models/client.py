"""HTTP to one provider. Network errors become Cascade's errors here, with the key removed."""

import asyncio
import json
import ssl
import sys
from collections.abc import AsyncGenerator, Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx

from cascade_lsp import __version__
from cascade_lsp.config.credentials import Credentials
from cascade_lsp.config.providers import Provider
from cascade_lsp.errors import ConfigError, ModelError
from cascade_lsp.models import outgoing
from cascade_lsp.models.certificates import tls_context
from cascade_lsp.models.faults import (
    Interrupted,
    Rejected,
    Unreachable,
    complaint,
    error_in,
    status_in_stream,
)
from cascade_lsp.models.framing import MAX_EVENT_MIB, EventParser, NotJson
from cascade_lsp.models.loose import parsed
from cascade_lsp.redaction import known

CONNECT_SECONDS = 10
LOOKUP_SECONDS = 5
_ERROR_BYTES = 64 * 1024
_SHOWN_CHARS = 400


class ProviderClient:
    def __init__(self, provider: Provider, credentials: Credentials | None = None) -> None:
        """`credentials` are used in place of those in the environment."""
        self.provider, self._given = provider, credentials
        self._client: httpx.AsyncClient | None = None
        self._credentials = Credentials()
        parts = urlsplit(provider.base_url)
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        """For messages: without any password."""

    def open(self) -> httpx.AsyncClient:
        """Connects to nothing yet. Raises ConfigError if the key is missing."""
        if self._client is None:
            self._credentials = self._given or self.provider.credentials()
            known.learn(self._credentials.values)
            headers = outgoing.headers(self.provider, self._credentials)
            try:
                self._client = httpx.AsyncClient(
                    headers={"user-agent": f"cascade/{__version__}", **headers},
                    # Silence is timed by the caller, who can tell a keep-alive from progress.
                    timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
                    # Certificates are slow to load, and plain HTTP with no redirects never needs them.
                    verify=self.address.startswith("https:") and tls_context(),
                    trust_env=not self.provider.is_loopback,
                )
            except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
                problem = f"the proxy settings in your environment cannot be used: {error}"
                raise ConfigError(problem, code="proxy", hint="correct or unset those variables") from None
        return self._client

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()

    async def look_up(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """A quick question that spends nothing. Returns the answer's JSON, or None if it is not JSON."""
        data = bytearray()
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                async for chunk in self._chunks(path, body, MAX_EVENT_MIB << 20):
                    data += chunk
        except TimeoutError:
            raise ModelError(
                f"{self.address} did not answer within {LOOKUP_SECONDS} seconds", code="timeout"
            ) from None
        return parsed(bytes(data))

    async def events(self, path: str, body: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        parser, chunks = EventParser(), self._chunks(path, body, sys.maxsize)
        try:
            async for chunk in chunks:
                for event in parser.feed(chunk):
                    yield self._unless_an_error(event)
            for event in parser.end():
                yield self._unless_an_error(event)
        except NotJson as garbage:
            raise ModelError(
                f"{self.address} sent something that is not a reply: {self.shown(str(garbage))[:80]!r}",
                code="bad_reply",
                hint="check the provider's kind and base_url",
            ) from None
        finally:
            await chunks.aclose()

    def shown(self, said: str) -> str:
        """A server's words as one short, printable line. Some servers echo the key that they reject."""
        said = self._credentials.hidden_in(said)
        printable = "".join(char if char.isprintable() else " " for char in said[: _SHOWN_CHARS * 10])
        return " ".join(printable.split())[:_SHOWN_CHARS]

    async def _chunks(
        self, path: str, body: Mapping[str, Any] | None, limit: int
    ) -> AsyncGenerator[bytes, None]:
        """`path` follows the base URL; one that starts with `/../` is beside the base URL's last part."""
        content = body and json.dumps(body, ensure_ascii=False).encode(errors="replace")
        method, headers = ("POST", {"content-type": "application/json"}) if content else ("GET", {})
        try:
            url = outgoing.url(self.provider, path)
            async with self.open().stream(method, url, content=content or None, headers=headers) as response:
                if not response.is_success:
                    raise await self._rejection(response)
                async for chunk in response.aiter_bytes():
                    yield chunk
                    if (limit := limit - len(chunk)) < 0:
                        return
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL) as error:
            fix = "is its server running?" if self.provider.is_loopback else "check your network and base_url"
            raise Unreachable(f"cannot connect to {self.address} ({self._cause(error)}); {fix}") from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise Interrupted(f"the connection to {self.address} broke ({self._cause(error)})") from None

    async def _rejection(self, response: httpx.Response) -> Rejected:
        data = b""
        async for chunk in response.aiter_bytes():
            if len(data := data + chunk) > _ERROR_BYTES:
                break
        said = complaint(parsed(data)) or data.decode(errors="replace")
        if response.has_redirect_location:
            # Not followed: the key would go along to wherever it points.
            said = f"moved to {response.headers['location']}; set base_url to match"
        return Rejected(response.status_code, self.shown(said), response.headers)

    def _unless_an_error(self, event: Any) -> Any:
        if error := error_in(event):
            raise Rejected(status_in_stream(error), self.shown(complaint(error)))
        return event

    def _cause(self, error: Exception) -> str:
        return self.shown(str(error)) or type(error).__name__
