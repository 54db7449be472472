"""Discovery, registration, authorization, tokens and revocation."""

from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs, urlencode, urlsplit

from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.metadata import MetadataHandler, ProtectedResourceMetadataHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenErrorResponse, TokenHandler
from mcp.server.auth.middleware.client_auth import ClientAuthenticator
from mcp.server.auth.provider import construct_redirect_uri
from mcp.server.auth.routes import cors_middleware
from mcp.server.auth.settings import ClientRegistrationOptions
from mcp.shared.auth import OAuthMetadata, ProtectedResourceMetadata
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Message

from spola.web.front import Front
from spola.web.mcp.addresses import Addresses
from spola.web.mcp.oauth import clients, consent
from spola.web.mcp.oauth.clients import SCOPE
from spola.web.mcp.oauth.provider import CONSENT_PATH, Provider

RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"

Handler = Callable[[Request], Awaitable[Response]]


def routes(front: Front, addresses: Addresses, provider: Provider) -> list[Route]:
    """The SDK's own list has fixed paths at the root, which belongs to the console."""
    if not addresses.is_protected:
        off = JSONResponse({"error": "OAuth is off until server.public_url starts with https://; keys work"}, 404)
        return [Route("/{rest:path}", off)]
    issuer, authenticator = addresses.issuer, ClientAuthenticator(provider)
    tokens = TokenHandler(provider, authenticator)

    async def resource_metadata(request: Request) -> Response:
        about = {"resource": f"{addresses.base_of(request)}/mcp", "authorization_servers": [issuer]}
        metadata = ProtectedResourceMetadata.model_validate(
            about | {"scopes_supported": [SCOPE], "resource_name": "Spola"}
        )
        return await ProtectedResourceMetadataHandler(metadata).handle(request)

    async def authorize(request: Request) -> Response:
        response = await AuthorizationHandler(provider).handle(request)
        target = response.headers.get("location", "")
        if not (error := parse_qs(urlsplit(target).query)).get("error"):
            return response
        if not clients.is_local(target):
            # Anyone can register any address, so this would send a browser wherever a link's author likes.
            return consent.refusal(error.get("error_description", error["error"])[-1])
        response.headers["location"] = construct_redirect_uri(target, iss=issuer)
        return response

    async def token(request: Request) -> Response:
        if all(addresses.names_us(str(named)) for named in (await request.form()).getlist("resource") if named):
            response: Response = await tokens.handle(await _without_scope(request))
        else:
            why = f"tokens are given only for {issuer}/mcp"
            response = tokens.response(TokenErrorResponse(error="invalid_target", error_description=why))
        return response

    return [
        _for_programs("/.well-known/oauth-authorization-server", MetadataHandler(_metadata(issuer)).handle, "GET"),
        *(_for_programs(RESOURCE_METADATA_PATH + rest, resource_metadata, "GET") for rest in ("", "/mcp")),
        _for_programs("/oauth/register", RegistrationHandler(provider, ClientRegistrationOptions()).handle, "POST"),
        _for_programs("/oauth/token", token, "POST"),
        _for_programs("/oauth/revoke", RevocationHandler(provider, authenticator).handle, "POST"),
        _for_people("/oauth/authorize", authorize),
        _for_people(CONSENT_PATH, consent.Consent(front, addresses).handle),
    ]


async def _without_scope(request: Request) -> Request:
    """A client refreshes with the scopes that it first asked for, such as `offline_access`. It gets the one there is."""
    fields = [(name, value) for name, value in (await request.form()).multi_items() if name != "scope"]

    async def receive() -> Message:
        return {"type": "http.request", "body": urlencode(fields, errors="replace").encode()}

    headers = request.headers.mutablecopy()
    headers["content-type"] = "application/x-www-form-urlencoded"
    return Request({**request.scope, "headers": headers.raw}, receive)


def _for_programs(path: str, handler: Handler, method: str) -> Route:
    """They take no cookie, so a client in any web page may call them."""
    app = cors_middleware(handler, [method, "OPTIONS"])
    return Route(path, app, methods=[method, "OPTIONS"])


def _for_people(path: str, handler: Handler) -> Route:
    return Route(path, handler, methods=["GET", "POST"])


def _metadata(issuer: str) -> OAuthMetadata:
    return OAuthMetadata.model_validate(
        {
            "issuer": issuer,
            "authorization_endpoint": f"{issuer}/oauth/authorize",
            "token_endpoint": f"{issuer}/oauth/token",
            "registration_endpoint": f"{issuer}/oauth/register",
            "revocation_endpoint": f"{issuer}/oauth/revoke",
            "scopes_supported": [SCOPE],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_methods_supported": ["none"],
            "revocation_endpoint_auth_methods_supported": ["none"],
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
        }
    )
