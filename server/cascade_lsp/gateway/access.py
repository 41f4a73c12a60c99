"""Who may call the gateway, and how large a request may be."""

import functools
import hmac
import ipaddress
from urllib.parse import urlsplit
from weakref import WeakSet

from aiohttp import web

from cascade_lsp.gateway import peers
from cascade_lsp.gateway.refusal import Refusal

MAX_BODY_BYTES = 32 << 20
CREDENTIALS = ("authorization", "x-api-key")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@functools.lru_cache(maxsize=64)
def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


class AccessControl:
    def __init__(self, host: str, token: str | None) -> None:
        self._on_loopback, self._token = is_loopback(host), token
        self._own_connections: WeakSet[object] = WeakSet()
        """Each is known by the task that serves all its requests."""

    def check_origin(self, request: web.BaseRequest) -> None:
        """A web page can reach loopback, by its address or by a name that it points there.

        A page on localhost is refused too: a dev server runs other people's scripts.
        """
        if not self._on_loopback:
            return
        if not _is_local(f"//{request.headers.get('host', 'localhost')}"):
            raise Refusal(403, "the gateway is on loopback, so `Host` must be localhost or a loopback IP")
        if "origin" in request.headers:
            raise Refusal(403, "the gateway refuses requests from web pages, and this one has an `Origin`")

    async def admit(self, request: web.BaseRequest) -> dict[str, str]:
        """Raises `Refusal`, or returns the caller's own credentials, without the gateway's token."""
        given = {name: request.headers[name] for name in CREDENTIALS if name in request.headers}
        if not self._token:
            await self._check_account(request)
            return given
        own = {name: value for name, value in given.items() if not self._is_token(bare(value))}
        if own == given and not self._is_token(request.headers.get("x-cascade-token", "")):
            raise Refusal(401, "send the gateway's token as the API key, or in `x-cascade-token`")
        return own

    async def _check_account(self, request: web.BaseRequest) -> None:
        """Every account on a machine can reach loopback. A connection's owner is looked up once."""
        if request.task in self._own_connections:
            return
        peer, local = request.get_extra_info("peername"), request.get_extra_info("sockname")
        if not (peer and local and await peers.is_own(peer[:2], local[:2])):
            raise Refusal(
                403,
                "the gateway serves only programs of the account that started it; "
                "to let others in, set `token_env` in [server] and have them send that token",
            )
        self._own_connections.add(request.task)

    def _is_token(self, value: str) -> bool:
        return hmac.compare_digest(value.encode(errors="replace"), (self._token or "").encode())


def bare(credential: str) -> str:
    return credential[7:].strip() if credential[:7].lower() == "bearer " else credential


async def read_body(request: web.BaseRequest) -> bytes:
    size, chunks = request.content_length or 0, []
    if size <= MAX_BODY_BYTES:
        if request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        size = 0
        try:
            while size <= MAX_BODY_BYTES and (chunk := await request.content.readany()):
                chunks.append(chunk)
                size += len(chunk)
        except web.RequestPayloadError:
            raise Refusal(400, "the request's body is not encoded as its headers say") from None
    if size > MAX_BODY_BYTES:
        raise Refusal(413, "the request is larger than the gateway's limit of 32 MiB")
    return b"".join(chunks)
