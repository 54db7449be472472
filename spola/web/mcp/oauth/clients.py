"""OAuth clients. Anyone may register, so nothing is stored: a client's id holds all that it registered.

That needs no signature, since whoever could forge an id could as well register it. All clients are public, and prove
themselves by PKCE.
"""

import base64
import json
import secrets
from urllib.parse import urlsplit

from mcp.server.auth.provider import RegistrationError
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AnyUrl, TypeAdapter

from config.tables.values import is_loopback

SCOPE = "mcp"
_LONGEST_ID = 1200
_LONGEST_NAME = 80
_CONTENT = TypeAdapter(tuple[str, list[AnyUrl], str])
_UNSAFE_SCHEMES = ("javascript", "vbscript", "data", "file", "blob", "about", "ftp", "ws", "wss", "view-source")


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


def _plain(name: str) -> str:
    return " ".join("".join(filter(str.isprintable, name[:1000])).split())[:_LONGEST_NAME] or "An unnamed client"


def register(info: OAuthClientInformationFull) -> None:
    """Changes `info`, which is what the SDK answers with."""
    uris = info.redirect_uris or []
    if not all(map(_is_safe, uris)):
        raise RegistrationError(
            "invalid_redirect_uri",
            "a redirect URI takes https, http on loopback or an app's own scheme, and no user or fragment",
        )
    content = [_plain(info.client_name or ""), [str(uri) for uri in uris], secrets.token_hex(6)]
    packed = json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode()
    info.client_id = base64.urlsafe_b64encode(packed).decode().rstrip("=")
    if len(info.client_id) > _LONGEST_ID:
        raise RegistrationError("invalid_client_metadata", "the redirect URIs are too many, or too long")
    info.token_endpoint_auth_method, info.client_secret, info.client_secret_expires_at = "none", None, None
    info.grant_types, info.scope = ["authorization_code", "refresh_token"], SCOPE


def find(client_id: str) -> Client | None:
    try:
        name, uris, _ = _CONTENT.validate_json(base64.b64decode(client_id + "=" * (-len(client_id) % 4), "-_", True))
    except ValueError:
        return None
    if len(client_id) > _LONGEST_ID or not all(map(_is_safe, uris)):
        return None
    return Client(
        client_id=client_id,
        client_name=_plain(name),
        redirect_uris=uris,
        token_endpoint_auth_method="none",
        scope=SCOPE,
    )
