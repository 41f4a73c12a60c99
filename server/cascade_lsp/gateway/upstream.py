"""POSTs to the targets. A reply that nobody reads is paused, so it waits at the target and not in memory."""

import asyncio
import io
import socket
from collections.abc import Mapping

import aiohttp
from yarl import URL

from cascade_lsp.models.certificates import tls_context

MAX_REPLY_BYTES = 64 << 20
CONNECT_SECONDS = 10
_PIECE_BYTES = 64 << 10
_SOCKET_BYTES = 128 << 10
_BUFFER_BYTES = 8 << 20
"""aiohttp pauses at twice this, which only a compressed reply can reach."""
_ONE_WRITE_BYTES = 1 << 20
_CHECK_SECONDS = 1.0


class ConnectFailed(Exception):
    """No answer began. Its text holds none of the request's headers, and no proxy's password."""


class Body:
    """The socket is read only while someone waits for data.

    aiohttp's own flow control is not used: it pauses its parser, and then loses the end of a chunked reply
    if the target closes a TLS connection meanwhile.
    """

    def __init__(self, response: aiohttp.ClientResponse, silence: float | None) -> None:
        self._response, self._stream, self._silence = response, response.content, silence
        # uvloop drops what it has not decrypted when the socket ends, so it must not read ahead while paused.
        if limit_reading := getattr(self._transport(), "set_read_buffer_limits", None):
            limit_reading(high=1, low=0)
        self._pause()

    async def readany(self) -> bytes:
        """Empty at the end. Raises `aiohttp.ClientError` if the target breaks off or falls silent."""
        try:
            if (data := self._stream.read_nowait(_PIECE_BYTES)) or self._stream.is_eof():
                return data
            return await self._next()
        finally:
            self._pause()

    def is_eof(self) -> bool:
        """Whether all of it has arrived."""
        return self._stream.is_eof()

    def at_eof(self) -> bool:
        """Whether all of it has been read."""
        return self._stream.at_eof()

    async def wait_eof(self) -> None:
        """Discards the rest."""
        while await self.readany():
            pass

    async def _next(self) -> bytes:
        """Silence is timed here, so that a slow client's time is not held against the target.

        It waits in steps: after a framing error aiohttp closes the connection, but wakes no reader.
        """
        if transport := self._transport():
            transport.resume_reading()
        step, waited = min(_CHECK_SECONDS, self._silence or _CHECK_SECONDS), 0.0
        while not (self._silence and waited >= self._silence):
            try:
                async with asyncio.timeout(step):
                    return await self._stream.read(_PIECE_BYTES)
            except TimeoutError:
                waited += step
            except RuntimeError:  # How aiohttp refuses to wait on a closed connection.
                raise aiohttp.ClientPayloadError from None
        raise aiohttp.SocketTimeoutError

    def _pause(self) -> None:
        if transport := self._transport():
            transport.pause_reading()

    def _transport(self) -> asyncio.Transport | None:
        """None once the connection is closing, or back in the pool."""
        connection = self._response.connection
        transport = connection.transport if connection else None
        return None if transport is None or transport.is_closing() else transport


class Response:
    def __init__(self, response: aiohttp.ClientResponse, silence: float | None) -> None:
        self._response = response
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers
        self.content = Body(response, silence)

    def close(self) -> None:
        """After a whole reply, the connection is already back in the pool. Otherwise it is cut."""
        if connection := self._response.connection:
            if transport := connection.transport:
                transport.abort()  # Closing would wait until the target had read all that was sent.
            self._response.close()


class Upstream:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30, socket_factory=_socket),
            cookie_jar=aiohttp.DummyCookieJar(),  # One caller's cookies must not reach another's turn.
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            read_bufsize=_BUFFER_BYTES,
        )

    async def post(
        self, url: URL, proxy: str | None, headers: Mapping[str, str], body: bytes, silence: float | None
    ) -> Response:
        """Returns at the answer's head. No read may wait over `silence` seconds, the upload included."""
        if url.raw_user or url.raw_password:  # A password in the address is sent in place of a key.
            headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
        uses_tls = url.scheme == "https" or (proxy or "").startswith("https:")
        try:
            async with asyncio.timeout(silence):
                response = await self._session.post(
                    url,
                    data=aiohttp.BytesPayload(body) if len(body) < _ONE_WRITE_BYTES else io.BytesIO(body),
                    headers=headers,
                    proxy=proxy,
                    ssl=tls_context() if uses_tls else True,
                    allow_redirects=False,
                )
        except (aiohttp.ClientError, TimeoutError, UnicodeError) as error:
            raise ConnectFailed(getattr(error, "strerror", None) or type(error).__name__) from None
        return Response(response, silence)

    async def aclose(self) -> None:
        await self._session.close()


def _socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """uvloop empties a socket in one go, so this bounds what one wait can bring in. Models write far less."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BYTES)
    return made
