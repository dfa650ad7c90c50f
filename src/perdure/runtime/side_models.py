"""Settings for background work that may have a model of its own."""

from perdure.core import settings as config
from perdure.core.errors import UsageError
from perdure.core.settings import TurnSettings, choosing
from perdure.core.settings.model import ModelChoice
from perdure.runtime.process import Runtime


def with_model(runtime: Runtime, settings: TurnSettings, own: ModelChoice | None) -> TurnSettings:
    if own is None:
        return settings
    return choosing.with_side_model(settings, own, runtime.secrets, key_holder(runtime, settings))


def key_holder(runtime: Runtime, settings: TurnSettings) -> str:
    """From the home's settings, since a turn's copy has lost the custom server if its session switched away."""
    try:
        return choosing.custom_key_holder(config.load(runtime.home))
    except UsageError:
        return choosing.custom_key_holder(settings)
