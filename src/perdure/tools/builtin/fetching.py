"""HTTP for the web tools. Each hop is resolved once and checked, and only a checked address is connected to."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

import httpx2

from perdure import __version__
from perdure.core.settings.tools import WebSettings
from perdure.messaging.roster import is_guest
from perdure.store.turn_records import TurnRecord
from perdure.tools.tool import ToolError

MAX_BODY_BYTES = 20_000_000
MAX_REDIRECTS = 10
_DEFAULT_PORTS = {"http": 80, "https": 443}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Older Pythons call the first global; the second is Azure's link to its host.
_ALSO_PRIVATE = (ipaddress.ip_network("192.0.0.0/24"), ipaddress.ip_network("168.63.129.16/32"))

Resolver = Callable[[str, int], Awaitable[list[str]]]


class PrivateAddressError(ToolError):
    """The host is at an address that is neither public nor allowed."""


@dataclass(frozen=True)
class Fetched:
    """A response that has been read whole."""

    url: httpx2.URL
    status: int
    headers: httpx2.Headers
    body: bytes
    charset: str | None

    @property
    def media_type(self) -> str:
        return str(self.headers.get("content-type", "")).partition(";")[0].strip().lower()


async def system_resolver(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if inner := _embedded_ipv4(address):
            return is_public(str(inner))
        if address.is_site_local:
            return False
    special = address.is_multicast or address.is_reserved or any(address in each for each in _ALSO_PRIVATE)
    return address.is_global and not special


def _embedded_ipv4(address: ipaddress.IPv6Address) -> ipaddress.IPv4Address | None:
    if address in _NAT64:
        return ipaddress.IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


def _allowed(rule: str, host: str, port: int, address: str) -> bool:
    try:
        return ipaddress.ip_address(address) in ipaddress.ip_network(rule, strict=False)
    except ValueError:
        names = (host, f"{host}:{port}", f"[{host}]:{port}")
        return rule.lower() in names or any(fnmatchcase(name, rule.lower()) for name in names)


async def checked_addresses(url: httpx2.URL, allow: list[str], resolve: Resolver) -> list[str]:
    """Resolve a URL's host, and refuse it unless each of its addresses is public or allowed."""
    if url.scheme not in _DEFAULT_PORTS or not url.host:
        raise ToolError(f"{url} is not an http:// or https:// address.")
    return await checked_host(url.raw_host.decode(), url.port or _DEFAULT_PORTS[url.scheme], allow, resolve)


async def checked_host(host: str, port: int, allow: list[str], resolve: Resolver) -> list[str]:
    try:
        addresses = await resolve(host, port)
    except (OSError, UnicodeError, OverflowError) as error:
        raise ToolError(f"Cannot find the host {host}: {error}") from None
    for address in addresses:
        if not is_public(address) and not any(_allowed(rule, host, port, address) for rule in allow):
            raise PrivateAddressError(
                f"Refused: {host} is at {address}, a private or link-local address. "
                f'The user can permit it by adding "{host}:{port}" to tools.web.allow in config.toml.'
            )
    return addresses


def allowed_for(turn: TurnRecord) -> list[str]:
    """tools.web.allow opens the owner's network to the owner alone. A guest's sub-agents and jobs are guests too."""
    if is_guest(turn.owner):
        return []
    return turn.settings.tools.web.allow


def refusal_for_guest(address: str) -> str:
    """The usual refusal would tell a guest where the owner's hosts are."""
    return f"Refused: {address} leads to a private address. Only public sites can be read in this chat."


async def fetch_for(
    turn: TurnRecord,
    address: str,
    method: str = "GET",
    headers: dict[str, str] | None = None,
    body: bytes | None = None,
    trusted: Sequence[str] = (),
) -> Fetched:
    """Fetch with a turn's rights, as every tool must. `trusted` hosts are services that the tool itself chose."""
    web = turn.settings.tools.web.model_copy(update={"allow": [*trusted, *allowed_for(turn)]})
    try:
        return await fetch(address, web, method, headers, body)
    except PrivateAddressError:
        if not is_guest(turn.owner):
            raise
        raise ToolError(refusal_for_guest(address)) from None


async def fetch(
    address: str,
    settings: WebSettings,
    method: str = "GET",
    headers: dict[str, str] | None = None,
    body: bytes | None = None,
    resolve: Resolver = system_resolver,
) -> Fetched:
    try:
        url = httpx2.URL(address.strip())
        given = httpx2.Headers(headers)
        async with asyncio.timeout(settings.timeout):
            for _ in range(MAX_REDIRECTS + 1):
                addresses = await checked_addresses(url, settings.allow, resolve)
                got = await _send(url, addresses, method, given, body)
                if got.status not in (301, 302, 303, 307, 308) or "location" not in got.headers:
                    return got
                url = got.url.join(got.headers["location"])
                if (url.scheme, url.netloc) != (got.url.scheme, got.url.netloc):
                    # Any other header may be a credential, meant for the first host alone.
                    given = httpx2.Headers({k: v for k, v in given.items() if k in ("accept", "content-type")})
                if _redirects_to_get(got.status, method):
                    method = "GET"
                    body = None
    except TimeoutError:
        raise ToolError(f"{address} did not answer within {settings.timeout:g} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise ToolError(f"The request to {address} failed: {str(error) or type(error).__name__}") from None
    raise ToolError(f"{address} redirects more than {MAX_REDIRECTS} times.")


def _redirects_to_get(status: int, method: str) -> bool:
    if status == 303:
        return method != "HEAD"
    return status in (301, 302) and method == "POST"


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _send(
    url: httpx2.URL, addresses: list[str], method: str, given: httpx2.Headers, body: bytes | None
) -> Fetched:
    """Send one request, to the first of `addresses` that takes a connection."""
    headers = httpx2.Headers({"user-agent": f"Perdure/{__version__}"})
    headers.update(given)
    headers["host"] = url.netloc.decode()
    verify = await asyncio.to_thread(_certificates)
    # No proxy from the environment: it would resolve the name again, past the check.
    async with httpx2.AsyncClient(verify=verify, trust_env=False, timeout=httpx2.Timeout(None, connect=8)) as client:
        pinned = url.copy_with(host=addresses[0])
        name = {"sni_hostname": url.raw_host.decode()}
        try:
            async with client.stream(method, pinned, headers=headers, content=body, extensions=name) as response:
                content = bytearray()
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_BODY_BYTES:
                        raise ToolError(f"{url} is larger than {MAX_BODY_BYTES:,} bytes.")
                return Fetched(url, response.status_code, response.headers, bytes(content), response.charset_encoding)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            if len(addresses) == 1:
                raise
    return await _send(url, addresses[1:], method, given, body)
