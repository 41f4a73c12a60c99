"""The gateway's HTTP routes."""

import contextlib
import logging
from collections.abc import Mapping

from aiohttp import web

from cascade_lsp.config.gateway import GatewaySettings
from cascade_lsp.gateway import metrics
from cascade_lsp.gateway.access import AccessControl, read_body
from cascade_lsp.gateway.call import BrokenReply
from cascade_lsp.gateway.choice import FixedRouter
from cascade_lsp.gateway.escalation import ERROR
from cascade_lsp.gateway.exchange import Exchange, Services
from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.routes import AnyRouter, Routes
from cascade_lsp.gateway.turn import SESSION_HEADERS, TurnRequest, read_turn
from cascade_lsp.gateway.wire.documents import dump, estimated_tokens
from cascade_lsp.gateway.wire.formats import ANTHROPIC, OPENAI, RESPONSES, Format
from cascade_lsp.gateway.wire.responses.request import stored_state

log = logging.getLogger(__name__)
COUNT_TOKENS = "/v1/messages/count_tokens"
_TURNS = {
    "/v1/messages": ANTHROPIC,
    "/v1/chat/completions": OPENAI,
    "/v1/responses": RESPONSES,
    COUNT_TOKENS: ANTHROPIC,
}
_PAGES = ("/v1/models", "/health", "/metrics")


class Endpoints:
    def __init__(
        self, settings: GatewaySettings, routes: Routes, access: AccessControl, services: Services
    ) -> None:
        self._settings, self._routes, self._access, self._services = settings, routes, access, services
        self._told_of_derived_ids = False

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.path
        is_anthropic = path.startswith("/v1/messages") or "anthropic-version" in request.headers
        client = _TURNS.get(path) or (ANTHROPIC if is_anthropic else OPENAI)
        try:
            self._access.check_origin(request)
            credentials = {} if path == "/health" else await self._access.admit(request)
            if path in _TURNS and request.method == "POST":
                return await self._turn(request, client, credentials)
            if path in _PAGES and request.method in ("GET", "HEAD"):
                return await self._page(path)
            served = f"the gateway serves POST {', '.join(_TURNS)} and GET {', '.join(_PAGES)}"
            raise Refusal(405 if path in (*_TURNS, *_PAGES) else 404, served)
        except Refusal as refusal:
            return refusal.response(client, {})
        except Exception:
            if request.writer.output_size:  # Half a reply has gone, so only cutting the connection can tell.
                raise
            log.exception("A turn failed inside the gateway")
            fault = Refusal(502, "the gateway failed; its log has the cause")
            return fault.response(client, {"x-gateway-route-source": ERROR})

    async def _turn(
        self, request: web.BaseRequest, client: Format, credentials: Mapping[str, str]
    ) -> web.StreamResponse:
        turn = read_turn(client, await read_body(request), request.headers, credentials)
        router = self._routes.router(turn)
        if client is RESPONSES:
            _check_it_stands_alone(turn, router)
        exchange = Exchange(self._services, request, turn, router.plan)
        if request.path == COUNT_TOKENS:
            call = exchange.call(await router.current(exchange))
            try:
                if call.target.format is ANTHROPIC:
                    return web.Response(body=await call.count_tokens(), content_type="application/json")
            except (Refusal, BrokenReply) as fault:
                if isinstance(fault, Refusal) and fault.status not in (404, 405, 501):
                    raise
            finally:
                call.close()
            prompt = [turn.body.get(key) for key in ("system", "tools", "messages")]
            return _json({"input_tokens": estimated_tokens(dump(prompt))})
        if not (self._told_of_derived_ids or turn.session or isinstance(router, FixedRouter)):
            self._told_of_derived_ids = True
            log.warning(
                "A client sends none of %s; conversations are told apart by credential and first exchange",
                ", ".join(SESSION_HEADERS),
            )
        with contextlib.closing(exchange.client):
            return await router.serve(exchange)

    async def _page(self, path: str) -> web.Response:
        if path == "/v1/models":
            return self._models()
        store = self._services.store
        await store.get("health", touch=False)
        if path == "/health":
            # Still a 200: requests are being served, and a balancer should not take every replica out.
            status = {"status": "degraded", "fault": store.fault} if store.fault else {"status": "ok"}
            return _json({**status, "state": store.name})
        self._services.metrics.state_up.set(not store.fault)
        return web.Response(
            body=self._services.metrics.page(), headers={"content-type": metrics.CONTENT_TYPE}
        )

    def _models(self) -> web.Response:
        """One listing with the fields of both formats."""
        about = {"object": "model", "created": 0, "owned_by": "cascade"}
        about |= {"type": "model", "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
        models = self._settings.models
        data = [{"id": model.id, "display_name": model.display_name or model.id, **about} for model in models]
        page = {"has_more": False, "first_id": models[0].id, "last_id": models[-1].id}
        return _json({"object": "list", "data": data, **page})


def _check_it_stands_alone(turn: TurnRequest, router: AnyRouter) -> None:
    """Only a route with one Responses target can serve a request that leans on what a provider has stored."""
    if (field := stored_state(turn.body)) and not (
        isinstance(router, FixedRouter) and router.plan.first.format is RESPONSES
    ):
        why = "its target stores nothing" if isinstance(router, FixedRouter) else "it can change models"
        raise Refusal(
            400,
            f"`{field}` needs state that one provider has stored, which `{turn.body['model']}` cannot use: "
            f"{why}. Send the whole conversation in `input`, with `store` set to false",
        )
    if not (field or turn.history):
        raise Refusal(400, "`input` is required")


def _json(document: object) -> web.Response:
    return web.Response(body=dump(document), content_type="application/json")
