"""The page on which a person lets a client in, by their console sign-in or by a key."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from mcp.server.auth.provider import AuthorizeError, construct_redirect_uri
from mcp.shared.auth import InvalidRedirectUriError
from pydantic import AnyUrl, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from spola.web.console.visitors import Visitor, visitor
from spola.web.front import Front, in_any_workspace
from spola.web.mcp.addresses import Addresses
from spola.web.mcp.oauth import clients
from spola.web.mcp.oauth.provider import CONSENT_PATH, check_request
from store.access import keys
from store.access.members import Person
from store.database import Tx
from store.reports import audit
from work import people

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
    client, given = clients.find(query.get("client_id", "")), query.get("redirect_uri")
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
            key = keys.check(tx, form.get("key", "").strip(), clients.SCOPE)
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
            is_local=clients.is_local(str(uri)), sign_in=f"{self.addresses.issuer}/sign-in?{urlencode({'next': here})}",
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
