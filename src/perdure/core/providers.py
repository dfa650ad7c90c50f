"""The model providers that need only a name and a key."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    base_url: str
    keys: tuple[str, ...] = ()
    model: str = ""
    context_window: int = 128_000


# When no provider is set, the first one whose key is present is used.
PROVIDERS = {
    "openrouter": Provider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), "openrouter/auto"),
    "nous": Provider("https://inference-api.nousresearch.com/v1", ("NOUS_API_KEY",), "Hermes-4-405B"),
    "openai": Provider("https://api.openai.com/v1", ("OPENAI_API_KEY",), "gpt-5", 272_000),
    "zai": Provider("https://api.z.ai/api/paas/v4", ("ZAI_API_KEY", "GLM_API_KEY"), "glm-4.7", 200_000),
    "moonshot": Provider("https://api.moonshot.ai/v1", ("MOONSHOT_API_KEY", "KIMI_API_KEY"), "kimi-k2.5", 256_000),
    "minimax": Provider("https://api.minimax.io/v1", ("MINIMAX_API_KEY",), "MiniMax-M2.5", 200_000),
    "ollama": Provider("http://127.0.0.1:11434/v1", context_window=4096),
    "local": Provider("", model="HuggingFaceTB/SmolLM2-1.7B-Instruct", context_window=8192),
    "custom": Provider(""),
}
