"""Sorts a provider's failures by what to do about them."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from perdure.core.errors import PerdureError
from perdure.core.text import one_line

_OVERFLOW = re.compile(
    r"context[_ ](length|size|window)|maximum context|prompt is too long|too many (input )?tokens"
    r"|input (is )?too long|exceeded model token limit|prompt exceeds max length|request too large"
    r"|input token count.{0,40} exceeds|maximum prompt length|exceeds? (the )?(model's )?(context limit|max\w* length)"
    r"|input tokens exceed|range of input length|reduce the length of the messages",
    re.I,
)
_WINDOW = re.compile(
    r"""(?:n_ctx['"]?: ?|maximum (?:context|prompt) length is |tokens > |model token limit: |tokens allowed \(?)"""
    r"(\d{1,9})"
)
_OUT_OF_CREDIT = re.compile(
    r"insufficient_quota|insufficient balance|exceeded_current_quota|credit balance is too low|余额不足", re.I
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|incorrect api key", re.I)
_WEB_PAGE = re.compile(r"<(!doctype )?html", re.I)
_RETRY_DELAY = re.compile(r"""retryDelay['"]: ?['"](\d{1,9}(?:\.\d+)?)s""")
# llama.cpp answers 500 for what its template or its model cannot take.
_REFUSED_WITH_500 = re.compile(r"roles must alternate|image input is not supported|requires --jinja", re.I)


class ModelError(PerdureError):
    """Asking again would fail again."""

    code = "model"


class KeyRefusedError(ModelError):
    pass


class OutOfCreditError(ModelError):
    pass


class EmptyReplyError(ModelError):
    """Worth asking again, but only a few times, since each is billed."""


class RefusedError(ModelError):
    """The server will not take this request. It may take one without images, say."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class ModelUnavailableError(ModelError):
    """Asking again later may work."""

    code = "model_away"

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimitError(ModelUnavailableError):
    pass


class UnreachableError(ModelUnavailableError):
    """No connection was made, so nothing was billed."""


class StalledError(ModelUnavailableError):
    """The server took the request and then wrote nothing for too long."""


class ContextOverflowError(ModelError):
    code = "context_overflow"

    def __init__(self, message: str, window: int = 0) -> None:
        super().__init__(message)
        self.window = window


def classify(status: int | None, body: Any, headers: Mapping[str, str]) -> ModelError:
    """The error that a provider's answer stands for. `status` is None inside a stream that began well."""
    detail = _detail(body)
    if status is None and isinstance(detail, dict) and re.fullmatch("[45][0-9][0-9]", str(detail.get("code"))):
        status = int(detail["code"])
    message = one_line(_cause(detail), 500)
    if status:
        message = f"HTTP {status}: {message}"
    everything = str(body)[:5000]
    if status == 413 or (status in (None, 400, 422, 500) and _OVERFLOW.search(everything)):
        if window := _WINDOW.search(everything):
            return ContextOverflowError(message, int(window[1]))
        return ContextOverflowError(message)
    if status in (401, 403) or _BAD_KEY.search(everything):
        return KeyRefusedError(f"The server refused the key. {message}")
    if status == 402 or _OUT_OF_CREDIT.search(everything):
        return OutOfCreditError(message)
    if _REFUSED_WITH_500.search(everything):
        return RefusedError(message)
    if status == 429:
        return RateLimitError(message, _retry_after(headers, everything))
    if status is None or status in (408, 409, 425) or (status >= 500 and status != 501):
        return ModelUnavailableError(message, _retry_after(headers, everything))
    return RefusedError(message, status)


def _detail(body: Any) -> Any:
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        return body.get("error", body)
    return body


def _cause(detail: Any) -> str:
    """What went wrong, in the provider's words."""
    if not isinstance(detail, dict):
        if _WEB_PAGE.search(str(detail)[:500]):
            return "the answer is a web page"
        return str(detail)
    said = _message_of(detail)
    # A router says only "Provider returned error", and keeps what the provider said in `metadata.raw`.
    metadata = detail.get("metadata")
    if not isinstance(metadata, dict) or not metadata.get("raw"):
        return said
    raw = metadata["raw"]
    with suppress(ValueError, TypeError, RecursionError):
        raw = json.loads(raw)
    return f"{said}: {_message_of(_detail(raw))}"


def _message_of(detail: Any) -> str:
    if isinstance(detail, dict):
        return str(detail.get("message") or detail)
    return str(detail)


def _retry_after(headers: Mapping[str, str], body: str) -> float:
    if in_body := _RETRY_DELAY.search(body):
        return float(in_body[1])
    given = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", given):
        return float(given)
    try:
        return max(0, parsedate_to_datetime(given).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0
