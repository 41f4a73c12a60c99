"""Tries a model with one short call, which is all that the doctor spends."""

import time

from cascade_lsp.config import paths
from cascade_lsp.config.providers import ModelRef
from cascade_lsp.config.settings import Config
from cascade_lsp.errors import ConfigError, ModelError
from cascade_lsp.models import prices
from cascade_lsp.models.faults import NoTools
from cascade_lsp.models.messages import Message, Reply, Tool
from cascade_lsp.models.model import Model
from cascade_lsp.onboarding.doctor import agents
from cascade_lsp.onboarding.doctor.diagnosis import Diagnosis

SMALL_CONTEXT_TOKENS = 8000
_SYSTEM = "This is a test of the connection. Be brief."
_READY = Tool("ready", "Says that you are ready.", {"type": "object", "properties": {}})
_OUTPUT_TOKENS = 1024  # room for a model that reasons first


async def examine(config: Config, model_id: str) -> list[Diagnosis]:
    try:
        if config.model(model_id).provider.is_agent:
            return agents.examine(config.model(model_id))
        async with Model(config.model(model_id)) as model:
            await model.prepare()
            began = time.monotonic()
            reply = await _call(model)
            return _describe(model, reply, time.monotonic() - began)
    except ConfigError as error:
        return [Diagnosis.of(error, "model", model_id, "`cascade models` lists the available models")]
    except ModelError as error:
        ref = config.model(model_id)
        mend = (
            f"make sure that the server at {ref.provider.base_url} is running and has this model, "
            f"or correct [providers.{ref.provider_name}] in {paths.user_config()}"
        )
        return [Diagnosis.of(error, "model", model_id, mend)]


async def _call(model: Model) -> Reply:
    if model.uses_tools:
        try:
            asked = [Message("user", "Call the tool `ready`.")]
            return await model.complete(_SYSTEM, asked, [_READY], max_output_tokens=_OUTPUT_TOKENS)
        except NoTools:
            pass
    return await model.complete(
        _SYSTEM, [Message("user", "Say: ready")], max_output_tokens=_OUTPUT_TOKENS // 8
    )


def _describe(model: Model, reply: Reply, seconds: float) -> list[Diagnosis]:
    ref, price = model.ref, prices.price(model.ref)
    facts = [f"answered in {seconds:.1f} s"]
    doubts: list[tuple[str, str]] = []

    if model.uses_tools and not reply.message.calls:
        doubts.append(("it was asked to call a tool, and did not", _setting(ref, 'edits = "text"')))
    else:
        facts.append("calls tools" if model.uses_tools else "uses text edits")

    if not model.knows_context:
        assumed = f"its context size is unknown, so {model.context_tokens:,} tokens are assumed"
        doubts.append((assumed, _setting(ref, "context_tokens")))
    elif model.context_tokens < SMALL_CONTEXT_TOKENS:
        mend = f"load it with a larger context, and {_setting(ref, 'context_tokens')}"
        doubts.append((f"a context of {model.context_tokens:,} tokens is too small for most tasks", mend))
    else:
        facts.append(f"{model.context_tokens:,} tokens of context")

    if price is None:
        unknown = "its price is unknown, so the spending cap can only limit its tokens"
        doubts.append((unknown, _setting(ref, "price = { input = …, output = … }")))
    else:
        free = price.is_free
        facts.append("free" if free else f"${price.input:g} in, ${price.output:g} out per million tokens")

    warnings = [Diagnosis("model", ref.id, "warning", *doubt) for doubt in doubts]
    return [Diagnosis("model", ref.id, "ok", "; ".join(facts)), *warnings]


def _setting(ref: ModelRef, setting: str) -> str:
    return f"set {setting} under {ref.table} in {paths.user_config()}"
