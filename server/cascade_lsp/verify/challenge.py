"""With a task, the change is challenged as an attempt's would be."""

from contextlib import AsyncExitStack, aclosing

from cascade_lsp.config.settings import Config
from cascade_lsp.events import Emit
from cascade_lsp.gate.gate import Gate
from cascade_lsp.gate.results import Verdict
from cascade_lsp.history.store import History
from cascade_lsp.models.model import Model
from cascade_lsp.record.runs import Challenge, Task
from cascade_lsp.routing import policy
from cascade_lsp.run import agents
from cascade_lsp.run.budget import Budget
from cascade_lsp.run.challenges import Challenges
from cascade_lsp.run.old_failures import OldFailures
from cascade_lsp.run.questions import Ask, Question
from cascade_lsp.run.task_gate import TaskGate
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.scratch import Scratch


async def challenged(
    config: Config,
    task: Task,
    scratch: Scratch,
    gate: Gate,
    changes: ChangeSet,
    verdict: Verdict,
    *,
    emit: Emit,
    ask: Ask | None,
) -> tuple[Verdict, Challenge | None]:
    route, budget = config.route, Budget(config.limits.cost_usd, emit)

    async def permit(model_id: str, why: str) -> bool:
        if route.confirm_escalation and model_id not in route.primary:
            question = Question(f"{why} Send the task and code to {model_id}?", ("Yes", "No"))
            if not ask or await ask(question) != "Yes":
                return False
        if isinstance(model, Model):
            await model.prepare()
        return True

    async with AsyncExitStack() as stack:
        name = policy.plan(route).challenger
        model = await agents.opened(stack, config.model(name), budget, emit) if name else None
        task_gate = TaskGate(
            gate, config.gate, task, ChangeSet(), OldFailures(config.gate, task, scratch, None)
        )
        await stack.enter_async_context(aclosing(task_gate))
        challenges = Challenges(config, task, model, scratch, task_gate, budget, emit)
        challenge = None
        try:
            verdict, challenge = await challenges.settle(changes, verdict, permit)
        finally:
            if paid := challenge or challenges.take_cut_short():
                History(scratch.workspace, emit).record_challenge(paid)
        return verdict, challenge
