"""A FastMCP server that is its own OAuth resource and authorization server, on the port given."""

import sys

from fastmcp import FastMCP
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from fastmcp.server.dependencies import get_access_token
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions

port = int(sys.argv[1])
provider = InMemoryOAuthProvider(
    base_url=f"http://127.0.0.1:{port}",
    client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=["notes"]),
    revocation_options=RevocationOptions(enabled=True),
    required_scopes=["notes"],
)
server = FastMCP("guarded", auth=provider)


@server.tool
def spend_token() -> str:
    """Ends the caller's access token, so that the next call needs a refresh."""
    token = get_access_token()
    del provider.access_tokens[token.token]
    return f"scopes={token.scopes} clients={len(provider.clients)}"


server.run("http", host="127.0.0.1", port=port, show_banner=False, log_level="warning")
