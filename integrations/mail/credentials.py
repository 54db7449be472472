"""What both mail servers need for a sign-in: verified TLS, and an OAuth2 access token where one is used."""

import hashlib
import ssl
import threading
import time
from pathlib import Path

import httpx
import structlog
from pydantic import BaseModel, ValidationError

from config.errors import SettingsError
from config.secrets import secrets_file
from integrations.mail.settings import Mail, OAuth2
from ports.errors import ServiceError

log = structlog.get_logger()

TIMEOUT = 30
AFTER_A_REFUSAL = 60  # Servers lock an account that keeps failing to sign in.
_MARGIN = 60
_KEPT_AS = "REFRESH_TOKEN"


class _Grant(BaseModel):
    access_token: str = ""
    expires_in: float = 0
    refresh_token: str | None = None
    error: str = ""
    error_description: str = ""


class Credentials:
    """A replacement refresh token is kept in the data folder `home`, for the other processes and the next start."""

    def __init__(self, settings: Mail, home: Path | None = None) -> None:
        self._home = home
        self._settings, self._lock = settings, threading.Lock()
        self._token, self._expires = "", 0.0
        self._rotated: str | None = None  # Only while no file holds it.

    def tls(self) -> ssl.SSLContext:
        """Neither imaplib nor smtplib checks a certificate unless it is given a context that does."""
        context = ssl.create_default_context()
        if self._settings.ca_file:
            context.load_verify_locations(self._settings.ca_file)
        return context

    def secret(self) -> str:
        """The password, or an access token that is still good."""
        if self._settings.password:
            return self._settings.password.get_secret_value()
        assert self._settings.oauth2
        with self._lock:
            if time.time() >= self._expires:
                grant = self._refresh(self._settings.oauth2)
                self._token, self._expires = grant.access_token, time.time() + grant.expires_in - _MARGIN
            return self._token

    def refused(self, server: str, answer: object) -> ServiceError:
        """Not permanent: what waits to be sent is kept while someone corrects the settings."""
        self._expires = 0
        key = "oauth2" if self._settings.oauth2 else "password"
        return ServiceError(
            f"the {server} server refused the sign-in of {self._settings.login}; check email.{key}: {answer}",
            retry_after=AFTER_A_REFUSAL,
        )

    def _refresh(self, oauth2: OAuth2) -> _Grant:
        given = oauth2.refresh_token.get_secret_value()
        # Named after the token that it replaces, so that a new one in the settings comes into force.
        name = hashlib.sha256(f"{oauth2.token_url} {given}".encode()).hexdigest()[:32]
        file = self._home / "mail-tokens" / f"{name}.env" if self._home else None
        kept = secrets_file.read(file).get(_KEPT_AS) if file else None
        grant = self._request_token(oauth2, self._rotated or kept or given)
        if grant.refresh_token:
            self._rotated = grant.refresh_token
            try:
                if file:
                    secrets_file.write(file, {_KEPT_AS: grant.refresh_token})
                    self._rotated = None
            except SettingsError as error:
                log.warning("a replacement refresh token is kept in memory only", error=error)
        return grant

    def _request_token(self, oauth2: OAuth2, refresh_token: str) -> _Grant:
        form = {
            "grant_type": "refresh_token",
            "refresh_token": refresh_token,
            "client_id": oauth2.client_id,
            "client_secret": oauth2.client_secret.get_secret_value() if oauth2.client_secret else None,
            "scope": oauth2.scope,
        }
        filled = {name: value for name, value in form.items() if value}
        try:
            response = httpx.post(oauth2.token_url, data=filled, timeout=TIMEOUT, verify=self.tls())
        except httpx.HTTPError as error:
            raise ServiceError(f"email.oauth2.token_url cannot be reached: {error}") from None
        try:
            grant = _Grant.model_validate_json(response.content)
        except ValidationError:
            grant = _Grant(error="its answer is not a token")
        if not grant.access_token:
            raise ServiceError(
                f"no access token was granted (HTTP {response.status_code}); check email.oauth2: {grant.error} {grant.error_description}",
                retry_after=AFTER_A_REFUSAL if response.is_client_error else 0,
            )
        return grant


def unreachable(server: str, host: str, error: Exception) -> ServiceError:
    named, key = f"the {server} server {host}", f"email.{server.lower()}"
    if isinstance(error, ssl.SSLCertVerificationError):
        remedy = "for a private CA, set email.ca_file"
        return ServiceError(f"the certificate of {named} is not trusted ({error.verify_message}); {remedy}")
    if isinstance(error, ssl.SSLError) and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return ServiceError(f'{named} does not begin with TLS on that port; set {key}.security = "starttls"')
    return ServiceError(f"{named} failed; check {key}: {error}")
