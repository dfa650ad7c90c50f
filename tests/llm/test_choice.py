"""Which model, key, window and price the settings come to."""

import pytest

from perdure.core import catalogue, settings
from perdure.core.errors import SettingsError
from perdure.core.pricing import cost_of, costs_money
from perdure.core.providers import PROVIDERS
from perdure.core.secrets import Secrets
from perdure.core.settings import choosing
from perdure.core.usage import Usage, shown_cost
from perdure.llm.errors import ModelError
from perdure.llm.types import AssistantMessage, Request, ToolCall, ToolResult, UserMessage
from tests.support.hosted.server import APIS, KEY_OF
from tests.support.model import refuse, say

HOSTED = [name for name, preset in PROVIDERS.items() if preset.keys]
HELLO = Request.single("", "Hello")


@pytest.fixture
def chosen(caller, monkeypatch):
    for variable in KEY_OF.values():
        monkeypatch.delenv(variable)

    def choose(text="", choice="", **keys):
        for name, value in keys.items():
            monkeypatch.setenv(name, value)
        loaded = settings.parse(text)
        return choosing.with_choice(loaded, choice, Secrets(caller.home), choosing.custom_key_holder(loaded)).model

    return choose


@pytest.mark.parametrize("provider", HOSTED)
def test_a_key_alone_gives_a_current_model_with_a_price_and_its_own_window(chosen, provider):
    model = chosen(**{PROVIDERS[provider].keys[0]: "a-key"})
    entry = catalogue.find(model.provider, model.base_url, model.name)
    assert model.provider == provider and not entry.model.deprecated
    assert model.context_window == entry.context_window and costs_money(model) and not model.is_small


def test_no_default_is_a_model_that_its_maker_has_retired_or_advises_against_for_agents():
    assert "kimi-k2.5" not in PROVIDERS["moonshot"].models
    assert [name for name in PROVIDERS["nous"].models if "hermes" in name.lower()] == []


def test_the_makers_own_libraries_know_no_end_date_for_the_defaults():
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    assert OpenAIProvider.model_profile("gpt-5").get("deprecation")
    assert not OpenAIProvider.model_profile(PROVIDERS["openai"].model).get("deprecation")
    assert not AnthropicProvider.model_profile(PROVIDERS["anthropic"].model).get("deprecation")


@pytest.mark.parametrize(
    ("table", "api"),
    [
        ('provider = "openai"', "responses"),
        ('provider = "openai"\nextra_body = { reasoning_effort = "low" }', "chat"),
        ('provider = "openrouter"', "chat"),
        ('base_url = "http://h"\nname = "claude-sonnet-5-6"', "chat"),
        ('base_url = "http://h"\nname = "m"\napi = "messages"', "messages"),
    ],
)
def test_the_protocol_is_the_providers_unless_the_settings_call_for_another(chosen, table, api):
    assert chosen(f"[model]\n{table}", OPENAI_API_KEY="a", OPENROUTER_API_KEY="b").protocol == api


@pytest.mark.parametrize("provider", HOSTED)
@pytest.mark.parametrize("address", ["", 'base_url = "http://proxy/v1"'])
def test_the_custom_servers_key_goes_to_no_provider(chosen, provider, address):
    with pytest.raises(SettingsError, match=f"No key for {provider}"):
        chosen(f'[model]\nprovider = "{provider}"\n{address}', PERDURE_API_KEY="the-custom-key")


def test_the_custom_servers_key_goes_to_no_other_server(chosen):
    text = """[model]
        base_url = "http://a/v1"
        name = "m"
        fallbacks = [{ name = "same-server" }, { base_url = "http://b/v1", name = "m" }, "ollama/m"]"""
    model = chosen(text, PERDURE_API_KEY="key-of-a")
    assert [each.key_env for each in (model, *model.fallbacks)] == ["PERDURE_API_KEY", "PERDURE_API_KEY", "", ""]
    assert chosen(text, "ollama/m").fallbacks[1].key_env == ""


@pytest.mark.parametrize(
    ("choice", "keys", "label"),
    [
        ("anthropic/claude-sonnet-4.5", {}, "openrouter/anthropic/claude-sonnet-4.5"),
        ("anthropic/claude-sonnet-4.5", {"ANTHROPIC_API_KEY": "k"}, "openrouter/anthropic/claude-sonnet-4.5"),
        ("deepseek/deepseek-chat", {"DEEPSEEK_API_KEY": "k"}, "openrouter/deepseek/deepseek-chat"),
        ("anthropic/claude-sonnet-5-6", {"ANTHROPIC_API_KEY": "k"}, "anthropic/claude-sonnet-5-6"),
        ("deepseek", {"DEEPSEEK_API_KEY": "k"}, "deepseek/deepseek-flash"),
    ],
)
def test_a_routers_name_for_a_model_stays_with_the_router(chosen, choice, keys, label):
    assert chosen(choice=choice, OPENROUTER_API_KEY="k", **keys).label == label


