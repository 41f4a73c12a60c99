"""The challenge loop: ask for a test, run it, and let the model correct it. The last one counts."""

import asyncio
from collections.abc import Callable

from cascade_lsp.config.settings import Limits
from cascade_lsp.errors import ModelError, Refused
from cascade_lsp.events import Activity, Emit, Stepped
from cascade_lsp.models.faults import NoTools
from cascade_lsp.models.messages import Message, Reply, ToolCall, Usage
from cascade_lsp.models.model import Model
from cascade_lsp.workers.agent import conversation, fences
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.opening import SMALL_MODEL_TOKENS
from cascade_lsp.workers.agent.reading import READING_TOOLS, Reader
from cascade_lsp.workers.agent.tool_calls import arguments_of, tool
from cascade_lsp.workers.challenger import prompts
from cascade_lsp.workers.challenger.submissions import Answer, Submissions, Submit, says_keeps_behaviour
from cascade_lsp.workspace.scratch import Scratch

SUBMIT_TEST = tool(
    "submit_test",
    "Run this new test file before and after the change. The last one counts; empty content withdraws it.",
    "path",
    "content",
    keeps_behaviour="boolean",
)


class Challenger:
    def __init__(
        self,
        model: Model,
        subject: prompts.Subject,
        scratch: Scratch,
        submit: Submit,
        *,
        charge: Callable[[Usage], None],
        emit: Emit,
    ) -> None:
        self._model, self._subject = model, subject
        self._charge, self._emit = charge, emit
        self._room = model.prompt_tokens
        self._draft = Draft(scratch, lambda change: None, subject.changes)
        self._reader = Reader(self._draft, min(self._room, 20_000))
        self._messages = [Message("user", prompts.opening(subject, self._draft, self._room * 3))]
        self._submissions = Submissions(subject, scratch, submit, emit)

    async def run(self, limits: Limits) -> None:
        """Raises ModelError. Whatever it has submitted by then still counts."""
        try:
            async with asyncio.timeout(limits.attempt_seconds):
                for _ in range(limits.challenge_steps):
                    reply = await self._ask()
                    if await (self._use_tools(reply) if reply.message.calls else self._use_text(reply)):
                        return
        except TimeoutError:
            raise ModelError(f"reached the limit of {limits.attempt_seconds:g} seconds") from None

    async def _ask(self) -> Reply:
        self._emit(Activity("writing a test"))
        self._messages = conversation.fitted(self._messages, self._room - 1000)
        has_tools, is_small = self._model.uses_tools, self._room < SMALL_MODEL_TOKENS
        system = prompts.WITH_TOOLS if has_tools else prompts.SMALL_MODEL if is_small else prompts.WITH_TEXT
        tools, temperature = ((SUBMIT_TEST, *READING_TOOLS), None) if has_tools else ((), 0.0)
        try:
            reply = await self._model.complete(
                system, self._messages, tools, temperature=temperature, lost=self._charge
            )
        except NoTools:
            self._messages = self._messages[:1]
            return await self._ask()
        self._charge(reply.usage)
        self._messages.append(reply.message)
        return reply

    async def _use_tools(self, reply: Reply) -> bool:
        """Returns whether the challenge is over."""
        is_final = False
        for call in reply.message.calls:
            try:
                answer = await self._answer(call)
                self._messages.append(Message("tool", answer.text, answers=call))
                is_final = answer.is_final if call.name == SUBMIT_TEST.name else is_final
            except Refused as refusal:
                self._messages.append(Message("tool", f"Refused: {refusal}", answers=call, is_error=True))
        return is_final

    async def _answer(self, call: ToolCall) -> Answer:
        arguments = arguments_of(call, (SUBMIT_TEST, *READING_TOOLS))
        if call.name == SUBMIT_TEST.name:
            return await self._submissions.send(
                arguments["path"], arguments["content"], arguments.get("keeps_behaviour", False)
            )
        self._emit(Stepped("read", f"challenger: {call.name} {next(iter(arguments.values()), '')}"[:120]))
        return Answer(await self._reader.run(call.name, arguments), is_final=False)

    async def _use_text(self, reply: Reply) -> bool:
        """A model with tools may also write its test as text, but only its first."""
        text, path = reply.message.text, self._subject.path
        found = [block for block in fences.blocks(text, [path]) if not block.fault and not block.replacements]
        if not found or (self._model.uses_tools and self._submissions.last):
            if self._submissions.last or self._messages[-2].text in (prompts.NO_TEST, prompts.CUT_OFF):
                return True
            self._messages.append(Message("user", prompts.CUT_OFF if reply.cut_off else prompts.NO_TEST))
            return False
        block = max(found, key=lambda block: (block.path == path, len(block.body)))
        try:
            answer = await self._submissions.send(path, block.body, says_keeps_behaviour(text))
        except Refused as refusal:
            answer = Answer(f"Refused: {refusal}", is_final=False)
        self._messages.append(Message("user", answer.text))
        return answer.is_final
