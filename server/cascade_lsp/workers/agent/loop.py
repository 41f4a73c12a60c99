"""The attempt loop: ask the model, do what it says, and go on until it stops or must be stopped."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from cascade_lsp.config.settings import Limits
from cascade_lsp.errors import ModelError, Refused
from cascade_lsp.events import Action, Activity, Emit, Notice, Stepped
from cascade_lsp.models import text_calls
from cascade_lsp.models.faults import ContextOverflow, NoTools
from cascade_lsp.models.messages import Message, Reply, ToolCall, Usage, estimate_tokens
from cascade_lsp.models.model import Model
from cascade_lsp.workers.agent import conversation, instructions, opening, prompts, text_edits
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.reading import READING_TOOLS
from cascade_lsp.workers.agent.stall import Stall
from cascade_lsp.workers.agent.tools import ChecksFailed, Toolbox
from cascade_lsp.workers.assignment import Assignment, Checks
from cascade_lsp.workers.deadline import deadline
from cascade_lsp.workers.worker import Work, ends_with_question
from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.scratch import Scratch

Supervisor = Callable[[Sequence[Message]], Awaitable[str | None]]
"""Asked before each model call; a reason ends the attempt."""

_TOOL_TOKENS = 750
_MAX_RESULT_CHARS = 60_000
_MAX_WORDS_CHARS = 20_000
_ACTIONS: dict[str, Action] = {"read": "read", "list": "read", "search": "read", "run": "run", "dbt": "read"}
_ADVICE = re.compile(r"(, so this edit is not allowed)?\. Change the code under test.*")
_CODE = re.compile(r"^(`{3,}).*?(^\1|\Z)", re.M | re.S)


class Agent:
    def __init__(
        self,
        model: Model,
        work: Assignment,
        scratch: Scratch,
        checks: Checks,
        *,
        limits: Limits,
        supervisor: Supervisor,
        charge: Callable[[Usage], None],
        emit: Emit,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._locked, self._refused_edits = frozenset[str](), list[str]()
        self._blocked: dict[Change, str] = {}
        """The edits that were refused just now, each with its note."""
        self._clock = clock
        self.draft = Draft(scratch, self._refusal, work.start, work.task)
        self._last_refusal, self._last_words, self._usage = "", "", Usage()
        self._model, self._work, self._checks = model, work, checks
        self._limits, self._supervisor, self._pay, self._emit = limits, supervisor, charge, emit
        self._room = model.prompt_tokens
        max_chars = min(self._room, _MAX_RESULT_CHARS)
        self._tools = Toolbox(
            self.draft, checks, commands=work.commands, max_chars=max_chars, lookups=checks.lookups
        )
        if work.answer_only:
            self._tools.offered = READING_TOOLS
        self._stall, self._checks_passed = Stall(), False
        self._messages: list[Message] = []

    @property
    def work(self) -> Work:
        return Work(
            self.draft.changes, self._usage, self._last_words, self._last_refusal, tuple(self._refused_edits)
        )

    async def run(self) -> str | None:
        limits = self._limits
        try:
            async with deadline(limits.attempt_seconds, self._clock):
                await self._open()
                for _ in range(limits.steps):
                    if reason := self._stall.reason or await self._supervisor(self._messages):
                        return reason
                    reply = await self._ask()
                    if await (self._use_tools(reply) if self._model.uses_tools else self._use_text(reply)):
                        return None
                return self._stall.reason or f"reached the step limit of {limits.steps}"
        except TimeoutError:
            if len(self._messages) == 1:
                raise ModelError(
                    f"no reply within the attempt's {limits.attempt_seconds:g} seconds"
                ) from None
            return f"reached the limit of {limits.attempt_seconds:g} seconds"

    async def _open(self) -> None:
        parts = (self._work, self.draft, self._checks, self._room)
        if self._model.uses_tools:
            self._opening = opening.with_tools(*parts)
        else:
            self._opening = await opening.with_text(*parts, self._model.max_output_tokens)
        self._locked = self._opening.locked
        self._messages = [Message("user", self._opening.prompt)]

    def _refusal(self, change: Change) -> str | None:
        """The user hears of each refused edit, once."""
        reason = self._checks.refusal(change)
        if not reason and change.path in self._locked:
            reason = prompts.HANDED_BACK.format(change.path)
        note = f"An edit was refused: {_ADVICE.sub('', reason or '')}."
        if reason and note not in self._refused_edits:
            self._refused_edits.append(note)
            self._emit(Notice(note, warning=True))
        self._blocked |= {change: note} if reason else {}
        return reason

    async def _is_let_through(self) -> bool:
        """Whether the user has allowed an edit that was refused just now."""
        blocked, self._blocked = self._blocked, {}
        allowed = [change for change in blocked if await self._checks.permit(change)]
        self._locked -= {change.path for change in allowed}
        self._refused_edits = [note for note in self._refused_edits if note not in map(blocked.get, allowed)]
        return bool(allowed)

    async def _run(self, call: ToolCall) -> str:
        try:
            result = await self._tools.run(call)
        except Refused:
            if await self._is_let_through():
                return await self._run(call)
            raise
        return prompts.join(result, prompts.ALLOWED * await self._is_let_through())

    async def _ask(self) -> Reply:
        while True:
            tools = self._tools.offered if self._model.uses_tools else ()
            tokens = self._room - estimate_tokens(self._opening.system) - _TOOL_TOKENS * bool(tools)
            self._messages = conversation.fitted(self._messages, tokens)
            self._emit(Activity("thinking"))
            try:
                temperature = None if tools else self._work.temperature
                reply = await self._model.complete(
                    self._opening.system, self._messages, tools, temperature=temperature, lost=self._charge
                )
            except NoTools:
                await self._open()
            except ContextOverflow:
                if not await self._shrink():
                    raise
            else:
                self._charge(reply.usage)
                self._messages.append(reply.message)
                self._hear(reply.message.text)
                return reply

    def _charge(self, usage: Usage) -> None:
        self._usage += usage
        self._pay(usage)

    def _hear(self, text: str) -> None:
        words = text if self._model.uses_tools or self._work.answer_only else _CODE.sub("", text)
        if words := words.strip()[:_MAX_WORDS_CHARS]:
            self._last_words = words
            self._emit(Stepped("say", words))

    async def _shrink(self) -> bool:
        """The server has less room than we knew. Returns whether there was anything left to drop."""
        sent = conversation.size(self._messages)
        self._room = min(self._room, sent + estimate_tokens(self._opening.system)) * 2 // 3
        if len(self._messages) == 1:
            await self._open()
        self._messages = conversation.fitted(self._messages, self._room)
        return conversation.size(self._messages) < sent

    async def _use_tools(self, reply: Reply) -> bool:
        """Runs the reply's calls. Returns whether the model has finished."""
        calls = reply.message.calls
        is_unread = text_calls.is_left_in(reply.message.text, self._tools.offered)
        if not calls:
            if is_unread and not reply.cut_off:
                return self._object(prompts.CALL_AS_TEXT)
            if not reply.cut_off and (reply.message.text.strip() or self.draft.changes != self._work.start):
                return True
            return self._object(prompts.CUT_OFF if reply.cut_off else prompts.EMPTY)
        self._stall.replied(readable=not all(call.fault for call in calls))
        answers = [await self._answer(call) for call in calls]
        self._messages += answers
        news = [*self._new_instructions(calls), *[prompts.CALL_AS_TEXT] * is_unread]
        if not news and not reply.cut_off and (words := self._closing_words(answers)):
            self._hear(words)
            return True
        if not self._opening.told_failures and (failing := self._checks.failing_if_known()):
            self._opening = replace(self._opening, told_failures=True)
            news.append(prompts.filled(prompts.FAILED_BEFORE, failing.text))
        # In the last result, since some servers refuse a user's message straight after a tool's.
        self._messages[-1] = replace(answers[-1], text=prompts.join(answers[-1].text, *news))
        return False

    def _closing_words(self, answers: Sequence[Message]) -> str:
        """A reply may end with `run_checks(done=...)`, which saves the longest request of all."""
        last = answers[-1].answers
        if not last or last.name != "run_checks" or last.arguments.get("only") or not self._checks_passed:
            return ""
        has_change = self.draft.changes != self._work.start or self._work.resumes
        is_clean = has_change and not any(answer.is_error for answer in answers)
        words = str(last.arguments.get("done") or "").strip()
        return words if is_clean and words.lower() != "false" else ""

    def _new_instructions(self, calls: Sequence[ToolCall]) -> list[str]:
        """Those of the folders that the calls went to, unless the conversation still holds them."""
        named = (call.arguments.get(key) for call in calls for key in ("path", "to"))
        paths = [*(path[:1000] for path in named if isinstance(path, str)), *self.draft.changes.paths]
        found = instructions.nested(paths, self.draft.scratch, self._room // 8)
        return [text for text in found if not any(text in message.text for message in self._messages)]

    async def _answer(self, call: ToolCall) -> Message:
        keys = ("pattern", "path", "command", "name", "sql")
        subject = next((call.arguments[key] for key in keys if key in call.arguments), "")
        doing = f"{call.name} {subject}".strip()[:120]
        self._emit(Activity(doing))
        self._emit(Stepped(_ACTIONS.get(call.name.partition("_")[0], "edit"), doing))
        try:
            answer = Message("tool", await self._run(call), answers=call)
            self._checks_passed = call.name == "run_checks"
        except ChecksFailed as failures:
            self._checks_passed = False
            self._stall.failed(str(failures))
            answer = Message("tool", str(failures), answers=call)
        except Refused as refusal:
            self._last_refusal = str(refusal)
            answer = Message("tool", f"Refused: {refusal}", answers=call, is_error=True)
        self._stall.called(call, self.draft.changes.digest)
        return answer

    async def _use_text(self, reply: Reply) -> bool:
        """Applies the reply's edits. Returns whether the model has finished."""
        if self._work.answer_only:
            return bool(self._last_words) or self._object(prompts.EMPTY)
        faults = text_edits.apply(reply.message.text, self._opening.files, self.draft)
        if reply.cut_off:
            return self._object(prompts.join(prompts.CUT_OFF, *faults))
        if faults:
            self._last_refusal = faults[0]
            allowed = prompts.ALLOWED * await self._is_let_through()
            return self._object(prompts.join(prompts.REFUSED.format("\n".join(faults)), allowed))
        is_talk = ends_with_question(reply.message.text) or (
            self._work.is_question and bool(self._last_words)
        )
        # Asked twice, it still has nothing to add to the earlier try.
        stands_by_it = self._work.resumes and len(self._messages) > 2
        is_finished = self.draft.changes != self._work.start or is_talk or stands_by_it
        return is_finished or self._object(prompts.NO_EDIT)

    def _object(self, text: str) -> bool:
        self._stall.replied(readable=False)
        self._messages.append(Message("user", text))
        return False
