"""Sets a run up: its models, its scratch copy, its gate and its budget."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cascade_lsp.config.settings import Config
from cascade_lsp.events import Emit
from cascade_lsp.gate.gate import Gate
from cascade_lsp.models.model import Model
from cascade_lsp.record.runs import Task
from cascade_lsp.routing.policy import Plan
from cascade_lsp.run import agents, consent
from cascade_lsp.run.assignments import assignment, waiting_change
from cascade_lsp.run.budget import Budget
from cascade_lsp.run.challenges import Challenges
from cascade_lsp.run.clock import Clock
from cascade_lsp.run.follow_ups import Past
from cascade_lsp.run.old_failures import OldFailures
from cascade_lsp.run.preparation import Preparation
from cascade_lsp.run.questions import Ask
from cascade_lsp.run.task_gate import TaskGate
from cascade_lsp.workers.assignment import Assignment
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.scratch import Scratch, lease

if TYPE_CHECKING:
    from cascade_lsp.workers.outside.session import OutsideAgent

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    """What the engine asks of one run."""

    root: Path
    config: Config
    task: Task
    past: Past
    buffers: Mapping[str, bytes]
    ask: Ask | None
    """None if there is nobody to ask."""


@dataclass(frozen=True)
class Setup:
    """What the attempts of one run share. There is one gate, so both lanes get the same checks."""

    config: Config
    assignment: Assignment
    models: Mapping[str, "Model | OutsideAgent"]
    judge: Model | None
    scratch: Scratch
    gate: TaskGate
    preparation: Preparation
    challenges: Challenges
    budget: Budget
    clock: Clock
    emit: Emit
    rejected: ChangeSet | None
    """The change that the user has just turned down."""


@asynccontextmanager
async def set_up(request: Request, plan: Plan, clock: Clock, emit: Emit) -> AsyncIterator[Setup]:
    """Spends nothing. The models are tried while the files are copied, and the baseline starts at once."""
    config, task = request.config, request.task
    judge = config.route.judge if plan.primaries else None
    caps = [cap for cap in (config.limits.cost_usd, task.cost_cap_usd) if cap is not None]
    budget = Budget(min(caps, default=None), emit)
    async with AsyncExitStack() as stack:
        ids = filter(None, dict.fromkeys([*plan.primaries, plan.escalation, plan.challenger, judge]))
        models = {i: await agents.opened(stack, config.model(i), budget, emit) for i in ids}
        watcher = agents.as_judge(models.get(judge or ""))
        preparing = [_start(stack, model.prepare()) for model in models.values() if isinstance(model, Model)]

        secrets = config.secret_variables
        copy = lease(request.root, config.workspace, secrets=secrets, buffers=request.buffers, emit=emit)
        scratch = await stack.enter_async_context(copy)
        waiting = waiting_change(request.past, scratch, request.buffers)
        work = assignment(
            task, request.past, waiting, scratch, request.buffers, commands=config.agent.run_command
        )
        await consent.require_confinement(config, scratch, request.ask)
        new_gate = partial(Gate, config.gate, scratch, allow_edit=task.allow_edit, emit=emit)
        checks = await stack.enter_async_context(aclosing(new_gate()))
        _start(stack, checks.baseline())
        settling = _start(stack, consent.settle_network(config.gate.checks, scratch, checks, request.ask))
        # Together, so that a wrong key or model is reported without waiting for the baseline.
        await asyncio.gather(settling, *preparing)
        if settling.result():
            checks = new_gate()
        _start(stack, consent.notice_new_needs(config.gate.checks, scratch, checks, emit))
        old = OldFailures(config.gate, task, scratch, request.ask)
        preparation = Preparation(config, task, scratch, checks, request.ask, emit)
        base = request.past.standing
        doubted = [base.id] if waiting and base and base.outcome != "verified" else []
        gaps = [f"it includes the change of {run}, which is not verified" for run in doubted]
        gate = TaskGate(checks, config.gate, task, waiting, old, preparation, gaps)
        await stack.enter_async_context(aclosing(gate))

        challenges = Challenges(config, task, models.get(plan.challenger or ""), scratch, gate, budget, emit)
        rejected = request.past.rejected.changes if request.past.rejected else None
        yield Setup(
            config,
            work,
            models,
            watcher,
            scratch,
            gate,
            preparation,
            challenges,
            budget,
            clock,
            emit,
            rejected,
        )


def _start(stack: AsyncExitStack, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """In the background, until it ends or the stack is closed."""
    task = asyncio.create_task(work)
    stack.push_async_callback(lambda: asyncio.gather(task, return_exceptions=True))
    stack.callback(task.cancel)
    return task
