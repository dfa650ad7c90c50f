"""One short request that shows whether a model's address, name and key work."""

import httpx2

from perdure.core.errors import PerdureError
from perdure.core.secrets import redact
from perdure.core.settings.model import ModelChoice
from perdure.core.text import one_line


def probe(model: ModelChoice, key: str | None) -> None:
    if key and not (key.isascii() and key.isprintable()):
        raise PerdureError(f"{model.key_env} holds characters that no key has. Copy it again.")
    body = {"model": model.name, "stream": True, "messages": [{"role": "user", "content": "Say OK."}]}
    headers = {"authorization": f"Bearer {key}"} if key else {}
    url = f"{model.base_url.rstrip('/')}/chat/completions"
    try:
        with httpx2.stream("POST", url, json=body, headers=headers, timeout=httpx2.Timeout(60, connect=10)) as response:
            start = next(response.iter_bytes(), b"")[:2000].decode(errors="replace")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise PerdureError(f"{model.base_url} is not answering ({error}). Check the address and the network.") from None
    status, said = response.status_code, one_line(redact(start, filter(None, [key])), 200)
    if status in (401, 403):
        name = model.key_env or "PERDURE_API_KEY"
        raise PerdureError(f"{model.base_url} refused the key: {said} Set {name} to a valid one.")
    if not response.is_success or "html" in response.headers.get("content-type", ""):
        raise PerdureError(f"{url} answered HTTP {status}: {said} Check the address and the name {model.name!r}.")
