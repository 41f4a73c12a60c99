"""One run, from a checked config to its record: the models, the copy, the gate, and the cascade."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from pathlib import Path

from cascade_lsp.config import paths
from cascade_lsp.config.settings import Config
from cascade_lsp.errors import ConfigError
from cascade_lsp.events import Emit, RunStarted
from cascade_lsp.gate.gate import Gate
from cascade_lsp.history.archive import Archive
from cascade_lsp.history.store import History
from cascade_lsp.models import prices
from cascade_lsp.models.model import Model
from cascade_lsp.record.runs import Run, Task
from cascade_lsp.routing import policy
from cascade_lsp.routing.classes import classify
from cascade_lsp.routing.estimate import frontier_only
from cascade_lsp.routing.memory import Advice, advise
from cascade_lsp.run.assignments import assignment, checked, standing
from cascade_lsp.run.budget import Budget
from cascade_lsp.run.cascade import Cascade
from cascade_lsp.run.examiner import Examiner
from cascade_lsp.run.lanes import Lanes
from cascade_lsp.run.questions import Ask
from cascade_lsp.workspace.scratch import lease


class Running:
    def __init__(self, root: Path, config: Config, task: Task, emit: Emit, ask: Ask | None) -> None:
        self._root, self._config, self._emit = root, _with_models(config), emit
        self._ask = None if task.unattended else ask
        self._archive, self._began = Archive(root), time.monotonic()
        earlier = self._archive.load(task.follows) if task.follows else None
        self._task, self._earlier = checked(task, earlier), standing(earlier, self._archive.load)

        route = self._config.route
        compares = any(check.compare and "completion" in check.on for check in config.gate.checks)
        self._plan = policy.plan(route, unattended=task.unattended, compares=compares)
        self.cascade = Cascade(config, self._plan, emit, self._ask)
        pair = (route.primary[0] if route.primary else None, route.escalation)
        self._run = Run("", self._task, time.time(), "cancelled", "cancelled", "", *pair)
        self._finish: policy.Finish | None = None

    async def go(self, buffers: Mapping[str, bytes]) -> None:
        config, task, emit = self._config, self._task, self._emit
        judge = config.route.judge if self._plan.primaries else None
        async with AsyncExitStack() as stack:
            # The models are tried while the files are copied, and the baseline starts as soon as they are.
            ids = filter(None, dict.fromkeys([*self._plan.primaries, self._plan.escalation, judge]))
            models = {i: await stack.enter_async_context(Model(config.model(i), emit)) for i in ids}
            preparing = [asyncio.create_task(model.prepare()) for model in models.values()]
            stack.push_async_callback(_stop, preparing)

            secrets = config.secret_variables
            copy = lease(self._root, config.workspace, secrets=secrets, buffers=buffers, emit=emit)
            scratch = await stack.enter_async_context(copy)
            work = assignment(task, self._earlier, scratch, buffers, commands=config.agent.run_command)
            gate = Gate(config.gate, scratch, allow_edit=task.allow_edit, emit=emit)
            examiner = Examiner(gate, config.gate.existing_failures, task.target, self._ask)
            await stack.enter_async_context(aclosing(examiner))
            await asyncio.gather(*preparing)

            run_id, task_class = self._archive.new_id(), classify(task, scratch.files)
            self._run = replace(self._run, id=run_id, task_class=task_class, snapshot=scratch.digest)
            emit(RunStarted(run_id))
            caps = [cap for cap in (config.limits.cost_usd, task.cost_cap_usd) if cap is not None]
            lanes = Lanes(models, judge, scratch, examiner, Budget(min(caps, default=None), emit), emit)
            self._finish = await self.cascade.run(work, self._advice(), lanes)

    def result(self, *, cancelled: bool) -> Run:
        """The run as far as it got. A cancel counts however late it came, so that nothing is applied."""
        run = self._run
        if not cancelled:
            broken = replace(run, outcome="error", reason="the run could not go on")
            run = _finished(run, self._finish) if self._finish else broken
        attempts, escalation = tuple(self.cascade.attempts), run.escalation
        return replace(
            run,
            attempts=attempts,
            lane=run.lane or (attempts[-1].lane if attempts else None),
            skipped_primary=self.cascade.skipped_primary,
            frontier_only_usd=frontier_only(
                attempts,
                lambda usage: prices.cost(self._config.model(escalation), usage) if escalation else None,
            ),
            seconds=time.monotonic() - self._began,
            notes=(*self.cascade.notes, *run.notes),
        )

    def _advice(self) -> Advice:
        route = self._config.route
        if not (route.adaptive and self._plan.primaries and self._plan.escalation):
            return Advice(skip=False)
        wait = 0 if self._task.unattended else route.wait_usd_per_hour
        tallies = History(self._root, self._emit).evidence()
        return advise(tallies, self._run.task_class, route.primary, self._plan.escalation, wait)


def _finished(run: Run, finish: policy.Finish) -> Run:
    last = finish.attempt
    run = replace(run, outcome=finish.outcome, reason=finish.reason, lane=last.lane, notes=last.notes)
    if finish.outcome not in ("verified", "unverified"):
        return run
    return replace(
        run, changes=last.changes, evidence=last.evidence if finish.outcome == "verified" else None
    )


async def _stop(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def missing_lanes(config: Config) -> list[str]:
    """The settings that the mode needs and nobody has chosen."""
    route = config.route
    return [
        lane
        for lane in ("primary", "escalation")
        if route.mode in ("cascade", lane) and not getattr(route, lane)
    ]


def _with_models(config: Config) -> Config:
    """The config with each model in its one spelling. Raises if a lane has none."""
    if missing := missing_lanes(config):
        lines = "".join(f'\n    {lane} = "provider/name"' for lane in missing)
        raise ConfigError(
            f"no {' or '.join(missing)} model is chosen. Write this in {paths.PROJECT_FILE} or in "
            f"{paths.user_config()}:\n\n    [route]{lines}\n\n"
            "`cascade models` lists the models that can be reached."
        )
    route = config.route
    named = {key: config.model(name).id for key in ("escalation", "judge") if (name := getattr(route, key))}
    primary = tuple(config.model(name).id for name in route.primary)
    return config.model_copy(update={"route": route.model_copy(update={**named, "primary": primary})})
