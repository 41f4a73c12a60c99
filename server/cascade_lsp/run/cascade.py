"""Drives one run: takes the attempts that the policy asks for, and logs each thing as it happens."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from cascade_lsp import events
from cascade_lsp.errors import CascadeError
from cascade_lsp.history.log import RunLog
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.record.entries import AttemptBegan, Began, Judged, Noted, Paid
from cascade_lsp.record.runs import Attempt, Run, Step
from cascade_lsp.routing import memory, policy
from cascade_lsp.routing.classes import classify, is_complaint
from cascade_lsp.run.attempts import LiveAttempt
from cascade_lsp.run.clock import Clock
from cascade_lsp.run.ending import ending
from cascade_lsp.run.questions import Question
from cascade_lsp.run.setup import Request, Setup, set_up
from cascade_lsp.workspace.checkout import checkout

_YES, _NO = "Escalate", "Do not escalate"
# For models that edit as text: temperature 0 first, and 0.7 on retries.
_FIRST_TEMPERATURE, _RETRY_TEMPERATURE = 0.0, 0.7


class Cascade:
    def __init__(self, request: Request, logs: RunLogs, emit: events.Emit) -> None:
        self._logs, self._listener, self._route, self._clock = logs, emit, request.config.route, Clock()
        self._request = replace(request, ask=request.ask and self._clock.stopped_for(request.ask))
        compares = any(check.compare and "completion" in check.on for check in request.config.gate.checks)
        self._plan = policy.plan(self._route, unattended=request.task.unattended, compares=compares)
        self.log: RunLog | None = None
        """None until the run is set up. A run that stops earlier has spent nothing, and leaves no record."""
        self._driving: asyncio.Task[policy.Finish] | None = None
        self._permitted: dict[str, bool] = {}
        self._primary: asyncio.Task[Attempt] | None = None

    async def run(self) -> Run:
        """If it is cancelled, however late, it returns a cancelled run, so that nothing is applied."""
        finish, cancelled = None, False
        with ExitStack() as open_log:
            self._driving = asyncio.create_task(self._drive(open_log))
            try:
                finish = await self._driving
            except asyncio.CancelledError:
                cancelled = True
                if caller := asyncio.current_task():
                    caller.uncancel()
            finally:
                if self.log:
                    end = ending(
                        self.log.run, finish, self._request.config, self._seconds, cancelled=cancelled
                    )
                    self.log.append(end)
        if self.log:
            return self.log.run
        return Run("", self._request.task, time.time(), "cancelled", "cancelled", "", state="cancelled")

    def cancel(self) -> bool:
        return bool(self._driving and (self._driving.cancelling() or self._driving.cancel()))

    def escalate(self) -> bool:
        """Leaves the primary now. Returns whether there was one to leave, and somewhere to go."""
        plan = self._plan
        return bool(plan.escalation and not plan.escalates_first and self._primary and self._primary.cancel())

    async def _drive(self, open_log: ExitStack) -> policy.Finish:
        task, route, at = self._request.task, self._route, time.time()
        place = checkout(self._request.root)
        async with set_up(self._request, self._plan, self._clock, self._emit) as setup:
            pair = (route.primary[0] if route.primary else None, route.escalation)
            began = Began(
                "", task, at, classify(task, setup.scratch.files), *pair, setup.scratch.digest, place
            )
            self.log = log = open_log.enter_context(self._logs.start(began))
            self._emit(events.RunStarted(log.run.id))
            await self._choose_first_lane(log)
            while isinstance(step := policy.decide(self._plan, log.run.attempts), policy.Next):
                if step.lane == "escalation" and log.run.attempts:
                    last = log.run.attempts[-1]
                    if not await self._may_send(log, step.model, f"{last.model}: {step.reason}."):
                        continue
                    self._emit(_escalating(last, step))
                elif step.reason:
                    self._note(log, Noted(f"Trying {step.model} after all, as the last resort."))
                await self._attempt(log, setup, step)
            return step

    async def _attempt(self, log: RunLog, setup: Setup, step: policy.Next) -> None:
        earlier = log.run.attempts
        is_retry = any(attempt.model == step.model for attempt in earlier)
        temperature = _RETRY_TEMPERATURE if is_retry else _FIRST_TEMPERATURE
        assignment = replace(setup.assignment, brief=_brief(earlier), temperature=temperature)
        log.append(AttemptBegan(step.lane, step.model))
        self._emit(events.AttemptStarted(step.lane, step.model, len(earlier) + 1))
        live = LiveAttempt(setup, step.lane, step.model, assignment, partial(self._may_send, log))
        working = asyncio.create_task(live.run())
        self._primary = working if step.lane == "primary" else None
        try:
            self._ended(log, await working)
        except asyncio.CancelledError:
            if self._driving and self._driving.cancelling():
                self._ended(log, live.interrupted("cancelled"))
                raise
            self._ended(log, live.interrupted("you asked to escalate"))
        except CascadeError:  # Such as a full disk. What the attempt spent is still counted.
            log.append(Judged(live.interrupted("the run could not go on")))
            raise

    async def _choose_first_lane(self, log: RunLog) -> None:
        route, plan = self._route, self._plan
        if not (plan.primaries and plan.escalation):
            return
        if why := _left_by_the_user(self._request):
            if await self._may_send(log, plan.escalation, why):
                self._plan = replace(plan, primaries=())
                self._note(log, Noted(f"{why} It goes straight to {plan.escalation}."))
            return
        if not route.adaptive:
            return
        wait = 0 if log.run.task.unattended else route.wait_usd_per_hour
        tallies = self._logs.history.evidence()
        advice = memory.advise(tallies, log.run.task_class, route.primary, plan.escalation, wait)
        if advice.skip and not await self._may_send(log, plan.escalation, advice.reason):
            return
        if advice.skip:
            self._plan = replace(plan, escalates_first=True)
        if advice.reason:
            self._note(log, Noted(advice.reason, advice.skip))

    async def _may_send(self, log: RunLog, model: str, why: str) -> bool:
        """Asks once for each model. If the answer is no, the plan loses it as its escalation model."""
        route, ask = self._route, self._request.ask
        is_chosen = model in route.primary or (route.mode == "escalation" and model == route.escalation)
        if not route.confirm_escalation or is_chosen:
            return True
        if model not in self._permitted:
            question = Question(f"{why} Send the task and code to {model}?", (_YES, _NO))
            self._permitted[model] = ask is not None and await ask(question) == _YES
            if not self._permitted[model]:
                cause = "you declined" if ask else "confirm_escalation is on, and there is nobody to ask"
                self._note(log, Noted(f"Not escalating to {model}: {cause}."))
        if not self._permitted[model] and model == self._plan.escalation:
            self._plan = replace(self._plan, escalation=None)
        return self._permitted[model]

    def _emit(self, event: events.Event) -> None:
        """Steps and costs are logged as they happen, so that a kill loses none."""
        match event:
            case events.Spent(cost_usd, known_usd) if self.log:
                self.log.append(Paid(cost_usd, known_usd, self._seconds))
            case events.Stepped(action, text) if self.log:
                self.log.append(Step(action, text))
        self._listener(event)

    def _ended(self, log: RunLog, attempt: Attempt) -> None:
        log.append(Judged(attempt))
        self._emit(events.AttemptEnded(attempt.lane, attempt.model, attempt.verdict, attempt.reason))

    def _note(self, log: RunLog, note: Noted) -> None:
        log.append(note)
        self._emit(events.Notice(note.text))

    @property
    def _seconds(self) -> float:
        return self._clock.seconds


def _left_by_the_user(request: Request) -> str:
    """Why this task is no longer the primary's, if it is not."""
    followed = request.past.followed
    if request.past.rejected:
        return f"You rejected {request.past.rejected.id}."
    if followed and followed.changes and is_complaint(request.task):
        return f"You say that {followed.id} is wrong."
    if followed and followed.outcome == "question" and followed.lane == "escalation":
        return "This answers the escalation model's question."
    return ""


def _brief(attempts: Sequence[Attempt]) -> str:
    """What failed and which files were touched. Never the edits: a model follows a plan that it sees.

    After a pass there is none, because attempts that must agree have to be independent.
    """
    last = attempts[-1] if attempts else None
    if not last or last.verdict == "passed" or not (last.changes and last.brief):
        return ""
    return f"It touched {', '.join(last.changes.paths[:20])}, and failed:\n{last.brief}"


def _escalating(last: Attempt, step: policy.Next) -> events.Escalating:
    place = next((finding for finding in last.failures if finding.path), None)
    path = place.path if place else None
    if last.is_refuted:  # That test is no file of the user's.
        path = next(iter(last.changes.paths), None)
    line = place.line if place and path not in last.changes.paths else None
    return events.Escalating(last.model, step.model, step.reason, last.failing_check, path, line)
