"""One call to a target, read as the bytes that the client would get."""

import asyncio
import contextlib
import time
from dataclasses import replace

import aiohttp
from yarl import URL

from cascade_lsp.gateway.fitting import RequestAdapter
from cascade_lsp.gateway.refusal import Refusal, message_in
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.upstream import MAX_REPLY_BYTES, ConnectFailed, Response, Upstream
from cascade_lsp.gateway.wire import documents
from cascade_lsp.gateway.wire.formats import OPENAI
from cascade_lsp.gateway.wire.reply import ReplyWriter
from cascade_lsp.models.messages import Usage

MAX_ERROR_BYTES = 1 << 20
_PASSED_ON = (
    "content-type",
    "retry-after",
    "x-should-retry",
    "request-id",
    "x-request-id",
    "anthropic-",
    "x-ratelimit-",
)


class BrokenReply(Exception):
    """The target gave no whole reply. `cause` is one word, for a header or a metric."""

    def __init__(self, cause: str, detail: str, error_event: bytes = b"") -> None:
        super().__init__(detail)
        self.cause = cause
        self.error_event = error_event
        """The end of a relayed stream, with the target's own error event."""


class TargetCall:
    def __init__(
        self, upstream: Upstream, turn: TurnRequest, adapter: RequestAdapter, max_bytes: int = MAX_REPLY_BYTES
    ) -> None:
        self.turn, self.target = turn, adapter.target
        self._upstream, self._adapter, self._max_bytes = upstream, adapter, max_bytes
        self._reader = self.target.format.reader()
        self.reply = self._reader.reply
        self.headers: dict[str, str] = {}
        self.billable = False
        """The target may have done work: it was reached, and did not refuse."""
        self.progress = 0
        """Grows with all that arrives but pings."""
        self.seconds = 0.0
        self._started = time.monotonic()
        self._response: Response | None = None
        self._events: documents.EventSplitter | None = None
        self._writer: ReplyWriter | None = None
        self._sent, self._size = b"", 0
        self._whole: list[bytes] = []
        self._is_held = False
        self._silence: float | None = self.target.timeout

    async def open(self) -> None:
        """Raises `Refusal` for an error status, and `BrokenReply` if there is no answer."""
        response, turn = await self._accepted(self.target.url), self.turn
        content_type = response.headers.get("content-type", "")
        if "text/event-stream" in content_type:
            self._events = documents.EventSplitter()
        if turn.format is not self.target.format or turn.streams != bool(self._events):
            self._writer = turn.format.writer(self.reply, turn.body, self.target.signature)
        self.headers = _passed_on(response)
        self.headers["content-type"] = "text/event-stream" if turn.streams else "application/json"

    async def count_tokens(self) -> bytes:
        return await self._short_body(await self._accepted(self.target.url / "count_tokens"))

    async def _accepted(self, url: URL) -> Response:
        refused: set[str] = set()
        while True:
            body, self._sent = self._adapter.request(self.turn, refused)
            response = self._response = await self._post(url)
            if response.status == 200:
                return response
            self.billable = False
            if response.status < 400:  # A redirect is not followed: it would take the key along.
                raise BrokenReply(
                    "unreachable", f"{self.target.id} answered {response.status}; check its base_url"
                )
            said = await self._short_body(response)
            response.close()
            sent = (self.target.format, said)
            refusal = Refusal(response.status, message_in(said), _passed_on(response), sent)
            name = self._adapter.to_leave_out(self.turn, body, refusal)
            if name is None or name in refused:
                raise refusal
            refused.add(name)

    async def _post(self, url: URL) -> Response:
        target, self.billable = self.target, True
        try:
            headers = target.headers(self.turn)
            return await self._upstream.post(url, target.proxy, headers, self._sent, self._silence)
        except ConnectFailed as why:
            self.billable = False
            raise BrokenReply("unreachable", f"{target.id} could not be reached: {why}") from None

    async def _short_body(self, response: Response) -> bytes:
        body = b""
        with contextlib.suppress(aiohttp.ClientError):
            while len(body) < MAX_ERROR_BYTES and (data := await response.content.readany()):
                body += data
        return body

    async def read(self) -> bytes:
        """What has become ready for the client, perhaps nothing. Call it until the reply has ended."""
        assert self._response
        try:
            data = await self._response.content.readany()
        except aiohttp.ClientError as error:
            raise BrokenReply(
                "cut_short", f"{self.target.id} stopped in the middle of its reply: {type(error).__name__}"
            ) from None
        self._size += len(data)
        if self._size > self._max_bytes:
            raise BrokenReply("oversized", f"{self.target.id} sent more than {self._max_bytes} bytes")
        try:
            ready = self._read_events(self._events, data) if self._events else self._read_whole(data)
        except (ValueError, *documents.MISSHAPEN):
            raise BrokenReply("unreadable", f"{self.target.id} sent a reply that cannot be read") from None
        if self.reply.error:
            raise BrokenReply(
                "cut_short", f"{self.target.id} broke off: {self.reply.error}", b"" if self._writer else ready
            )
        if not data and self.reply.stop and self.target.format is OPENAI and not self._is_held:
            self._reader.end()  # Some servers send no [DONE], and the client has had all of the reply.
        if not data and not self.reply.ended:
            raise BrokenReply("cut_short", f"{self.target.id} ended its stream before the reply was complete")
        return self._written(self._writer) if self._writer else ready

    def _read_whole(self, data: bytes) -> bytes:
        self._whole.append(data)
        self.progress += not data.isspace()  # Some servers keep a connection open with blank lines.
        if self._response and not self._response.content.at_eof():
            return b""
        whole = b"".join(self._whole)
        document = documents.parse(whole)
        if document.get("error"):
            self.reply.error = message_in(whole)
            return b""
        self._reader.whole(document)
        return documents.renamed(whole, document.get("model"), self.turn.body["model"])

    def _read_events(self, events: documents.EventSplitter, data: bytes) -> bytes:
        return b"".join([self._relayed(event) for event in events.feed(data)])

    def _relayed(self, event: bytes) -> bytes:
        data, name = documents.data_of(event), self.turn.body["model"]
        if data == b"[DONE]":
            self._reader.end()
        if not data.startswith(b"{") or self.reply.ended:
            return event
        document = documents.parse(data)
        if document.get("error"):
            self.reply.error = message_in(data)
            return event
        self.progress += document.get("type") != "ping" and not event.startswith(b"event: ping")
        self._reader.event(document)
        if document.get("type") == "message_start":
            return documents.renamed(event, document["message"].get("model"), name, depth=2)
        return documents.renamed(event, document.get("model"), name)

    def _written(self, writer: ReplyWriter) -> bytes:
        if self.reply.ended:
            self.reply.usage = self.usage
        if not self.turn.streams:
            return documents.dump(writer.whole()) if self.reply.ended else b""
        return writer.advance() if self.progress else b""

    @property
    def is_translated_stream(self) -> bool:
        return self._writer is not None and self.turn.streams

    @property
    def usage(self) -> Usage:
        usage = self.reply.usage
        if usage.input_tokens and self.reply.ended:
            return usage
        written = sum(len(part.text) for part in self.reply.parts) // 4
        if usage.input_tokens:
            return replace(usage, output_tokens=max(usage.output_tokens, written), estimated=True)
        return Usage(documents.estimated_tokens(self._sent), usage.output_tokens or written, estimated=True)

    @property
    def is_drained(self) -> bool:
        return self._response is None or self._response.content.is_eof()

    async def drain(self) -> None:
        """The end of the HTTP body may trail the end marker. Waiting a moment saves the connection."""
        if self._response and not self.is_drained:
            with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                async with asyncio.timeout(0.05):
                    await self._response.content.wait_eof()

    def close(self) -> None:
        """Cuts the connection if the reply is unfinished, which is what stops the target's work."""
        self.seconds = self.seconds or time.monotonic() - self._started
        if self._response:
            self._response.close()

    async def hold(self, idle: float, duration: float) -> bytes:
        """The whole reply, within both limits in seconds."""
        self._is_held = True
        if idle <= self.target.timeout:  # The limit below always comes first, so one timer will do.
            self._silence = None
        loop, held = asyncio.get_running_loop(), []
        end = loop.time() + duration
        limit = asyncio.timeout_at(min(end, loop.time() + idle))
        try:
            async with limit:
                await self.open()
                while not self.reply.ended:
                    progress = self.progress
                    held.append(await self.read())
                    if self.progress > progress and not self.reply.ended:
                        limit.reschedule(min(end, loop.time() + idle))
            await self.drain()
        except TimeoutError:
            if limit.when() == end:
                raise BrokenReply("timeout", f"{self.target.id} took more than {duration:g} s") from None
            raise BrokenReply("idle", f"{self.target.id} was silent for {idle:g} s") from None
        finally:
            self.close()
        return b"".join(held)


def _passed_on(response: Response) -> dict[str, str]:
    headers = ((name.lower(), value) for name, value in response.headers.items())
    return {name: value for name, value in headers if name.startswith(_PASSED_ON) and value.isascii()}
