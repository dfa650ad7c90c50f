"""One field of a server's form, as a question with a typed answer."""

import math
from dataclasses import dataclass
from typing import Any

from perdure.core.text import chosen, one_line

Value = str | int | float | bool | list[str]
SKIP = "-"
_MOST_CHOICES = 20
_BOOLEANS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_LIMITS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "format")


@dataclass(frozen=True)
class FormField:
    name: str
    schema: dict[str, Any]
    required: bool

    @property
    def default(self) -> Value | None:
        default: Value | None = self.schema.get("default")
        return default

    @property
    def choices(self) -> list[str]:
        if self._type == "boolean":
            return ["Yes", "No"]
        return list(self._options) if len(self._options) <= _MOST_CHOICES else []

    @property
    def question(self) -> str:
        label = one_line(str(self.schema.get("title") or self.name))
        if about := self.schema.get("description"):
            label += f": {one_line(str(about), 500)}"
        hints = []
        if self._options and not self.choices:
            hints.append(f"one of {one_line(', '.join(self._options), 2000)}")
        if kind := {"array": "several with commas", "integer": "a whole number", "number": "a number"}.get(self._type):
            hints.append(kind)
        if self.default is not None:
            hints.append(f"{SKIP} for {one_line(str(self.default))}")
        elif not self.required:
            hints.append(f"{SKIP} to leave it out")
        return f"{label} ({'; '.join(hints)})" if hints else label

    def value(self, answer: str) -> Value | None:
        """None leaves the field out. Raises ValueError, with words for the user."""
        from jsonschema import Draft202012Validator, FormatChecker

        answer = answer.strip()
        if answer in ("", SKIP) and answer not in self._options:
            if self.required and self.default is None:
                raise ValueError("This one is needed.")
            return self.default
        value = self._typed(answer)
        limits = {key: self.schema[key] for key in _LIMITS if key in self.schema}
        for error in Draft202012Validator(limits, format_checker=FormatChecker(["email", "date"])).iter_errors(value):
            raise ValueError(f"{one_line(error.message, 200)}.")
        return value

    @property
    def _type(self) -> str:
        return str(self.schema.get("type", "string"))

    @property
    def _options(self) -> dict[str, str]:
        """The values that it may take, by their titles."""
        schema = self.schema.get("items") or self.schema
        if titled := schema.get("oneOf") or schema.get("anyOf"):
            return {str(each.get("title") or each["const"]): each["const"] for each in titled if "const" in each}
        values = schema.get("enum") or []
        return dict(zip(map(str, schema.get("enumNames") or values), values, strict=False))

    def _typed(self, answer: str) -> Value:
        if self._type == "array":
            return [self._option(each.strip()) for each in answer.split(",") if each.strip()]
        if self._options:
            return self._option(answer)
        if self._type == "boolean":
            if answer.lower() not in _BOOLEANS:
                raise ValueError("Answer yes or no.")
            return _BOOLEANS[answer.lower()]
        if self._type in ("integer", "number"):
            return self._number(answer)
        return answer

    def _option(self, answer: str) -> str:
        if not self._options:
            return answer
        for typed in (answer, chosen(answer, self.choices)):
            for title, value in self._options.items():
                if typed.casefold() in (title.casefold(), str(value).casefold()):
                    return value
        raise ValueError(f"{one_line(answer)!r} is not one of the choices.")

    def _number(self, answer: str) -> int | float:
        try:
            number = int(answer) if self._type == "integer" else float(answer)
            if math.isfinite(number):
                return number
        except (ValueError, OverflowError):
            pass
        raise ValueError(f"Write it in digits, like {'1200' if self._type == 'integer' else '1200.5'}.")
