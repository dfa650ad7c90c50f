"""Image files, as a message carries them."""

from pathlib import Path

from perdure.core.errors import LimitError, UsageError
from perdure.core.media import as_image
from perdure.schemas.submission import MAX_IMAGE_BYTES


def read_image(path: Path) -> dict[str, str]:
    if not (path := path.expanduser()).is_file():
        raise UsageError(f"There is no file {path}.")
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise LimitError(f"{path} is larger than the limit of {MAX_IMAGE_BYTES:,} bytes.")
    if image := as_image(path.read_bytes()):
        return image
    raise UsageError(f"{path} is not a PNG, JPEG, GIF or WebP image.")
