"""Settings for background work that may have a model of its own."""

from perdure.core.settings import Settings
from perdure.core.settings.model import ModelChoice
from perdure.tools.runtime import Runtime


def with_model(runtime: Runtime, settings: Settings, own: ModelChoice | None) -> Settings:
    """A table with neither provider nor address changes only the keys that it names."""
    if own is None:
        return settings
    changes = dict(own) if own.provider or own.base_url else own.model_dump(exclude_defaults=True)
    return settings.model_copy(update={"model": settings.model.model_copy(update=changes).resolved(runtime.secrets)})
