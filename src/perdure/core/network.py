"""Which addresses are this machine's own. No proxy can reach those."""

from ipaddress import ip_address
from typing import TYPE_CHECKING, TypedDict
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import ssl


class ClientOptions(TypedDict):
    """Keyword arguments for an httpx2 client."""

    verify: "ssl.SSLContext"
    trust_env: bool


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        if host == "localhost" or host.endswith(".localhost"):
            return True
        address = ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def client_options(url: str) -> ClientOptions:
    """For an HTTP client: the environment's certificates, and its proxy unless the address is this machine's."""
    import httpx2

    return {"verify": httpx2.create_ssl_context(), "trust_env": not is_loopback(url)}
