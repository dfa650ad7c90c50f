"""OAuth sign-ins. The SDK gets, stores and refreshes the tokens, in a file that the command line and workers share.

The file is encrypted with a key from .env, so a command that reads it shows the model no token.
"""

import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING

from perdure.core.errors import SettingsError
from perdure.core.home import Home
from perdure.core.network import client_options
from perdure.core.secrets import Secrets, save_key
from perdure.core.settings.mcp import McpServer, OAuthSettings

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

STORE_KEY = "MCP_SIGN_IN_KEY"


def prepare_store(home: Home) -> None:
    if not Secrets(home).get(STORE_KEY):
        save_key(home, STORE_KEY, secrets.token_hex(32))


def sign_in_of(home: Home, name: str, server: McpServer, fill: Callable[[str], str]) -> "UserAuth":
    """One server's tokens, as an httpx2 auth that never opens a browser. `fill` resolves references."""
    import httpx2
    from mcp.client.oauth import FileOAuthStore, OAuthApp, RegisteredClient, ServerSettings

    url = fill(server.url)
    oauth = server.oauth or OAuthSettings()
    try:
        client = None
        if oauth.client_id:
            secret = fill(oauth.client_secret) or None
            client = RegisteredClient(issuer=oauth.issuer, client_id=fill(oauth.client_id), client_secret=secret)
        settings = ServerSettings(
            client=client,
            issuer=oauth.issuer or None,
            scopes=oauth.scopes,
            redirect_uri=f"http://127.0.0.1:{oauth.port}/{{issuer_hash}}/callback",
        )
        app = OAuthApp(
            "Perdure",
            store=FileOAuthStore(home.path / "mcp", encryption_key=fill(f"${{{STORE_KEY}}}")),
            server_settings={url: settings},
            http_client_factory=lambda: httpx2.AsyncClient(**client_options(url)),
        )
        return app.auth(url, user_id="home", account=name)
    except ValueError as error:
        raise SettingsError(f"The sign-in of {name} cannot be set up: {error}") from None
