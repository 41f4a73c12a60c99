"""One model, whatever its wire format: what it can do, and a call to it."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

from cascade_lsp.config.providers import Kind, ModelRef
from cascade_lsp.errors import ModelError
from cascade_lsp.events import Activity, Emit, Notice, ignore
from cascade_lsp.models import (
    anthropic,
    discovery,
    ollama,
    openai,
    outgoing,
    prices,
    replies,
    responses,
    token_bounds,
)
from cascade_lsp.models.cap import Reservation, SpendingCap
from cascade_lsp.models.client import ProviderClient
from cascade_lsp.models.faults import ContextOverflow, Interrupted, NoTools, Rejected, Unreachable
from cascade_lsp.models.messages import Message, Reply, Tool, Usage
from cascade_lsp.models.quirks import Quirks, lower_output_limit, refuses_reasoning
from cascade_lsp.models.retries import Retries
from cascade_lsp.models.wire import PartialReply, Prompt, StreamReader, WireFormat
from cascade_lsp.redaction import hide

log = logging.getLogger(__name__)

WIRES: dict[Kind, WireFormat] = {
    "openai": openai,
    "responses": responses,
    "anthropic": anthropic,
    "ollama": ollama,
}
ASSUMED_CONTEXT_TOKENS = 32768
# A vendor's model that no table lists is a new one. Too high a guess costs one refused request.
ASSUMED_HOSTED_CONTEXT_TOKENS = 128_000
_USUAL_OUTPUT_TOKENS, _MOST_OUTPUT_TOKENS = 16384, 32000
_ACTIVITY_SECONDS = 0.25
# A connection is kept for the next call only if its response is read to the end.
_DRAIN_SECONDS = 0.5


class Model:
    context_tokens: int
    max_output_tokens: int
    uses_tools: bool
    knows_context: bool
    """False if `context_tokens` is only assumed."""

    def __init__(self, ref: ModelRef, emit: Emit = ignore, cap: SpendingCap | None = None) -> None:
        self._cap, self._input_bound = cap or SpendingCap(), token_bounds.InputBound()
        self.ref, self._emit = ref, emit
        self._client, self._wire = ProviderClient(ref.provider), WIRES[ref.provider.kind]
        self._quirks = Quirks(ref)
        self._stale: list[Any] = []
        """Signed reasoning that the server no longer accepts. What it signs later is still sent back."""
        self._adopt(discovery.ModelFacts())
        self._to_announce: list[str] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.aclose()

    @property
    def prompt_tokens(self) -> int:
        """The part of its context that is not kept for the reply."""
        return self.context_tokens - min(self.max_output_tokens, self.context_tokens // 2)

    async def prepare(self) -> None:
        """Learns the model's limits, spending nothing. Raises ConfigError for a wrong key or name.

        A server that is down is left for `complete` to report, so that the run can go on to the next lane.
        """
        self._client.open()
        facts = await discovery.discover(self._client, self.ref)
        self._adopt(facts)
        if not self.knows_context:
            await asyncio.to_thread(self._adopt_published, facts)
        if facts.doubt and self.ref.name not in self.ref.provider.models:
            self._emit(Notice(facts.doubt, warning=True))
        # Said on first use: in most runs the escalation model has none.
        unasked = not self.uses_tools and self.ref.settings.edits is None
        self._to_announce = [self._without_tools] if unasked else []

    async def complete(
        self,
        system: str,
        messages: Sequence[Message],
        tools: Sequence[Tool] = (),
        *,
        temperature: float | None = None,
        max_output_tokens: int | None = None,
        lost: Callable[[Usage], None] | None = None,
    ) -> Reply:
        """Raises ModelError; its subclasses ContextOverflow and NoTools are ones that a caller can fix.

        Every try, retries included, stays under the spending cap; if it could not, CapReached is raised.
        `lost` is told of each try that began to answer and gave no reply, because that is billed too.
        """
        if self._to_announce and max_output_tokens is None:  # A short question asks for no edits.
            self._emit(Notice(self._to_announce.pop()))
        if self.ref.settings.temperature is not None:
            temperature = self.ref.settings.temperature
        # The model's own words go back unchanged: it knows them, and a provider may have signed them.
        system = hide(system)
        messages = [m if m.role == "assistant" else replace(m, text=hide(m.text)) for m in messages]
        retries = Retries()
        while True:
            refused, owed = self._quirks.refused, self._quirks.owed
            output = min(max_output_tokens or self.max_output_tokens, self.max_output_tokens)
            heat = None if "temperature" in refused else temperature
            messages = [replace(m, signed=None) if m.signed in self._stale else m for m in messages]
            prompt = Prompt(
                self.ref, system, messages, tools, heat, output, self.context_tokens, refused, owed
            )
            body = self._body(prompt)
            reservation = await self._cap.reserve(self.ref, self._input_bound.of(prompt, body), output)
            if reservation.output_tokens < output:
                prompt = replace(prompt, output_tokens=reservation.output_tokens)
                body = self._body(prompt)
            try:
                return await self._try(prompt, body, reservation, lost)
            except ModelError as error:
                if isinstance(error, Rejected) and self._adapt(error, prompt, body):
                    continue
                wait = retries.wait_after(error)
                self._emit(
                    Notice(f"{self.ref.id}: {error}; retry {retries.made} in {wait:.1f} s", warning=True)
                )
            await asyncio.sleep(wait)

    def _body(self, prompt: Prompt) -> dict[str, Any]:
        return outgoing.with_settings(self._wire.body(prompt), self.ref, self.ref.provider.kind)

    def _adopt_published(self, facts: discovery.ModelFacts) -> None:
        assumed = ASSUMED_HOSTED_CONTEXT_TOKENS if prices.is_hosted(self.ref) else ASSUMED_CONTEXT_TOKENS
        self._adopt(replace(facts, context_tokens=prices.published_context(self.ref)), assumed)

    def _adopt(self, facts: discovery.ModelFacts, assumed_context: int = ASSUMED_CONTEXT_TOKENS) -> None:
        settings = self.ref.settings
        context = settings.context_tokens or facts.context_tokens
        self.knows_context, self.context_tokens = bool(context), context or assumed_context
        most = min(facts.output_tokens or _USUAL_OUTPUT_TOKENS, _MOST_OUTPUT_TOKENS)
        self.max_output_tokens = settings.max_output_tokens or min(most, self.context_tokens // 4 + 1)
        self.uses_tools = settings.edits == "tools" if settings.edits else facts.has_tools is not False

    @property
    def _without_tools(self) -> str:
        return f"{self.ref.id} has no tools, so it will use text edits"

    def _adapt(self, rejection: Rejected, prompt: Prompt, body: dict[str, Any]) -> bool:
        """Returns whether a changed request is worth sending at once, or raises what the caller must fix."""
        if rejection.is_about_the_key:
            problem, hint = discovery.key_advice(self.ref, rejection)
            raise ModelError(problem, code="key_rejected", hint=hint) from None
        if prompt.tools and rejection.is_about_tools:
            self.uses_tools = False
            if "/responses" in rejection.said:
                fix = f'For tools, set kind = "responses" in [providers.{self.ref.provider_name}]'
                said = f"{self.ref.id} has no tools on Chat Completions, so it will use text edits. {fix}"
                self._emit(Notice(said, warning=True))
            else:
                self._emit(Notice(self._without_tools))
            raise NoTools(self._without_tools) from None
        if rejection.is_too_long:
            fix = "shorten the task, or give the model a larger context"
            raise ContextOverflow(f"the prompt does not fit the context ({rejection}); {fix}") from None
        if lower := lower_output_limit(rejection, prompt.output_tokens):
            log.info("%s writes at most %d tokens", self.ref.id, lower)
            self.max_output_tokens = lower
            return True
        if lesson := self._quirks.learn(rejection, json.dumps(body)):
            log.info("%s %s", self.ref.id, lesson)
            return True
        stale = [
            message.signed for message in prompt.messages if message.signed and refuses_reasoning(rejection)
        ]
        self._stale += stale
        return bool(stale)

    async def _try(
        self,
        prompt: Prompt,
        body: dict[str, Any],
        reservation: Reservation,
        lost: Callable[[Usage], None] | None,
    ) -> Reply:
        reader, began, billed = self._wire.reader(prompt), time.monotonic(), Usage()
        try:
            await self._stream(reader, body)
            reply = replies.finish(reader, prompt)
            billed = reply.usage
            self._input_bound.learn(prompt, body, billed)
            self._quirks.confirm()
            return reply
        except (ModelError, asyncio.CancelledError) as error:
            answered = reader.partial.size or reader.partial.usage.input_tokens
            if answered or not isinstance(error, Rejected | Unreachable):
                billed = token_bounds.unfinished(reader.partial, prompt, time.monotonic() - began)
            if answered and lost:
                lost(replies.usage(reader.partial, prompt))
            raise
        finally:
            self._cap.settle(reservation, billed)

    async def _stream(self, reader: StreamReader, body: dict[str, Any]) -> None:
        clock, patience = asyncio.get_running_loop().time, self.ref.provider.timeout
        partial, size, shown_at = reader.partial, 0, clock()
        try:
            events = contextlib.aclosing(self._client.events(self._wire.PATH, body))
            async with asyncio.timeout(patience) as silence, events as stream:
                async for event in stream:
                    if partial.closed:
                        break
                    reader.feed(event)
                    # Keep-alives are not progress: a server that sends only those has hung.
                    if (partial.closed or partial.size > size) and not silence.expired():
                        size = partial.size
                        silence.reschedule(clock() + (_DRAIN_SECONDS if partial.closed else patience))
                    if size and clock() > shown_at + _ACTIVITY_SECONDS:
                        shown_at = clock()
                        self._emit(Activity(_doing(partial)))
        except TimeoutError:
            if not partial.stopped:
                where = f"[providers.{self.ref.provider_name}]"
                raise ModelError(
                    f"silent for {patience:g} s",
                    code="timeout",
                    hint=f"if it needs longer, raise timeout in {where}",
                ) from None
        except Interrupted:
            if not partial.stopped:
                raise
        if not partial.stopped:
            raise Interrupted(f"{self._client.address} ended the stream before the reply was whole")


def _doing(partial: PartialReply) -> str:
    doing = "writing a tool call" if partial.calls else "writing" if partial.text else "thinking"
    return f"{doing}, about {partial.size // 4 + 1:,} tokens"
