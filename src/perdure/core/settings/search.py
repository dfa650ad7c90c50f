"""[search]: finding past sessions."""

from perdure.core.settings.section import Section


class SearchSettings(Section):
    pass
