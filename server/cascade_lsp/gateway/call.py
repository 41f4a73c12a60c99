"""One call to a target, read as the bytes that the client would get."""

import asyncio
import contextlib
import time
from dataclasses import replace

import aiohttp
from yarl import URL

from cascade_lsp.gateway.conversion import ReplyConversion
from cascade_lsp.gateway.fitting import RequestAdapter
from cascade_lsp.gateway.refusal import Refusal, message_in
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.upstream import MAX_REPLY_BYTES, ConnectFailed, Response, Upstream
from cascade_lsp.gateway.wire import documents
from cascade_lsp.gateway.wire.formats import OPENAI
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

    @property
    def refusal(self) -> Refusal:
        """Responses reports a prompt that is too long inside a stream, and an agent must learn of that."""
        overflow = Refusal(400, str(self), sent=(None, b""))
        return overflow if self.cause == "cut_short" and overflow.too_long else Refusal(502, str(self))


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
        self.seconds = 0.0
        self._started = time.monotonic()
        self._response: Response | None = None
        self._conversion: ReplyConversion | None = None
        self._sent, self._size = b"", 0
        self._responses_limit: int | None = None
        self._is_held = False
        self._silence: float | None = self.target.timeout

    async def open(self) -> None:
        """Raises `Refusal` for an error status, and `BrokenReply` if there is no answer."""
        response, turn = await self._accepted(self.target.url), self.turn
        is_stream = "text/event-stream" in response.headers.get("content-type", "")
        self._conversion = ReplyConversion(turn, self.target, self._reader, is_stream)
        self.headers = _passed_on(response)
        self.headers["content-type"] = "text/event-stream" if turn.streams else "application/json"

    async def count_tokens(self) -> bytes:
        url = self.target.url.with_path(f"{self.target.url.path}/count_tokens", keep_query=True)
        return await self._short_body(await self._accepted(url, only_counts=True))

    async def _accepted(self, url: URL, *, only_counts: bool = False) -> Response:
        changes: set[str] = set()
        while True:
            body, self._sent = self._adapter.request(self.turn, changes, only_counts=only_counts)
            response = self._response = await self._post(url)
            if response.status == 200:
                self._responses_limit = body.get("max_output_tokens")
                return response
            self.billable = False
            if response.status < 400:  # A redirect is not followed: it would take the key along.
                raise BrokenReply(
                    "unreachable", f"{self.target.id} answered {response.status}; check its base_url"
                )
            said = self._without_keys(await self._short_body(response))
            response.close()
            sent = (self.target.format, said)
            refusal = Refusal(response.status, message_in(said), _passed_on(response), sent)
            change = self._adapter.change_for(self.turn, body, refusal)
            if change is None or change in changes:
                raise refusal
            changes.add(change)

    def _without_keys(self, said: bytes) -> bytes:
        """Some servers echo the key that they reject, and the gateway's keys are not the caller's to see."""
        return self.target.credentials.hidden_in(said.decode("latin-1")).encode("latin-1")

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
        assert self._response and self._conversion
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
            ready = self._conversion.feed(data, self._response.content.at_eof())
        except (ValueError, *documents.MISSHAPEN):
            raise BrokenReply("unreadable", f"{self.target.id} sent a reply that cannot be read") from None
        if self.reply.error:
            said = self.target.credentials.hidden_in(self.reply.error)
            event = b"" if self._conversion.writer else self._without_keys(ready)
            raise BrokenReply("cut_short", f"{self.target.id} broke off: {said}", event)
        if not data and self.reply.stop and self.target.format is OPENAI and not self._is_held:
            self._reader.end()  # Some servers send no [DONE], and the client has had all of the reply.
        if not data and not self.reply.ended:
            raise BrokenReply("cut_short", f"{self.target.id} ended its stream before the reply was complete")
        if self.reply.ended and self.reply.usage.output_tokens == self._responses_limit:
            self.reply.set_stop("length")  # Ollama and llama-server call such a response complete.
        if self.reply.ended and self.turn.format is OPENAI and self.turn.raw:
            self.target.kept.keep(self.turn, self.reply)
        if not self._conversion.writer:
            return ready
        if self.reply.ended:
            self.reply.usage = self.usage
        return self._conversion.translated()

    @property
    def usage(self) -> Usage:
        usage = self.reply.usage
        if usage.input_tokens and self.reply.ended:
            return usage
        written = sum(len(part.text) for part in self.reply.parts) // 4
        if usage.input_tokens:
            return replace(usage, output_tokens=max(usage.output_tokens, written), estimated=True)
        sent = documents.estimated_tokens(self._sent)
        return replace(usage, input_tokens=sent, output_tokens=usage.output_tokens or written, estimated=True)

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
        """The whole reply, within both limits in seconds. Pings count: a thinking model sends only those."""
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
                    held.append(await self.read())
                    if not self.reply.ended:
                        limit.reschedule(min(end, loop.time() + idle))
            await self.drain()
            return b"".join(held)
        except TimeoutError:
            if limit.when() == end:
                raise BrokenReply("timeout", f"{self.target.id} took more than {duration:g} s") from None
            raise BrokenReply("idle", f"{self.target.id} was silent for {idle:g} s") from None
        finally:
            self.close()
            held.clear()  # A fault's traceback would keep it, for as long as the fallback takes.


def _passed_on(response: Response) -> dict[str, str]:
    headers = ((name.lower(), value) for name, value in response.headers.items())
    return {name: value for name, value in headers if name.startswith(_PASSED_ON) and value.isascii()}
