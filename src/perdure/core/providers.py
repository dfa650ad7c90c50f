"""The model providers that need only a name and a key."""

from dataclasses import dataclass
from typing import Literal

Api = Literal["chat", "responses", "messages", "gemini"]


@dataclass(frozen=True)
class Provider:
    base_url: str
    keys: tuple[str, ...] = ()
    models: tuple[str, ...] = ()  # the default is the first of these that the server lists
    api: Api = "chat"
    catalogue: str = ""  # its id in genai-prices
    context_window: int = 128_000  # for a model that neither the server nor the catalogue knows

    @property
    def model(self) -> str:
        return next(iter(self.models), "")


# When no provider is set, the first one whose key is present is used. A new one follows the others with keys.
PROVIDERS = {
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        keys=("OPENROUTER_API_KEY",),
        models=("anthropic/claude-sonnet-5.6", "anthropic/claude-sonnet-5.5", "openrouter/auto"),
        catalogue="openrouter",
    ),
    "nous": Provider(
        "https://inference-api.nousresearch.com/v1",
        keys=("NOUS_API_KEY",),
        models=("anthropic/claude-sonnet-5", "anthropic/claude-sonnet-5.6", "moonshotai/kimi-k3"),
        catalogue="openrouter",
    ),
    "openai": Provider(
        "https://api.openai.com/v1",
        keys=("OPENAI_API_KEY",),
        models=("gpt-6.2-sol", "gpt-6.1-sol", "gpt-6-sol"),
        api="responses",
        catalogue="openai",
        context_window=272_000,
    ),
    "zai": Provider(
        "https://api.z.ai/api/paas/v4",
        keys=("ZAI_API_KEY", "GLM_API_KEY"),
        models=("glm-5.4", "glm-5.3"),
        catalogue="zai",
        context_window=200_000,
    ),
    "moonshot": Provider(
        "https://api.moonshot.ai/v1",
        keys=("MOONSHOT_API_KEY", "KIMI_API_KEY"),
        models=("kimi-k3.1-pro", "kimi-k3"),
        catalogue="moonshotai",
        context_window=256_000,
    ),
    "minimax": Provider(
        "https://api.minimax.io/v1",
        keys=("MINIMAX_API_KEY",),
        models=("MiniMax-M4", "MiniMax-M3"),
        catalogue="minimax",
        context_window=200_000,
    ),
    "anthropic": Provider(
        "https://api.anthropic.com",
        keys=("ANTHROPIC_API_KEY",),
        models=("claude-sonnet-5-6", "claude-sonnet-5-5"),
        api="messages",
        catalogue="anthropic",
        context_window=200_000,
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com",
        keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        models=("gemini-4-hydrogen", "gemini-3.8-flash"),
        api="gemini",
        catalogue="google",
        context_window=1_000_000,
    ),
    "deepseek": Provider(
        "https://api.deepseek.com",
        keys=("DEEPSEEK_API_KEY",),
        models=("deepseek-flash", "deepseek-v4-pro"),
        catalogue="deepseek",
    ),
    "ollama": Provider("http://127.0.0.1:11434/v1", context_window=4096),
    "local": Provider(
        "",
        models=("ibm-granite/granite-3.3-2b-instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"),
        context_window=8192,
    ),
    "custom": Provider(""),
}

# These serve several makers' models, under names such as anthropic/claude-sonnet-5.6.
ROUTERS = ("openrouter", "nous")
# Providers whose name also begins a router's names for their models.
MAKERS = ("anthropic", "deepseek", "gemini")

# A key of the Kimi Code plan works only at the plan's own address.
KIMI_CODE_PREFIX = "sk-kimi-"
KIMI_CODE = Provider("https://api.kimi.com/coding", models=("kimi-for-coding",), api="messages")
ZAI_CODING_PLAN_URL = "https://api.z.ai/api/coding/paas/v4"

CUSTOM_KEY = "PERDURE_API_KEY"
