"""[telemetry]: where traces go. Headers may hold a key, so they are OTEL_EXPORTER_OTLP_HEADERS in .env."""

from pydantic import Field

from perdure.core.settings.section import Section


class TelemetrySettings(Section):
    endpoint: str = Field(
        "", pattern=r"^(https?://\S+)?$", description="An OTLP collector over HTTP, such as http://127.0.0.1:4318."
    )
    content: bool = Field(False, description="Put messages, arguments and results into spans.")