def test_a_kimi_code_key_goes_to_its_plan(chosen):
    model = chosen(KIMI_API_KEY="sk-kimi-abc")
    assert (model.base_url, model.protocol, model.name) == (
        "https://api.kimi.com/coding",
        "messages",
        "kimi-for-coding",
    )


async def test_a_coding_plan_key_is_told_its_address(caller, model):
    model.script(refuse(429, "Insufficient balance or no resource package. Please recharge."))
    with pytest.raises(ModelError, match=r"api\.z\.ai/api/coding/paas/v4"):
        await caller.models.ask(caller.choice(provider="zai", base_url=model.url), HELLO)


def test_only_the_built_in_model_is_small_unasked(chosen):
    tables = ['provider = "local"', 'provider = "local"\nname = "/m.gguf"', 'provider = "ollama"\nname = "m"']
    assert [chosen(f"[model]\n{table}").is_small for table in tables] == [True, False, False]
    assert not chosen('[model]\nprovider = "local"\nsmall = false').is_small


def test_another_name_gets_its_own_window(chosen, caller):
    large = chosen(ANTHROPIC_API_KEY="k")
    assert large.switched("claude-haiku-4-5", caller.secrets).resolved(caller.secrets).context_window == 200_000


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("own", "window"), [(0, 700_000), (50_000, 50_000), (2_000_000, 700_000)])
async def test_the_servers_window_holds_unless_the_setting_is_smaller(caller, hosted, api, own, window):
    hosted.windows = {"m": 700_000}
    model = caller.choice(**hosted.table(api, name="m", context_window=own))
    assert (await caller.models.describe(model)).context_window == window


async def test_a_default_that_the_server_no_longer_lists_gives_way_but_a_named_model_does_not(caller, hosted):
    first, second, *_ = PROVIDERS["openai"].models
    hosted.windows = {second: 0, "other": 0}
    assert (await caller.models.describe(caller.choice(**hosted.table("responses")))).name == second
    assert (await caller.models.describe(caller.choice(**hosted.table("responses", name=first)))).name == first


async def test_a_price_comes_from_the_server_then_the_catalogue_then_the_settings(caller, hosted):
    async def cost(reported=None, **table):
        model = await caller.models.describe(caller.choice(**hosted.table("chat") | table))
        return cost_of(model, Usage(1_000_000, 0, cost=reported))

    hosted.prices = {"anthropic/claude-sonnet-4": {"prompt": "0.000007", "completion": "0.00001"}}
    own = {"price": {"input": 9, "output": 9}}
    assert await cost(0.5, name="anthropic/claude-sonnet-4", **own) == 0.5
    assert await cost(name="anthropic/claude-sonnet-4", **own) == pytest.approx(7)
    assert await cost(name="anthropic/claude-sonnet-5.6", **own) == 2
    assert await cost(name="nobody/knows", **own) == 9
    assert await cost(name="nobody/knows") is None
    assert await cost(provider="custom", name="claude-sonnet-5-6") == 2
    assert await cost(provider="custom", name="claude-sonnet-5-6", **own) == 9
    assert [await cost(provider="ollama", name=name) for name in ("qwen", "qwen:cloud")] == [0, None]


def test_an_unknown_cost_is_never_shown_as_zero():
    shown = [shown_cost(None), shown_cost(0), shown_cost(0.00002), shown_cost(0.5, 2), shown_cost(0.0123)]
    assert shown == ["unknown", "$0.00", "under $0.0001", "$0.50 + unknown", "$0.0123"]


@pytest.mark.parametrize(("name", "refusals"), [("kimi-k3", 0), ("deepseek-flash", 0), ("renamed", 1)])
async def test_kimi_and_deepseek_get_reasoning_content_with_another_models_call(caller, model, name, refusals):
    missing = "thinking is enabled but reasoning_content is missing in assistant tool call message at index 1"
    model.respond = lambda request: say("ok") if request.messages[1].get("reasoning_content") else refuse(400, missing)
    request = Request("", [UserMessage("go"), AssistantMessage([ToolCall("a", "t", "{}")]), ToolResult("a", "t", "r")])
    for _ in range(2):
        await caller.models.ask(caller.choice(base_url=model.url, name=name), request)
    assert len(model.requests) == 2 + refusals


def test_a_price_stays_with_its_model_unless_the_server_is_free(chosen):
    table = '[model]\nbase_url = "http://127.0.0.1:9/v1"\nname = "one"\nprice = {{input = {0}, output = {0}}}'
    assert chosen(table.format(3), "one").price.input == 3
    assert chosen(table.format(3), "two").price is None
    assert chosen(table.format(0), "two").price.input == 0


def test_another_server_does_not_inherit_the_protocol_the_authority_or_the_price(fresh):
    fresh.configure(model={"api": "messages", "ca_file": "own.pem", "price": {"input": 1, "output": 1}})
    done = fresh.cli("setup", "--base-url", "http://127.0.0.1:9/v1", "--no-test")
    model = settings.load(fresh.home).model
    assert (model.api, model.ca_file, model.price) == (None, "", None)
    assert "model.api, model.ca_file, model.price" in done.stderr
