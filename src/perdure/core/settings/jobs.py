"""[jobs]: scheduled work."""

from pydantic import Field

from perdure.core.settings.section import Section


class JobSettings(Section):
    timezone: str = Field("", description="The IANA zone of new jobs that name none; by default this machine's.")
    grace: float = Field(120, gt=0, description="Seconds after its time from which a run counts as late.")
    max_steps: int = Field(500, ge=1, description="Model calls in one run.")
