"""Settings for background work that may have a model of its own."""

from perdure.core import settings as config
from perdure.core.errors import UsageError
from perdure.core.settings import Settings, choosing
from perdure.core.settings.model import ModelChoice
from perdure.runtime.process import Runtime


def with_model(runtime: Runtime, settings: Settings, own: ModelChoice | None) -> Settings:
    if own is None:
        return settings
    return choosing.with_side_model(settings, own, runtime.secrets, key_holder(runtime, settings))


def key_holder(runtime: Runtime, settings: Settings) -> str:
    """From the home's settings, since a turn's copy has lost the custom server if its session switched away."""
    try:
        return choosing.custom_key_holder(config.load(runtime.home))
    except UsageError:
        return choosing.custom_key_holder(settings)
