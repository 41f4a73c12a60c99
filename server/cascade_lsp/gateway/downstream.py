"""The connection to the client. It is kept alive through a long wait, and dropped if it stops reading."""

import asyncio
import contextlib
import socket
from collections.abc import Mapping

from aiohttp import web

from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.turn import TurnRequest

PING_SECONDS = 30.0
"""Agents give up after five minutes of silence, and common proxies after one."""
STALL_SECONDS = 60.0
PENDING = {"content-type": "text/event-stream", "x-gateway-route-source": "pending"}
_SMALL_BYTES = 64 << 10
_SEND_BUFFER_BYTES = 128 << 10


class Downstream:
    def __init__(self, request: web.BaseRequest, turn: TurnRequest) -> None:
        self._request, self._turn = request, turn
        self._loop = asyncio.get_running_loop()
        self._response: web.StreamResponse | None = None
        self._writing = asyncio.Lock()
        self._timer: asyncio.TimerHandle | None = None
        self._ping: asyncio.Task[None] | None = None
        self._active_at = self._loop.time()
        self._pings = turn.format.pings(turn.body)

    def keep_alive(self) -> None:
        """From now on, a stream that is silent for too long gets a ping, and its headers if it has none."""
        if not self._timer:
            self._timer = self._loop.call_later(min(self._interval, STALL_SECONDS), self._tick)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._ping:
            self._ping.cancel()

    async def write(self, data: bytes, headers: Mapping[str, str] | None = None) -> web.StreamResponse:
        """Waits while the client is behind. `headers` come with the first data of a reply."""
        return await self._send(self._pings.fitted(data), headers)

    async def _send(self, data: bytes, headers: Mapping[str, str] | None) -> web.StreamResponse:
        async with self._writing:
            self._active_at = self._loop.time()
            if self._response is None:
                self.keep_alive()
                self._limit_buffer()
                self._response = web.StreamResponse(headers={**(headers or {}), "cache-control": "no-cache"})
                await self._response.prepare(self._request)
            elif headers:  # Too late for headers, so the route is told in comments.
                told = (
                    f": {n}: {v}\n" for n, v in headers.items() if n.startswith(("x-gateway", "x-cascade"))
                )
                data = f"{''.join(told)}\n".encode() + data
            await self._response.write(data)
            self._active_at = self._loop.time()
            return self._response

    async def whole(self, body: bytes, headers: Mapping[str, str]) -> web.StreamResponse:
        if self._response is None and len(body) <= _SMALL_BYTES:
            return web.Response(body=body, headers=headers)
        with contextlib.suppress(ConnectionError):  # The client left.
            await self.write(body, {**headers, "content-length": str(len(body))})
        return self.response

    async def refuse(self, refusal: Refusal, headers: Mapping[str, str]) -> web.StreamResponse:
        wire = self._turn.format
        if self._response is None:
            return refusal.response(wire, headers)
        return await self.whole(refusal.event(wire), headers)

    @property
    def response(self) -> web.StreamResponse:
        """Of a reply that has begun."""
        assert self._response is not None
        return self._response

    @property
    def _interval(self) -> float:
        return max(min(PING_SECONDS, self._turn.patience / 2), 0.05)

    def _limit_buffer(self) -> None:
        """The system would take megabytes for a client that reads nothing, and we keep their text."""
        if connection := self._request.get_extra_info("socket"):
            with contextlib.suppress(OSError):  # The client has left, which the next write finds.
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)

    def _tick(self) -> None:
        is_writing, quiet = self._writing.locked(), self._loop.time() - self._active_at
        limit = STALL_SECONDS if is_writing else self._interval
        if quiet >= limit:
            quiet = 0
            if is_writing and (transport := self._request.transport):
                transport.abort()  # Which cancels the turn, and so its call to the target.
            elif self._turn.streams:
                self._ping = self._loop.create_task(self._send_ping())
        self._timer = self._loop.call_later(min(limit - quiet, self._interval, STALL_SECONDS), self._tick)

    async def _send_ping(self) -> None:
        with contextlib.suppress(ConnectionError):
            await self._send(self._pings.next(), PENDING if self._response is None else None)
