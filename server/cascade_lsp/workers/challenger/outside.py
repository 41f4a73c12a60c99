"""An outside agent as the challenger. It writes one test file, and nothing else that it writes counts."""

from collections.abc import Callable
from dataclasses import replace

from cascade_lsp.config.settings import Limits
from cascade_lsp.errors import ModelError, Refused
from cascade_lsp.events import Emit, Event, Stepped
from cascade_lsp.models.messages import Usage
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.prompts import join
from cascade_lsp.workers.challenger import prompts
from cascade_lsp.workers.challenger.submissions import Answer, Submissions, Submit, says_keeps_behaviour
from cascade_lsp.workers.outside.session import AgentSession, OutsideAgent
from cascade_lsp.workers.outside.worker import SURROUNDINGS
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import Scratch
from cascade_lsp.workspace.text_form import plain

_ROOM_CHARS = 100_000
_ROUNDS = 2
"""Each is a whole run of the agent: one to write the test, and one to correct it."""


class AgentChallenger:
    def __init__(
        self,
        agent: OutsideAgent,
        subject: prompts.Subject,
        scratch: Scratch,
        submit: Submit,
        *,
        count: Callable[[Usage], None],
        emit: Emit,
    ) -> None:
        self._agent, self._subject, self._scratch = agent, subject, scratch
        self._count, self._emit = count, emit
        self._submissions = Submissions(subject, scratch, submit, emit)

    async def run(self, limits: Limits) -> None:
        """Raises ModelError. Whatever it has submitted by then still counts."""
        subject, result = self._subject, ""
        opening = prompts.opening(subject, Draft(self._scratch, lambda _: None, subject.changes), _ROOM_CHARS)
        for _ in range(min(_ROUNDS, limits.challenge_steps)):
            last = self._submissions.last
            test = (Change(subject.path, None, last[1].encode()),) if last else ()
            session = AgentSession(
                self._agent, self._scratch, ChangeSet((*subject.changes, *test)), self._show
            )
            try:
                stopped = await session.run(join(prompts.FOR_AN_AGENT, SURROUNDINGS, opening, result), limits)
            finally:
                self._count(session.transcript.usage)
            if stopped:
                raise ModelError(stopped)
            answer = await self._hand_in(session)
            if answer.is_final:
                return
            result = f"This is your second try. The result of your first:\n{answer.text}"

    async def _hand_in(self, session: AgentSession) -> Answer:
        path, last = self._subject.path, self._submissions.last
        content = next((change.after for change in session.edits.changes if change.path == path), None)
        if not (content or last):
            return Answer(f"You did not write {path}. Write it now.", is_final=False)
        text = plain(content or b"")
        keeps_behaviour = says_keeps_behaviour(session.words) or bool(last and last[1] == text and last[2])
        try:
            return await self._submissions.send(path, text, keeps_behaviour)
        except Refused as refusal:
            return Answer(f"Refused: {refusal}", is_final=False)

    def _show(self, event: Event) -> None:
        """Its words are not the attempt's, so they are left out."""
        if not isinstance(event, Stepped):
            self._emit(event)
        elif event.action != "say":
            self._emit(replace(event, text=f"challenger: {event.text}"))
