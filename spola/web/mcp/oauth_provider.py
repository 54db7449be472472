"""What the SDK's OAuth handlers ask of us: clients, codes, tokens, and the keys that stand in for tokens.

Anyone may register a client, so nothing is stored: a client's id holds all that it registered. That needs no signature,
since whoever could forge an id could as well register it. All clients are public, and prove themselves by PKCE.
"""

import base64
import json
import re
import secrets
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlencode, urlsplit

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl, TypeAdapter
from starlette.concurrency import run_in_threadpool

from config.tables.values import is_loopback
from spola.control.access import mcp_access
from spola.control.access.mcp_access import Credential
from spola.web.front import Front, in_any_workspace
from spola.web.mcp.addresses import Addresses
from store.access import keys
from store.database import Tx
from store.reports import audit

SCOPE = "mcp"
_LONGEST_ID = 1200
_LONGEST_NAME = 80
_CONTENT = TypeAdapter(tuple[str, list[AnyUrl], str])
_UNSAFE_SCHEMES = ("javascript", "vbscript", "data", "file", "blob", "about", "ftp", "ws", "wss", "view-source")
T = TypeVar("T")

CONSENT_PATH = "/oauth/consent"
_LONGEST_STATE = 1000


class Client(OAuthClientInformationFull):
    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        """On loopback any port will do, since a program there takes whichever is free (RFC 8252)."""
        if redirect_uri and is_local(str(redirect_uri)) and _is_safe(redirect_uri):
            parts = {(uri.scheme, uri.host, uri.path or "/", uri.query) for uri in self.redirect_uris or ()}
            if (redirect_uri.scheme, redirect_uri.host, redirect_uri.path or "/", redirect_uri.query) in parts:
                return redirect_uri
        return super().validate_redirect_uri(redirect_uri)

    def validate_scope(self, requested_scope: str | None) -> list[str] | None:
        """There is one scope, and the token's answer names it. Clients often ask for `offline_access` and the like."""
        return [SCOPE]


def is_local(uri: str) -> bool:
    parts = urlsplit(uri)
    return parts.scheme == "http" and is_loopback(parts.hostname or "")


def _is_safe(uri: AnyUrl) -> bool:
    if uri.fragment is not None or uri.username or uri.password or uri.scheme in _UNSAFE_SCHEMES:
        return False
    return uri.scheme != "http" or is_local(str(uri))


def _printable(name: str) -> str:
    return " ".join("".join(filter(str.isprintable, name[:1000])).split())[:_LONGEST_NAME] or "An unnamed client"


def register(info: OAuthClientInformationFull) -> None:
    """Changes `info`, which is what the SDK answers with."""
    uris = info.redirect_uris or []
    if not all(map(_is_safe, uris)):
        raise RegistrationError(
            "invalid_redirect_uri",
            "a redirect URI takes https, http on loopback or an app's own scheme, and no user or fragment",
        )
    content = [_printable(info.client_name or ""), [str(uri) for uri in uris], secrets.token_hex(6)]
    packed = json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode()
    info.client_id = base64.urlsafe_b64encode(packed).decode().rstrip("=")
    if len(info.client_id) > _LONGEST_ID:
        raise RegistrationError("invalid_client_metadata", "the redirect URIs are too many, or too long")
    info.token_endpoint_auth_method, info.client_secret, info.client_secret_expires_at = "none", None, None
    info.grant_types, info.scope = ["authorization_code", "refresh_token"], SCOPE


def find_client(client_id: str) -> Client | None:
    try:
        name, uris, _ = _CONTENT.validate_json(base64.b64decode(client_id + "=" * (-len(client_id) % 4), "-_", True))
    except ValueError:
        return None
    if len(client_id) > _LONGEST_ID or not all(map(_is_safe, uris)):
        return None
    return Client(
        client_id=client_id,
        client_name=_printable(name),
        redirect_uris=uris,
        token_endpoint_auth_method="none",
        scope=SCOPE,
    )


