"""What the cloud backends share."""

import base64
import binascii

from perdure.backends.sandbox import Completed, SandboxError, SandboxUnavailableError

STATE = "~/.perdure"
INPUT_PIECE_BYTES = 512 * 1024
# Encodes standard output, and keeps the command's exit code, which a plain pipe would lose.
_ENCODED = 'exec 4>&1; exit $({ { "$@" 3>&- 4>&-; echo $? >&3; } | base64 >&4; } 3>&1)'


def text_only(argv: list[str]) -> list[str]:
    """For services that carry output as text. `decoded` undoes it."""
    return ["sh", "-c", _ENCODED, "sh", *argv]


def decoded(code: int | None, stdout: str, stderr: str) -> Completed:
    if code is None:
        raise SandboxUnavailableError("The sandbox stopped during a command.")
    try:
        return Completed(code, base64.b64decode(stdout), stderr.encode(errors="replace"))
    except binascii.Error as error:
        raise SandboxUnavailableError("A command's output was cut short.") from error


def refusal(service: str, status: int | None, error: Exception) -> SandboxError:
    """An HTTP failure. No status means that no answer came."""
    if status is None or status in (408, 409, 410, 429) or status >= 500:
        return SandboxUnavailableError(f"{service} is not answering as it should: {error}")
    return SandboxError(f"{service} refused: {error}")


def too_slow(timeout: float) -> SandboxError:
    # Perdure's own commands are short, so this is more likely the service than the command.
    return SandboxUnavailableError(f"The sandbox did not answer within {timeout:g} s.")
