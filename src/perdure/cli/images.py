"""Image files, as a message carries them."""

import base64
import re
from pathlib import Path

from perdure.core.errors import LimitError, UsageError
from perdure.core.submission import MAX_IMAGE_BYTES

_SIGNATURES = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"RIFF....WEBP"}


def read_image(path: Path) -> dict[str, str]:
    if not (path := path.expanduser()).is_file():
        raise UsageError(f"There is no file {path}.")
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise LimitError(f"{path} is larger than the limit of {MAX_IMAGE_BYTES:,} bytes.")
    data = path.read_bytes()
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, data, re.S):
            return {"media_type": f"image/{kind}", "data": base64.b64encode(data).decode()}
    raise UsageError(f"{path} is not a PNG, JPEG, GIF or WebP image.")
