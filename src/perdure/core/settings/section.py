"""The base of every table in config.toml."""

import difflib
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator

# The context in which a copy from a row is read.
STORED = "stored"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, dict) and info.context != STORED and cls.model_config.get("extra") == "forbid":
            for key in given:
                if key in ("api_key", "token", "password") and key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}; secrets belong in .env, not in config.toml")
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}; {suggest(key, list(cls.model_fields))}")
        return given


def nearest(given: str, known: list[str]) -> str | None:
    return next(iter(difflib.get_close_matches(given.lower(), known, n=1, cutoff=0.5)), None)


def suggest(given: str, known: list[str]) -> str:
    near = nearest(given, known)
    return f"did you mean {near!r}?" if near else f"the choices are {', '.join(known)}"
