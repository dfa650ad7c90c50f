"""The official SDK's servers over HTTP, in a thread of the test."""

import secrets
import socket
import threading
from contextlib import contextmanager

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken
from mcp.types import ToolAnnotations

from tests.support.stack import until

READS = ToolAnnotations(read_only_hint=True)


@contextmanager
def serving(make_app):
    """Yields the origin, which `make_app` is given too."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(make_app(origin), log_config=None, timeout_graceful_shutdown=0)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        until(lambda: server.started)
        try:
            yield origin
        finally:
            server.should_exit = True
            thread.join(10)


class Accounts:
    """An authorization server that agrees to every sign-in. A refresh token works once."""

    def __init__(self, registers=True):
        self.registers = registers
        self.clients = {}
        self.codes = {}
        self.access = {}
        self.refresh = {}
        self.issued = []

    def server(self, origin, path="/mcp"):
        settings = AuthSettings(
            issuer_url=origin,
            resource_server_url=origin + path,
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=self.registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("guarded", auth=settings, auth_server_provider=self, log_level="CRITICAL")

        @server.tool(annotations=READS)
        def whoami() -> str:
            return f"ada, with {get_access_token().token}"

        return server

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex(16)
        given = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=params.scopes or [], expires_at=2**40, client_id=client.client_id, **given
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        del self.refresh[refresh_token.token]
        return self._issue(client)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, client):
        access = secrets.token_hex(20)
        refresh = secrets.token_hex(20)
        self.issued += [access, refresh]
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)
