"""The OAuth routes, and the consent page on which a person admits a client by their console sign-in or by a key."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.metadata import MetadataHandler, ProtectedResourceMetadataHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenErrorResponse, TokenHandler
from mcp.server.auth.middleware.client_auth import ClientAuthenticator
from mcp.server.auth.provider import AuthorizeError, construct_redirect_uri
from mcp.server.auth.routes import cors_middleware
from mcp.server.auth.settings import ClientRegistrationOptions
from mcp.shared.auth import InvalidRedirectUriError, OAuthMetadata, ProtectedResourceMetadata
from pydantic import AnyUrl, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import Message

from spola.web.console.visitors import Visitor, visitor
from spola.web.front import Front, in_any_workspace
from spola.web.mcp import oauth_provider
from spola.web.mcp.addresses import Addresses
from spola.web.mcp.oauth_provider import CONSENT_PATH, SCOPE, Provider, check_request
from store.access import keys
from store.access.members import Person
from store.database import Tx
from store.reports import audit
from work import people

RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"

Handler = Callable[[Request], Awaitable[Response]]
_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, auto_reload=False
)
# No `form-action`: browsers would hold the redirect to the client to it too.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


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
        if not oauth_provider.is_local(target):
            # Anyone can register any address, so this would send a browser wherever a link's author likes.
            return refusal(error.get("error_description", error["error"])[-1])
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
        _for_people(CONSENT_PATH, Consent(front, addresses).handle),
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


@dataclass(frozen=True)
class AuthRequest:
    client_id: str
    client_name: str
    redirect_uri: AnyUrl
    explicit: bool  # Whether the request named its redirect URI.
    challenge: str
    state: str | None


def refusal(problem: str, status: int = 400) -> Response:
    return _render(status, asked=None, problem=problem)


def _render(status: int, **values: object) -> Response:
    page = _TEMPLATES.get_template("consent.html").render(values)
    return HTMLResponse(page.encode(errors="replace"), status, _HEADERS)


def _parsed(query: Mapping[str, str]) -> AuthRequest | None:
    client, given = oauth_provider.find_client(query.get("client_id", "")), query.get("redirect_uri")
    if client is None:
        return None
    try:
        check_request(state := query.get("state"), challenge := query.get("code_challenge", ""))
        uri = client.validate_redirect_uri(AnyUrl(given) if given else None)
    except (AuthorizeError, InvalidRedirectUriError, ValidationError):
        return None
    return AuthRequest(client.client_id, client.client_name or "", uri, bool(given), challenge, state)


def _who_may_grant(signed_in: Visitor | None) -> dict[str, Person]:
    """Members and the operator. A grant of someone whom only a chat knows would outlive their leaving."""
    return {
        name: who for name, who in (signed_in.people if signed_in else {}).items() if who.member_id or who.has("owner")
    }


@dataclass(frozen=True)
class Consent:
    front: Front
    addresses: Addresses

    async def handle(self, request: Request) -> Response:
        form = await request.form(max_files=0) if request.method == "POST" else None
        fields = None if form is None else {name: str(value) for name, value in form.items()}
        return await run_in_threadpool(self._respond, request, fields)

    def _respond(self, request: Request, form: dict[str, str] | None) -> Response:
        if not (asked := _parsed(request.query_params)):
            return refusal("This request is not valid. Connect again from your MCP client.")
        signed_in = visitor(self.front, request)
        if form is None:
            return self._page(request, asked, signed_in)
        site, origin = request.headers.get("sec-fetch-site", "none"), request.headers.get("origin")
        if site not in ("same-origin", "none") or origin not in (None, *self.addresses.origins):
            return refusal("That form came from another site.", 403)
        if "deny" in form:
            return self._redirect(asked, error="access_denied")
        if "workspace" in form:
            person = _who_may_grant(signed_in).get(form["workspace"])
            if not (signed_in and person and signed_in.is_own_form(request, form.get("token"))):
                return self._page(request, asked, signed_in, "Your sign-in does not allow that, or has ended.")
            with self.front.database.tx(form["workspace"]) as tx:
                code = _grant(tx, asked, person, None)
            return self._redirect(asked, code=code)

        def by_key(tx: Tx) -> str | None:
            key = keys.check(tx, form.get("key", "").strip(), oauth_provider.SCOPE)
            return _grant(tx, asked, people.of_key(tx, key), key.id) if key else None

        if granted := in_any_workspace(self.front, by_key):
            return self._redirect(asked, code=granted)
        return self._page(request, asked, signed_in, "That is not a key with the scope mcp, or it has been revoked.")

    def _page(
        self, request: Request, asked: AuthRequest, signed_in: Visitor | None, problem: str | None = None
    ) -> Response:
        uri, here = asked.redirect_uri, f"{CONSENT_PATH}?{request.url.query}"
        return _render(
            403 if problem else 200, asked=asked, problem=problem, people=_who_may_grant(signed_in), signed_in=signed_in,
            destination=uri.host if uri.scheme in ("http", "https") else f"the app that opens {uri.scheme}: links",
            is_local=oauth_provider.is_local(str(uri)), sign_in=f"{self.addresses.issuer}/sign-in?{urlencode({'next': here})}",
        )  # fmt: skip

    def _redirect(self, asked: AuthRequest, **answer: str) -> Response:
        target = construct_redirect_uri(str(asked.redirect_uri), **answer, state=asked.state, iss=self.addresses.issuer)
        return RedirectResponse(target, 303, _HEADERS)


def _grant(tx: Tx, asked: AuthRequest, person: Person, parent_id: str | None) -> str:
    key = keys.create_grant(tx, asked.client_id, asked.client_name, person.member_id, parent_id)
    audit.record(tx, person.actor, "key.create", key.id, scopes=key.scopes, oauth=asked.redirect_uri.host)
    terms = {
        "code_challenge": asked.challenge,
        "redirect_uri": str(asked.redirect_uri),
        "redirect_uri_provided_explicitly": asked.explicit,
    }
    return keys.issue_token(tx, key.id, "code", terms)
