"""The model that judges pairs of skills and of facts: curator_model, or else the main one."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from perdure.core.errors import SettingsError
from perdure.core.settings import TurnSettings
from perdure.llm.errors import ModelError
from perdure.runtime import forms, intake
from perdure.runtime.process import Runtime
from perdure.runtime.side_models import with_model

log = logging.getLogger(__name__)

Answer = TypeVar("Answer", bound=BaseModel)


@dataclass(frozen=True)
class JudgeModel:
    runtime: Runtime
    owner: str
    settings: TurnSettings

    async def ask(self, question: str, form: type[Answer]) -> Answer | None:
        """None if the model is away, over budget or does not keep to the form."""
        ask = partial(self.runtime.meter.aside, self.owner, "curator", self.settings)
        try:
            return await forms.filled_in(ask, "", question, form)
        except ValidationError:
            log.info("The curator's model did not answer in the form that was asked for.")
        except (ModelError, SettingsError) as error:
            log.info("The curator's model gave no answer: %s", error)
        return None


def choose(runtime: Runtime, owner: str, settings: TurnSettings) -> JudgeModel | None:
    """A small model is not trusted with this, unless the user has named it for it."""
    try:
        if own := settings.learning.curator_model:
            return JudgeModel(runtime, owner, with_model(runtime, settings, own))
        main = intake.settings_for(runtime, base=settings)
    except SettingsError as error:
        log.info("The curator has no model: %s", error)
        return None
    if main.model.is_small:
        return None
    return JudgeModel(runtime, owner, main)
