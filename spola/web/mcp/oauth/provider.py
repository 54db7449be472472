"""What the SDK's handlers ask of the store: codes, tokens, and the keys that stand in for tokens."""

import re
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlencode

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.concurrency import run_in_threadpool

from spola.control.access import mcp_access
from spola.control.access.mcp_access import Credential
from spola.web.front import Front, in_any_workspace
from spola.web.mcp.addresses import Addresses
from spola.web.mcp.oauth import clients
from spola.web.mcp.oauth.clients import SCOPE
from store.access import keys
from store.database import Tx
from store.reports import audit

T = TypeVar("T")

CONSENT_PATH = "/oauth/consent"
_LONGEST_STATE = 1000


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
        return clients.find(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        clients.register(client_info)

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
