"""What a failed send means for its message.

| Failure                        | The message       | So it is                        |
|--------------------------------|-------------------|---------------------------------|
| RefusedError                   | will never arrive | marked failed                   |
| NotSentError, RateLimitedError | has not arrived   | sent again, without end         |
| UnconfirmedError               | may have arrived  | not sent again                  |
| any other                      | may have arrived  | sent again, a few times at most |
"""

from collections.abc import Mapping

from perdure.core.errors import PerdureError

# A wrong key, a request that was not read, a service that is down, and Cloudflare's codes for an origin that is.
_NOT_TAKEN = (401, 408, 425, 503, 521, 522, 523, 525, 526, 530)
# Failures to connect. They are matched by name, since each of these libraries is an optional extra.
_NO_CONNECTION = {
    *("ConnectionRefusedError", "gaierror", "SSLCertVerificationError"),  # the standard library
    *("ClientConnectorError", "ConnectionTimeoutError"),  # aiohttp
    *("ConnectError", "ConnectTimeout", "PoolTimeout"),  # httpx
    "ConnectTimeoutError",  # urllib3, whose NewConnectionError is one too
    "SMTPConnectError",  # aiosmtplib
}


class PlatformError(PerdureError):
    """A platform's answer to a call that failed. `status` is its HTTP status, if it had one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RefusedError(PlatformError):
    """The platform will never take this message."""


class NotSentError(PlatformError):
    """The platform did not take this message, and may later."""


class RateLimitedError(NotSentError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"The platform asks to wait {seconds:g} s.")
        self.seconds = seconds


class UnconfirmedError(PlatformError):
    """The message may have arrived, and must not be sent again unless the user says so."""


def http_fault(status: int, detail: object, headers: Mapping[str, str] | None = None) -> PlatformError:
    """What an HTTP status means for a message. A server can fail with 500, 502 or 504 after it has delivered."""
    if status == 429:
        wait = {name.lower(): value for name, value in (headers or {}).items()}.get("retry-after", "")
        return RateLimitedError(float(wait) if wait.replace(".", "", 1).isdigit() else 5)
    message = f"HTTP {status}: {str(detail)[:300]}"
    if status in _NOT_TAKEN:
        return NotSentError(message, status)
    if 400 <= status < 500:
        return RefusedError(message, status)
    return PlatformError(message, status)


def never_connected(error: BaseException) -> bool:
    """Whether the error, or one that a library wrapped in it, is a failure to connect."""
    if any(kind.__name__ in _NO_CONNECTION for kind in type(error).__mro__):
        return True
    cause = error.__cause__ or error.__context__
    return cause is not None and never_connected(cause)
