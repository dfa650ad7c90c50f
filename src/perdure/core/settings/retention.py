"""[retention]: how long sessions are kept."""

from perdure.core.settings.section import Section


class RetentionSettings(Section):
    pass
