"""An outside agent as the worker of an attempt."""

from collections.abc import Sequence

from cascade_lsp.config.settings import Check, Limits
from cascade_lsp.events import Emit, Notice
from cascade_lsp.workers.agent import prompts
from cascade_lsp.workers.assignment import Assignment, Checks
from cascade_lsp.workers.outside.session import AgentSession, OutsideAgent
from cascade_lsp.workers.worker import Work
from cascade_lsp.workspace.scratch import Scratch

SURROUNDINGS = """\
You work unattended in a scratch copy of the project. It has no git history, no ignored data, and no private \
files such as .env. Here, `[hidden:...]` stands for a secret: leave it as it is, even if a test fails on it, \
and copy it to no other file. The checks get the real value."""
_RULES = f"""\
{SURROUNDINGS}
- The project's checks judge your work afterwards. Fix causes. The task fails if you edit, delete or skip a \
failing test, change the settings of a check, or silence or special-case one. You may add tests.
- Only the contents of the project's own files are kept. The task fails if you add or change a symbolic \
link, or change the mode of an existing file. Installed packages are not kept. Remove your temporary files.
- End with a sentence or two on what you did. If you need an answer first, change nothing and ask."""
_ONLY_ANSWER = f"{SURROUNDINGS} Answer from the code, and change no file."
_NAMED = 20


class AgentWorker:
    def __init__(
        self,
        agent: OutsideAgent,
        work: Assignment,
        scratch: Scratch,
        checks: Checks,
        commands: Sequence[Check],
        limits: Limits,
        emit: Emit,
    ) -> None:
        self._session = AgentSession(agent, scratch, work.start, emit)
        self._work, self._checks, self._commands = work, checks, commands
        self._limits, self._emit = limits, emit

    @property
    def work(self) -> Work:
        session, edits = self._session, self._session.edits
        if self._work.answer_only:
            return Work(self._work.start, session.transcript.usage, session.words)
        notes = [f"An edit was refused: {problem}." for problem in _some(edits.refused)]
        if edits.ignored:
            notes.append(f"Not kept, because the project ignores them: {', '.join(_some(edits.ignored))}.")
        return Work(
            edits.changes,
            session.transcript.usage,
            session.words,
            refused_edits=tuple(notes),
            missing_part=edits.refused[0] if edits.refused else "",
        )

    async def run(self) -> str | None:
        stopped = await self._session.run(self._prompt(), self._limits)
        for note in self.work.refused_edits:
            self._emit(Notice(note, warning=True))
        return stopped

    def _prompt(self) -> str:
        work = self._work
        files = prompts.filled("Start from these files: {}", ", ".join(work.files))
        # The task is not first, since an agent takes a leading `/` for one of its own commands.
        task = prompts.join(f"The task:\n{work.task}", work.background, files)
        if work.answer_only:
            return prompts.join(task, _ONLY_ANSWER)
        failing = self._checks.failing_if_known()
        runs = (check.run for check in self._commands if check.run and "completion" in check.on)
        commands = "\n".join(run if isinstance(run, str) else " ".join(run) for run in runs)
        return prompts.join(
            task,
            prompts.filled(prompts.EARLIER, work.brief),
            prompts.filled(prompts.FAILING, failing.text if failing else ""),
            prompts.filled("The checks include:\n{}", commands),
            _RULES,
        )


def _some(items: Sequence[str]) -> list[str]:
    return [*items[:_NAMED], *([f"and {len(items) - _NAMED} more"] if items[_NAMED:] else [])]
