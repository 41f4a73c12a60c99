"""POSTs to the targets, over aiohttp's pool, TLS, proxies and parser.

`ClientSession` is left out. It prepares every request afresh for cookies, redirects and tracing, none of
which a relay may use, and that was a sixth of the time that the gateway added to a short turn.
"""

import asyncio
import functools
from collections.abc import Mapping
from dataclasses import dataclass

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, StreamWriter
from multidict import CIMultiDict
from yarl import URL

from cascade_lsp.models.certificates import tls_context

MAX_REPLY_BYTES = 64 << 20
_CONNECTING = aiohttp.ClientTimeout(sock_connect=10)


class ConnectFailed(Exception):
    """No answer began. Its text holds none of the request's headers, and no proxy's password."""


@dataclass
class Response:
    status: int
    headers: Mapping[str, str]
    content: aiohttp.StreamReader
    """Reading it raises `aiohttp.ClientError` if the target breaks off or falls silent."""
    _connection: Connection

    def close(self) -> None:
        """Keeps the connection only after a whole reply: a target that refuses may have left ours unread."""
        if self.status == 200 and self.content.is_eof():
            self._connection.release()
        else:
            _cut(self._connection)


class _Handler(ResponseHandler):
    """Passes a framing error on to the body's reader, which with aiohttp's own would wait for ever."""

    def set_exception(self, exc: BaseException, *cause: BaseException) -> None:
        super().set_exception(exc, *cause)
        if isinstance(exc, HttpProcessingError) and self._payload and not self._payload.is_eof():
            self._payload.set_exception(aiohttp.ClientPayloadError())


class Upstream:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._pool = aiohttp.TCPConnector(limit=0, keepalive_timeout=30)
        handler: type[ResponseHandler] = _Handler
        self._pool._factory = functools.partial(handler, loop=self._loop)
        self._prepared = functools.cache(self._prepare)  # Addresses come from the settings, so they are few.

    async def post(
        self, url: URL, proxy: str | None, headers: Mapping[str, str], body: bytes, silence: float | None
    ) -> Response:
        """Returns at the answer's head. No read may wait over `silence` seconds, the upload included."""
        try:
            request, line = self._prepared(url, proxy)
            connection = await self._pool.connect(request, [], _CONNECTING)
            try:
                # Its own headers win: `Host`, and any password in its address or in a plain proxy's.
                head = request.headers.copy()
                head.merge({**headers, "content-length": str(len(body))})
                return await self._exchange(connection, line, head, body, silence)
            except BaseException:
                _cut(connection)
                raise
        except (aiohttp.ClientError, HttpProcessingError, TimeoutError, UnicodeError) as error:
            raise ConnectFailed(getattr(error, "strerror", None) or type(error).__name__) from None

    async def aclose(self) -> None:
        await self._pool.close()

    def _prepare(self, url: URL, proxy: str | None) -> tuple[aiohttp.ClientRequest, str]:
        through = URL(proxy) if proxy else None
        uses_tls = url.scheme == "https" or (through is not None and through.scheme == "https")
        tls = tls_context() if uses_tls else True
        request = aiohttp.ClientRequest("POST", url, proxy=through, ssl=tls, loop=self._loop)
        for name in ("accept-encoding", "user-agent", "content-length"):  # Each call brings its own.
            request.headers.popall(name, None)
        target = url.with_user(None) if proxy and url.scheme == "http" else url.raw_path_qs
        return request, f"POST {target} HTTP/1.1"

    async def _exchange(
        self, connection: Connection, line: str, head: CIMultiDict[str], body: bytes, silence: float | None
    ) -> Response:
        protocol = connection.protocol
        assert protocol is not None
        # Reading pauses at twice this size, so never. Paused, uvloop can lose the end of a TLS reply, and
        # aiohttp can leave its timer running on an idle connection.
        protocol.set_response_params(
            read_until_eof=True, read_timeout=silence, read_bufsize=MAX_REPLY_BYTES // 2
        )
        writer = StreamWriter(protocol, self._loop)
        await writer.write_headers(line, head)
        await writer.write(body, drain=False)  # A target may refuse a large body without reading it.
        while True:
            if len(protocol) == 0:  # No answer is waiting to be read. An interim one stops the timer.
                protocol.start_timeout()
            message, content = await protocol.read()
            if message.code >= 200 or message.code == 101:  # The others are interim, such as 103.
                return Response(message.code, message.headers, content, connection)


def _cut(connection: Connection) -> None:
    """Closing alone would wait until the target had read all that was sent."""
    if transport := connection.transport:
        transport.abort()
    connection.close()
