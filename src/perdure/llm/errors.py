"""Sorts a provider's failures by what to do about them."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from perdure.core.errors import PerdureError
from perdure.core.text import one_line

_OVERFLOW = re.compile(
    r"context[_ ](length|size|window)|maximum context|prompt is too long|too many (input )?tokens"
    r"|input (is )?too long|exceeded model token limit|prompt exceeds max length|request too large",
    re.I,
)
_WINDOW = re.compile(r"""(?:n_ctx['"]?: ?|maximum context length is |tokens > |model token limit: )(\d{1,9})""")
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|insufficient balance|exceeded_current_quota", re.I)


class ModelError(PerdureError):
    """Asking again would fail again."""

    code = "model"


class ModelAwayError(ModelError):
    """Asking again later may work."""

    code = "model_away"

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ContextOverflowError(ModelError):
    code = "context_overflow"

    def __init__(self, message: str, window: int = 0) -> None:
        super().__init__(message)
        self.window = window


def classify(status: int | None, body: Any, headers: Mapping[str, str]) -> ModelError:
    """`status` is None for an error inside a stream that began well."""
    detail = body.get("error", body) if isinstance(body, dict) else body
    if status is None and isinstance(detail, dict) and re.fullmatch("[45][0-9][0-9]", str(detail.get("code"))):
        status = int(detail["code"])
    said = one_line(str(detail.get("message") or detail) if isinstance(detail, dict) else str(detail), 500)
    message, everything = f"HTTP {status}: {said}" if status else said, str(body)[:5000]
    if status == 413 or (status in (None, 400, 422, 500) and _OVERFLOW.search(everything)):
        window = _WINDOW.search(everything)
        return ContextOverflowError(message, int(window[1]) if window else 0)
    if status in (401, 403):
        return ModelError(f"{message} (check the key)")
    if _OUT_OF_CREDIT.search(everything):
        return ModelError(message)
    if status is None or status in (408, 409, 425, 429) or status >= 500:
        return ModelAwayError(message, _retry_after(headers))
    return ModelError(message)


def _retry_after(headers: Mapping[str, str]) -> float:
    given = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", given):
        return float(given)
    try:
        return max(0, parsedate_to_datetime(given).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0
