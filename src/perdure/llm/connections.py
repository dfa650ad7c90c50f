"""HTTP clients for model servers: proxies, certificates, and what a failed connection means."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property

import httpx2

from perdure.core.home import Home
from perdure.core.network import is_loopback
from perdure.core.settings.model import ModelChoice
from perdure.llm.errors import ModelError, ModelUnavailableError, UnreachableError

CONNECT_SECONDS = 15
_on_body: ContextVar[Callable[[bytes], None] | None] = ContextVar("on_body", default=None)


@dataclass(frozen=True)
class Endpoint:
    """Where one call goes."""

    base_url: str
    key: str
    http: httpx2.AsyncClient


class Connections:
    """A worker's HTTP clients. Each is made on first use, so that a proxy's bad address fails only a call."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._clients: dict[tuple[bool, str, bool], httpx2.AsyncClient] = {}

    def to(self, model: ModelChoice, base_url: str) -> httpx2.AsyncClient:
        # A redirect to another host drops `Authorization`, but not the headers in which the others send their keys.
        follow_redirects = model.protocol in ("chat", "responses")
        kind = (is_loopback(base_url), model.ca_file, follow_redirects)
        if kind not in self._clients:
            self._clients[kind] = self._open(*kind)
        return self._clients[kind]

    @cached_property
    def nowhere(self) -> httpx2.AsyncClient:
        """One that sends nothing, and has every request refused."""
        refusal = httpx2.MockTransport(lambda _: httpx2.Response(400, json={"error": {"message": "Not sent."}}))
        return httpx2.AsyncClient(transport=refusal, trust_env=False, event_hooks={"request": [_show_body]})

    async def close(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def _certificates(self, ca_file: str) -> ssl.SSLContext:
        if ca_file:
            return ssl.create_default_context(cafile=self._home.locate(ca_file))
        return httpx2.create_ssl_context()

    def _open(self, loopback: bool, ca_file: str, follow_redirects: bool) -> httpx2.AsyncClient:
        try:
            context = self._certificates(ca_file)
        except OSError as error:
            named = "the certificates in SSL_CERT_FILE"
            if ca_file:
                named = f"{ca_file}, named in model.ca_file"
            raise ModelError(f"Cannot use {named}: {error.strerror or error}. It must be a PEM file.") from error
        try:
            return httpx2.AsyncClient(
                verify=context,
                trust_env=not loopback,
                follow_redirects=follow_redirects,
                limits=httpx2.Limits(max_connections=1000),
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                event_hooks={"request": [_show_body], "response": [_refuse_web_page]},
            )
        except (ValueError, httpx2.InvalidURL) as error:
            raise ModelError(
                "A proxy's address must start with http://, https://, socks5:// or socks5h://. "
                "Mend ALL_PROXY, HTTPS_PROXY or HTTP_PROXY, then run `perdure down`."
            ) from error


@contextmanager
def bodies_to(listener: Callable[[bytes], None]) -> Iterator[None]:
    """Within it, `listener` gets the body of each request, whichever SDK has written it."""
    token = _on_body.set(listener)
    try:
        yield
    finally:
        _on_body.reset(token)


async def _show_body(request: httpx2.Request) -> None:
    if listener := _on_body.get():
        listener(await request.aread())


async def _refuse_web_page(response: httpx2.Response) -> None:
    if response.is_success and "text/html" in response.headers.get("content-type", ""):
        address = response.url.copy_with(query=None)
        raise ModelError(f"{address} answered with a web page. Check model.base_url, which usually ends in /v1.")


def connection_error(base_url: str, error: BaseException) -> ModelError:
    """What an SDK's failure to talk to the server means, read from the chain of its causes."""
    causes = [error]
    while len(causes) < 20 and (cause := causes[-1].__cause__ or causes[-1].__context__):
        causes.append(cause)
    for cause in causes:
        if isinstance(cause, ModelError):
            return cause
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ModelError(
                f"The certificate of {base_url} is not trusted ({cause.verify_message.rstrip('.')}). "
                "If an authority of your own signed it, name that authority's PEM file in model.ca_file."
            )
        if isinstance(cause, ssl.SSLError) and cause.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return ModelError(f"{base_url} does not speak TLS. Start model.base_url with http://.")
        if isinstance(cause, httpx2.InvalidURL):
            return ModelError(f"{base_url} is not an address ({cause}). Mend model.base_url.")
    transport = next((cause for cause in causes if isinstance(cause, httpx2.HTTPError)), error)
    reason = str(transport) or type(transport).__name__
    if isinstance(transport, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return UnreachableError(f"{base_url} is not answering ({reason}).")
    return ModelUnavailableError(f"The connection to {base_url} failed ({reason}).")