def credential_of(token: AccessToken | RefreshToken) -> Credential:
    workspace, _, key_id = (token.subject or "").partition("/")
    return mcp_access.of_key(workspace, key_id)


def check_request(state: str | None, challenge: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]{43}", challenge):
        raise AuthorizeError("invalid_request", "code_challenge is not a SHA-256 digest in base64url")
    if len(state or "") > _LONGEST_STATE:
        raise AuthorizeError("invalid_request", f"state takes at most {_LONGEST_STATE} characters")


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    """Every token is for this server alone, so a request that names another resource is refused."""

    def __init__(self, front: Front, addresses: Addresses) -> None:
        self._front, self._addresses = front, addresses

    async def _find(self, look: Callable[[Tx], T | None]) -> T | None:
        return await run_in_threadpool(in_any_workspace, self._front, look)

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return find_client(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        register(client_info)

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        """Nothing is stored before a person agrees. The consent page checks the request again."""
        if params.resource and not self._addresses.names_us(params.resource):
            raise AuthorizeError("invalid_target", f"tokens are given only for {self._addresses.issuer}/mcp")
        check_request(params.state, params.code_challenge)
        query = {
            "client_id": client.client_id,
            "code_challenge": params.code_challenge,
            "state": params.state,
            "redirect_uri": str(params.redirect_uri) if params.redirect_uri_provided_explicitly else None,
        }
        given = {name: value for name, value in query.items() if value is not None}
        return f"{self._addresses.issuer}{CONSENT_PATH}?{urlencode(given)}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        if not (found := await self._find(lambda tx: keys.find_token(tx, "code", authorization_code))):
            return None
        return AuthorizationCode(
            code=authorization_code, client_id=found.client_id, scopes=[SCOPE], expires_at=found.expires_at.timestamp(),
            **found.terms,
        )  # fmt: skip

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return await self._exchange("code", authorization_code.code)

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        if not (found := await self._find(lambda tx: keys.find_token(tx, "refresh", refresh_token))):
            return None
        return RefreshToken(
            token=refresh_token, client_id=found.client_id, scopes=[SCOPE], subject=f"{found.workspace}/{found.key_id}"
        )

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return await self._exchange("refresh", refresh_token.token)

    async def _exchange(self, kind: keys.TokenKind, secret: str) -> OAuthToken:
        def exchange(tx: Tx) -> OAuthToken | None:
            if not (found := keys.find_token(tx, kind, secret)):
                return None
            if not keys.spend_token(tx, secret):
                # A reused token may have been stolen, so the whole grant is revoked.
                _revoke(tx, found.key_id, f"its {kind} token was used again")
                return None
            return OAuthToken(
                access_token=keys.issue_token(tx, found.key_id, "access"), expires_in=keys.TOKEN_SECONDS["access"],
                refresh_token=keys.issue_token(tx, found.key_id, "refresh"), scope=SCOPE,
            )  # fmt: skip

        if tokens := await self._find(exchange):
            return tokens
        raise TokenError("invalid_grant", "it was used before, so the grant has ended; authorize again")

    async def load_access_token(self, token: str) -> AccessToken | None:
        def look(tx: Tx) -> AccessToken | None:
            if key := keys.with_secret(tx, token):
                client_id, key_id, scopes = key.id, key.id, list(key.scopes)
            elif found := keys.find_token(tx, "access", token):
                client_id, key_id, scopes = found.client_id, found.key_id, [SCOPE]
            else:
                return None
            return AccessToken(token=token, client_id=client_id, scopes=scopes, subject=f"{tx.workspace}/{key_id}")

        return await self._find(look)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        def revoke(credential: Credential) -> None:
            with self._front.database.tx(credential.workspace) as tx:
                _revoke(tx, credential.id, "its client asked for that")

        await run_in_threadpool(revoke, credential_of(token))


def _revoke(tx: Tx, key_id: str, why: str) -> None:
    keys.revoke(tx, key_id)
    audit.record(tx, "spola", "key.revoke", key_id, why=why)
