"""[budget]: caps on spending, in dollars."""

from pydantic import Field

from perdure.core.money import Dollars
from perdure.core.settings.section import Section


class BudgetSettings(Section):
    turn: Dollars | None = Field(None, description="For a turn with its sub-agents, summaries and review.")
    day: Dollars | None = Field(None, description="For everything that this home spends in a calendar day.")
    month: Dollars | None = Field(None, description="The same for a calendar month.")

    @property
    def is_set(self) -> bool:
        return any((self.turn, self.day, self.month))
