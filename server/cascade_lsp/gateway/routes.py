"""From the settings to the router that serves each model id."""

import contextlib
from functools import lru_cache
from pathlib import Path

from cascade_lsp.config.credentials import Credentials
from cascade_lsp.config.gateway import GatewaySettings, RouterSettings, ServedModel
from cascade_lsp.config.providers import ModelRef
from cascade_lsp.errors import ConfigError
from cascade_lsp.gateway import judge_choice
from cascade_lsp.gateway.choice import ClassifierRouter, FixedRouter
from cascade_lsp.gateway.escalation import EscalationRouter
from cascade_lsp.gateway.exchange import RoutePlan
from cascade_lsp.gateway.gate import GateSignal
from cascade_lsp.gateway.judge import Judge
from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.target import TargetModel
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire.documents import dump
from cascade_lsp.routing import judge

AnyRouter = EscalationRouter | ClassifierRouter | FixedRouter
MAX_MODEL_CHARS = 500


class Routes:
    def __init__(self, settings: GatewaySettings) -> None:
        self._settings = settings
        self._keys: dict[str, Credentials] = {}
        for name, provider in settings.config.providers.items():
            # A route's own keys have been checked. The default provider's is needed only if it is used.
            with contextlib.suppress(ConfigError):
                self._keys[name] = provider.credentials(with_key=provider.auth != "passthrough")
        self._targets: dict[str, TargetModel] = {}
        self.gates: dict[Path, GateSignal] = {}
        self._routers = {model.id: self._both(model) for model in settings.models}
        self._unrouted = lru_cache(maxsize=64)(self._direct)

    def router(self, turn: TurnRequest) -> AnyRouter:
        name = turn.body["model"]
        main, children = self._routers.get(name, (None, None))
        return (children if turn.agent else None) or main or self._unrouted(name)

    def _direct(self, name: str) -> FixedRouter:
        if len(name) > MAX_MODEL_CHARS:
            raise Refusal(400, f"`model` is longer than the gateway's limit of {MAX_MODEL_CHARS} characters")
        known = self._settings.model("-")
        if known.provider_name not in self._keys:
            raise Refusal(
                404,
                f"`{name}` is not one of the gateway's routes ({', '.join(self._routers)}), and its default "
                f"provider has no key: set {' and '.join(known.provider.secret_variables)}, "
                "or change `server.default_provider`",
            )
        ref = ModelRef(known.provider_name, name, known.provider)
        try:
            target = TargetModel(ref, self._keys[ref.provider_name])
        except ConfigError as error:
            raise Refusal(502, str(error)) from None
        return FixedRouter(RoutePlan(None, "passthrough", target, target), "passthrough")

    def _both(self, model: ServedModel) -> tuple[AnyRouter | None, AnyRouter | None]:
        main = self._router(model.id, model.router) if model.router else None
        if not model.subagents:
            return main, None
        return main, self._router(model.id, model.subagents, main.plan.frontier if main else None, child=True)

    def _router(
        self, route: str, router: RouterSettings, frontier: TargetModel | None = None, *, child: bool = False
    ) -> AnyRouter:
        if router.target:
            target = self._target(router.target)
            plan = RoutePlan(route, "passthrough", target, frontier or target)
            return FixedRouter(plan, "subagent" if child else "passthrough")
        if router.mode == "custom":
            targets = {name: self._target(model) for name, model in router.targets.items()}
            default = targets[router.default_target or ""]
            plan = RoutePlan(route, "llm_classifier", default, frontier or default)
            return ClassifierRouter(plan, router, self._judge(router), targets, per_agent=child)
        weak, strong = self._target(router.weak_target), self._target(router.strong_target)
        plan = RoutePlan(route, "llm_classifier", weak, strong)
        if router.mode == "capability":
            return ClassifierRouter(
                plan, router, self._judge(router), {"weak": weak, "strong": strong}, per_agent=False
            )
        judged = self._judge(router) if router.classifier_target else None
        return EscalationRouter(plan, router, judged, self._gate(router))

    def _judge(self, router: RouterSettings) -> Judge:
        target = self._target(router.classifier_target)
        if router.mode == "custom":
            # In the prompt too, for a server that has no structured output.
            shape = f"Answer with one JSON object of this schema: {dump(router.response_schema).decode()}"
            return Judge(target, router, f"{router.prompt}\n\n{shape}", router.response_schema)
        if router.mode == "capability":
            rubric = router.prompt or judge_choice.CAPABILITY_RUBRIC
            return Judge(target, router, rubric, judge_choice.CAPABILITY_SCHEMA)
        return Judge(target, router, router.prompt or judge.RUBRIC, judge.SCHEMA)

    def _gate(self, router: RouterSettings) -> GateSignal | None:
        if "gate" not in router.escalation.signals:
            return None
        root = self._settings.workspace(router.escalation.workspace or ".")
        if root not in self.gates:
            self.gates[root] = GateSignal(root)
        return self.gates[root]

    def _target(self, name: str | None) -> TargetModel:
        ref = self._settings.model(name or "")
        return self._targets.setdefault(ref.id, TargetModel(ref, self._keys[ref.provider_name]))
