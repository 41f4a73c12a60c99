from decimal import Decimal

import genai_prices
import pytest
from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice, Tier, TieredPrices

from cascade_lsp.config import layers
from cascade_lsp.config.providers import ModelRef, Provider
from cascade_lsp.events import ignore
from cascade_lsp.models import catalog, prices
from cascade_lsp.models.cap import CapReached, SpendingCap
from cascade_lsp.models.endings import openai_usage
from cascade_lsp.models.messages import Usage
from cascade_lsp.models.model import Model
from cascade_lsp.run.budget import Budget
from tests.models.asking import TASK, ask, hosted_kinds, prepared, ref
from tests.scripted.turns import Say, Status

MILLION = 1_000_000


def at(base_url, name="some-model", kind="openai", **settings):
    return ModelRef("box", name, Provider(kind=kind, base_url=base_url, models={name: settings}))


@pytest.mark.parametrize(("rates", "usd"), [({}, 5), ({"cache_read": 0, "cache_write": 1.25}, 4.25)])
def test_cached_tokens_cost_as_much_as_others_unless_priced(rates, usd):
    model = at("http://localhost", price={"input": 1, "output": 2, **rates})
    assert prices.cost(model, Usage(3 * MILLION, MILLION, MILLION, MILLION)) == usd


@pytest.mark.parametrize(
    ("model", "usd"),
    [
        (at("http://127.0.0.1:8080/v1"), None),
        (at("http://[::1]:8080/v1"), None),
        (ModelRef("llamacpp", "m", Provider(kind="openai", base_url="http://[::1]:8080/v1")), 0),
        (ModelRef("lmstudio", "m", Provider(kind="openai", base_url="https://models.invalid/v1")), None),
        (at("http://gpu.invalid:11434", kind="ollama"), 0),
        (at("http://localhost:11434", "big:120b-cloud", kind="ollama"), None),
        (at("https://models.invalid/v1", "gpt-4o"), None),
        (at("https://api.openai.com/v1", "no-such-model"), None),
    ],
)
def test_a_local_model_is_free_and_an_unknown_price_is_not_zero(model, usd):
    assert prices.cost(model, Usage(MILLION, MILLION)) == usd


@pytest.mark.parametrize(
    ("model_id", "vendor"),
    [
        ("openai/gpt-4o", "openai"),
        ("anthropic/claude-haiku-4-5", "anthropic"),
        ("gemini/gemini-2.5-pro", "google"),
    ],
)
def test_a_hosted_call_costs_what_the_published_table_works_out(model_id, vendor):
    model = layers.load(None).model(model_id)
    tokens = {"input_tokens": 9000, "output_tokens": 700, "cache_read_tokens": 4000}
    expected = genai_prices.calc_price(genai_prices.Usage(**tokens), model.name, provider_id=vendor)
    under_another_name = at(model.provider.base_url, model.name)
    for each in (model, under_another_name):
        assert prices.cost(each, Usage(**tokens)) == pytest.approx(float(expected.total_price))


def test_the_rate_for_long_prompts_applies_to_one_call_but_not_to_a_sum(monkeypatch):
    tiered = TieredPrices(Decimal(1), [Tier(200_000, Decimal(3))])
    listed = ModelInfo("m", ClauseEquals("m"), prices=ModelPrice(input_mtok=tiered, output_mtok=Decimal(5)))
    monkeypatch.setattr(prices, "_published", lambda _: listed)
    model, usage = at("https://models.invalid/v1"), Usage(MILLION, 0)
    assert (prices.cost(model, usage), prices.cost(model, usage, one_call=True)) == (1, 3)


@pytest.mark.parametrize(("owner", "usd"), [("llamacpp", 0), ("vllm", 0), ("openai", None), ("", None)])
async def test_a_model_on_loopback_is_free_only_if_its_server_is_known_to_be_local(server, owner, usd):
    server.page("/models", {"data": [{"id": "some-model", "owned_by": owner}]})
    model = at(f"{server.url}/v1")
    async with prepared(model):
        assert prices.cost(model, Usage(MILLION, MILLION)) == usd


async def test_the_offers_are_the_chat_models_of_providers_that_answer(server, monkeypatch):
    server.configure(served=["ollama", "openai", "anthropic"])
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-123")
    server.page("/api/tags", {"models": [{"name": "tiny:latest"}, {"name": "some-embed-text:latest"}]})
    server.script("gpt-4o")
    found = {offer.id: offer.to_json() for offer in await catalog.offers(layers.load(None))}
    assert list(found) == [
        *("ollama/tiny", "box/gpt-4o", "box/large", "box/small"),
        *("openai/gpt-4o", "openai/large", "openai/small"),
    ]
    assert [found[name]["price"]["input"] for name in ("box/large", "ollama/tiny")] == [10, 0]
    assert found["openai/gpt-4o"]["price"]["input"] > 0
    assert found["openai/small"] == {
        "id": "openai/small",
        "price": None,
        "local": False,
        "context_tokens": 32768,
    }


async def test_a_server_with_no_list_offers_its_configured_models_only_while_it_is_up(server):
    server.page("/models", Status(404))
    assert [offer.id for offer in await catalog.offers(layers.load(None))] == ["box/large", "box/small"]
    server.close()
    assert await catalog.offers(layers.load(None)) == []


@hosted_kinds
async def test_a_call_costs_what_its_provider_reports_unless_the_user_gave_a_price(server, kind):
    for name, usd in (("unlisted", 0.25), ("small", 3)):
        server.script(name, Say(usage=(MILLION, MILLION), cost=0.25))
        model = ref(server, kind, name)
        budget = Budget(None, ignore)
        budget.charge(model, (await ask(model)).usage)
        assert budget.costs == [usd]


def test_one_models_reported_cost_is_not_another_models_estimate():
    frontier = layers.load(None).model("openai/gpt-4o")
    assert (
        prices.cost(frontier, Usage(MILLION, reported_usd=0.01)) == prices.cost(frontier, Usage(MILLION)) > 1
    )


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 10}}, 10.5),
        ({"cost": 0, "is_byok": True}, None),
        *(({"cost": nonsense}, None) for nonsense in (-1, float("nan"), float("inf"), "1", True, {})),
    ],
)
def test_a_reported_cost_counts_the_users_own_vendor_key_and_must_be_an_amount(usage, usd):
    assert openai_usage(usage).reported_usd == usd


@pytest.mark.parametrize(("per_token", "usd"), [("0.000003", 3), ("-1", None), ("", None)])
async def test_openrouters_list_prices_a_model_that_is_newer_than_the_table(server, per_token, usd):
    server.page("/models", {"data": [{"id": "a/new", "pricing": {"prompt": per_token, "completion": "0"}}]})
    model = ref(server, name="a/new", provider="openrouter")
    async with prepared(model):
        assert prices.cost(model, Usage(MILLION)) == usd


async def test_reported_costs_hold_a_model_with_no_price_to_the_cap(server):
    spent = []

    def answer(request):
        written = request.body["max_tokens"]
        spent.append((100 * 20 + written * 100) / MILLION)
        return Say(usage=(100, written), cost=spent[-1])

    server.always("unlisted", answer)
    async with Model(ref(server, name="unlisted"), cap=SpendingCap(2)) as model:
        with pytest.raises(CapReached):
            for _ in range(10):
                await model.complete("", [TASK])
    assert 1.9 < sum(spent) <= 2
