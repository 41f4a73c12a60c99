"""The challenges of one run: when a change needs one, and which tests have joined the gate."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from cascade_lsp.config.settings import Config
from cascade_lsp.errors import ModelError, Refused
from cascade_lsp.events import ChallengeEnded, ChallengeStarted, Emit
from cascade_lsp.gate import roles, rows
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.results import ChallengeTest, TestPlace, Trial, Verdict
from cascade_lsp.models.messages import Usage
from cascade_lsp.models.model import Model
from cascade_lsp.record.runs import Challenge, Task, total
from cascade_lsp.routing.challenges import is_settled
from cascade_lsp.run.budget import Budget
from cascade_lsp.run.task_gate import TaskGate
from cascade_lsp.workers.challenger import prompts
from cascade_lsp.workers.challenger.submissions import Answer
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import Scratch

if TYPE_CHECKING:
    from cascade_lsp.workers.outside.session import OutsideAgent

Permit = Callable[[str, str], Awaitable[bool]]
"""Takes a model and the reason. Returns whether the task and its code may be sent to that model."""


class Challenges:
    def __init__(
        self,
        config: Config,
        task: Task,
        model: "Model | OutsideAgent | None",
        scratch: Scratch,
        gate: TaskGate,
        budget: Budget,
        emit: Emit,
    ) -> None:
        self._config, self._task, self._model = config, task, model
        self._scratch, self._gate, self._budget, self._emit = scratch, gate, budget, emit
        self._cut_short: Challenge | None = None

    def take_cut_short(self) -> Challenge | None:
        """The challenge that a cancel has just stopped, if there is one. It was paid for all the same."""
        challenge, self._cut_short = self._cut_short, None
        return challenge

    async def settle(
        self, changes: ChangeSet, verdict: Verdict, permit: Permit
    ) -> tuple[Verdict, Challenge | None]:
        """The final verdict on a change that has passed the project's checks."""
        started, model = time.monotonic(), self._model
        trials = await self._gate.standing_trials(changes, verdict)
        so_far = self._gate.conclude(verdict, trials)
        standing = None
        if model and trials:
            trial = next((trial for trial in trials if trial.result == "refuted"), trials[-1])
            standing = Challenge(
                model.ref.id, trial.result, trial.test, trial.reason, time.monotonic() - started
            )
        is_shown = any(trial.result == "confirmed" for trial in trials)
        if so_far.status == "failed" or is_settled(
            self._config.route.challenge, self._task, so_far, tested=is_shown
        ):
            return so_far, standing
        place = await self._gate.test_place(changes)
        if not (place and model and await permit(model.ref.id, "Nothing shows yet that the task is done.")):
            return replace(so_far, notes=(*so_far.notes, *self._why_not(so_far, place))), standing

        challenge, new_trial = await self._challenge(model, changes, verdict, so_far, place)
        final = self._gate.conclude(verdict, [*trials, *filter(None, [new_trial])])
        if new_trial and new_trial.result == "refuted":
            self._gate.add_test(new_trial.test)
        return final, challenge

    async def with_kept_test(
        self, changes: ChangeSet, challenge: Challenge | None
    ) -> tuple[ChangeSet, list[str]]:
        """The change as it is offered, and any note. What is written must be what was checked."""
        test = challenge.test if challenge and challenge.result == "confirmed" else None
        if not (self._task.keep_test and test) or test.path in changes.paths:
            return changes, []
        whole = ChangeSet((*changes, Change(test.path, None, test.content.encode())))
        verdict = await self._gate.verdict(whole)
        if verdict.status == "failed":
            return changes, [
                f"The challenger's test is not kept, because it fails a check ({verdict.reason})."
            ]
        return whole, []

    async def _challenge(
        self,
        model: "Model | OutsideAgent",
        changes: ChangeSet,
        verdict: Verdict,
        so_far: Verdict,
        place: TestPlace,
    ) -> tuple[Challenge, Trial | None]:
        last: Trial | None = None
        usages: list[Usage] = []

        async def submit(path: str, content: str, keeps_behaviour: bool) -> Answer:
            nonlocal last
            if not content.strip():
                last = None
                return Answer("The test is withdrawn.", is_final=True)
            if not roles.is_test(path) or roles.is_check_setting(path):
                raise Refused(f"{path} is not the name of a test file; use {place.path}")
            last = await self._gate.try_test(changes, verdict, ChallengeTest(path, content, keeps_behaviour))
            return _answer(last, so_far)

        def charge(usage: Usage) -> None:
            usages.append(usage)
            self._budget.charge(model.ref, usage)

        self._emit(ChallengeStarted(model.ref.id))
        started, first_cost = time.monotonic(), len(self._budget.costs)

        def ended(trial: Trial | None, fault: str) -> Challenge:
            challenge = Challenge(
                model.ref.id,
                trial.result if trial else "error" if fault else "inconclusive",
                trial.test if trial else None,
                trial.reason if trial else fault or "it gave no test",
                time.monotonic() - started,
                total(self._budget.costs[first_cost:]),
                sum(usages, Usage()),
            )
            self._emit(ChallengeEnded(model.ref.id, challenge.result, challenge.reason))
            return challenge

        shown = [path for path in changes.paths if not roles.is_test(path) and not roles.is_doc(path)]
        shown = [path for path in shown if not self._scratch.is_private(path)]
        where = (place.path, place.command, place.pattern, place.installed, rows.in_words(verdict))
        subject = prompts.Subject(self._task.text, changes, shown, so_far.unreached_lines, *where)
        try:
            parts = (subject, self._scratch, submit)
            if isinstance(model, Model):
                from cascade_lsp.workers.challenger.loop import Challenger

                await Challenger(model, *parts, charge=charge, emit=self._emit).run(self._config.limits)
            else:
                from cascade_lsp.workers.challenger.outside import AgentChallenger

                agent = AgentChallenger(model, *parts, count=usages.append, emit=self._emit)
                await agent.run(self._config.limits)
        except ModelError as error:
            return ended(last, str(error)), last
        except asyncio.CancelledError:
            self._cut_short = ended(None, "it was stopped")
            raise
        return ended(last, ""), last

    def _why_not(self, verdict: Verdict, place: TestPlace | None) -> list[str]:
        if verdict.evidence != "unbroken" or verdict.status == "passed":
            return []
        if not place:
            return ["It was not challenged: no check could run a new test for it."]
        return (
            []
            if self._model
            else ["It was not challenged. Name a model with --challenger to have it tested."]
        )


def _answer(trial: Trial, verdict: Verdict) -> Answer:
    if trial.result == "refuted":
        return Answer(f"{trial.report}\n{prompts.IF_IT_FAILS}", is_final=False)
    missed = [name or path for path, name in verdict.unreached if (path, name) not in trial.reached]
    if not missed and (trial.result == "confirmed" or (verdict.proof and trial.after)):
        return Answer(trial.report, is_final=True)
    gap = [prompts.UNREACHED.format(listed(missed, 8))] if missed else []
    return Answer("\n".join([trial.report, *gap, prompts.IF_IT_SHOWS_NOTHING]), is_final=False)
