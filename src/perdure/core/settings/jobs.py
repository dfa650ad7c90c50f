"""[jobs]: scheduled work."""

from perdure.core.settings.section import Section


class JobSettings(Section):
    pass
