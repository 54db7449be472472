"""MCP over streamable HTTP. It keeps nothing between requests, so any edge can answer any of them."""

from dataclasses import dataclass

from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend, RequireAuthMiddleware
from mcp.server.auth.provider import ProviderTokenVerifier
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware
from pydantic import AnyHttpUrl
from starlette.applications import Starlette
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from spola.control.access.mcp_access import Credential
from spola.web.front import Front
from spola.web.mcp import oauth_routes
from spola.web.mcp.addresses import Addresses
from spola.web.mcp.oauth_provider import SCOPE, Provider, credential_of
from spola.web.mcp.server import Context, create_server
from store.database import StoreDown


def create_app(front: Front) -> Starlette:
    addresses = Addresses(front.config.settings.server)
    provider = Provider(front, addresses)
    manager = StreamableHTTPSessionManager(create_server(front, _bearer), json_response=True, stateless=True)
    return Starlette(
        routes=[
            Route("/mcp", _Guarded(manager.handle_request, addresses, provider)),
            *oauth_routes.routes(front, addresses, provider),
        ],
        exception_handlers={StoreDown: _unavailable},
        lifespan=lambda _app: manager.run(),
    )


def _bearer(context: Context) -> Credential:
    assert context.request is not None
    return credential_of(context.request.user.access_token)


def _unavailable(_request: Request, _error: Exception) -> Response:
    """Answers 503, because after a 401 a client would discard its tokens."""
    return JSONResponse({"error": "temporarily_unavailable"}, 503, {"Retry-After": "5"})


@dataclass(frozen=True)
class _Guarded:
    """Checks Host and Origin, and then the token."""

    app: ASGIApp
    addresses: Addresses
    provider: Provider

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if refused := await TransportSecurityMiddleware(self.addresses.security).validate_request(request):
            why = f"{bytes(refused.body).decode()}: Spola answers at {self.addresses.issuer}; see server.public_url"
            return await JSONResponse({"error": why}, refused.status_code)(scope, receive, send)
        metadata = AnyHttpUrl(f"{self.addresses.base_of(request)}{oauth_routes.RESOURCE_METADATA_PATH}/mcp")
        required = RequireAuthMiddleware(
            self.app, [SCOPE], metadata if self.addresses.is_protected else None, scopes_supported=[SCOPE]
        )
        backend = BearerAuthBackend(ProviderTokenVerifier(self.provider))
        return await AuthenticationMiddleware(required, backend)(scope, receive, send)
