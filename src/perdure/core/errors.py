"""Errors that a user can act on. Each says what happened and what to do next."""

import errno
import importlib
from types import ModuleType


class PerdureError(Exception):
    """The root of every error that Perdure raises on purpose."""

    code = "failed"
    exit_code = 1
    http_status = 500


class UsageError(PerdureError):
    code = "usage"
    exit_code = 2
    http_status = 400


class SettingsError(UsageError):
    code = "settings"


class NoModelError(SettingsError):
    code = "no_model"


class ForbiddenError(UsageError):
    code = "forbidden"
    http_status = 403


class NotFoundError(UsageError):
    code = "not_found"
    http_status = 404


class ConflictError(UsageError):
    code = "conflict"
    http_status = 409


class LimitError(UsageError):
    code = "limit"
    http_status = 413


class UnavailableError(PerdureError):
    """A part of the stack is away. The same request may work later."""

    code = "unavailable"
    http_status = 503


class DiskFullError(UnavailableError):
    code = "disk_full"
    http_status = 507

    @classmethod
    def at(cls, place: object, detail: str = "") -> "DiskFullError":
        state = f"is full: {detail}" if detail else "is full"
        return cls(f"The disk that holds {place} {state}. Free some space; accepted work then goes on.")


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


class SupersededError(PerdureError):
    """The turn was stopped or restarted, so whoever holds the old epoch must write nothing."""

    code = "superseded"
    http_status = 409


def error_for(code: str, message: str) -> PerdureError:
    """Rebuild an error that crossed HTTP."""
    kinds = [PerdureError]
    for kind in kinds:
        if kind.code == code:
            return kind(message)
        kinds.extend(kind.__subclasses__())
    return PerdureError(message)


def require_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"This needs {error.name}, which is not installed. Run: pip install 'perdure[{extra}]'"
        ) from error
