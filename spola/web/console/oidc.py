"""OpenID Connect's code flow. One secret in the browser's cookie yields the state, the nonce and PKCE's verifier."""

import hmac
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx
from authlib.integrations.starlette_client import OAuth

from config.errors import SpolaError
from config.settings import Oidc

_KEPT_SECONDS = 300
_clients: dict[Oidc, tuple[float, Any]] = {}  # The client for each provider, and when it expires.


def _derived(attempt: str, purpose: str) -> str:
    return hmac.new(attempt.encode(), purpose.encode(), "sha256").hexdigest()


@contextmanager
def _translated(settings: Oidc) -> Iterator[None]:
    try:
        yield
    except SpolaError:
        raise
    except Exception as error:  # noqa: BLE001 - whatever a provider sends, three libraries raise their own errors for it
        cause = str(error)[:300] or type(error).__name__
        raise SpolaError(f"Signing in at {settings.issuer} failed: {cause}") from None


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


async def _client(settings: Oidc) -> Any:
    issuer = settings.issuer.rstrip("/")
    options = {"scope": "openid email", "code_challenge_method": "S256", "timeout": 10, "verify": _certificates()}
    client = OAuth().register(
        "provider",
        client_id=settings.client_id,
        client_secret=settings.client_secret and settings.client_secret.get_secret_value(),
        server_metadata_url=f"{issuer}/.well-known/openid-configuration",
        client_kwargs=options,
    )
    named = (await client.load_server_metadata()).get("issuer")
    if str(named).rstrip("/") != issuer:
        raise SpolaError(f"The provider calls itself {named}, and console.oidc.issuer is {settings.issuer}.")
    return client


async def address(settings: Oidc, callback: str, attempt: str) -> str:
    """The provider's sign-in URL. Anyone can request it, so the provider's metadata is cached."""
    with _translated(settings):
        until, client = _clients.get(settings, (0, None))
        if until < time.monotonic():
            client = await _client(settings)
            _clients[settings] = (time.monotonic() + _KEPT_SECONDS, client)
        made = await client.create_authorization_url(
            callback, **{name: _derived(attempt, name) for name in ("state", "nonce", "code_verifier")}
        )
        return str(made["url"])


async def verified_email(settings: Oidc, callback: str, attempt: str | None, answer: Mapping[str, str]) -> str:
    if not attempt or not hmac.compare_digest(answer.get("state", "").encode(), _derived(attempt, "state").encode()):
        raise SpolaError("This sign-in was not begun in this browser, or took too long. Begin it again.")
    if "code" not in answer:
        raise SpolaError(f"The provider refused: {(answer.get('error_description') or answer.get('error', ''))[:300]}")
    with _translated(settings):
        client = await _client(settings)
        token = await client.fetch_access_token(
            callback, code=answer["code"], code_verifier=_derived(attempt, "code_verifier")
        )
        if "id_token" not in token:
            raise SpolaError("The provider gave no ID token.")
        token["userinfo"] = claims = await client.parse_id_token(token, _derived(attempt, "nonce"))
        if "email_verified" not in claims and client.server_metadata.get("userinfo_endpoint"):
            claims = await client.userinfo(token=token)
    if claims.get("email_verified") not in (True, "true") or not isinstance(claims.get("email"), str):
        raise SpolaError("The provider does not vouch for your mail address: it is missing, or not verified.")
    return str(claims["email"])
