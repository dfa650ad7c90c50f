"""[learning]: what Perdure learns, and when."""

from typing import Literal

from perdure.core.settings.section import Section


class LearningSettings(Section):
    review: Literal["auto", "always", "off"] = "auto"
