"""Which collector the user has named, by the settings or by OpenTelemetry's own variables."""

from dataclasses import dataclass

from perdure.core import settings as config
from perdure.core.errors import SettingsError
from perdure.runtime.process import Runtime


@dataclass(frozen=True)
class Collector:
    url: str
    headers: str  # as NAME=VALUE,NAME=VALUE
    service_name: str
    with_content: bool


def named(runtime: Runtime) -> Collector | None:
    try:
        settings = config.load(runtime.home).telemetry
    except SettingsError:
        return None
    variable = runtime.secrets.get
    if (variable("OTEL_SDK_DISABLED") or "").lower() == "true":
        return None
    url = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    root = settings.endpoint or variable("OTEL_EXPORTER_OTLP_ENDPOINT")
    if root and (settings.endpoint or not url):
        url = f"{root.rstrip('/').removesuffix('/v1/traces')}/v1/traces"
    if not url:
        return None
    headers = variable("OTEL_EXPORTER_OTLP_TRACES_HEADERS") or variable("OTEL_EXPORTER_OTLP_HEADERS") or ""
    return Collector(url, headers, variable("OTEL_SERVICE_NAME") or "perdure", settings.content)
