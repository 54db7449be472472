"""The settings of a workspace's mailbox."""

import re
import ssl
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from config.tables.values import (
    Count,
    Duration,
    Folded,
    ProtectedAddress,
    Secret,
    Section,
    beside_settings,
    is_loopback,
    shaped,
)


def _address(value: str) -> str:
    if not re.fullmatch(r"[^\s@<>,*]+@[^\s@<>,*]+", value):
        raise ValueError(f'{value!r} is not a mail address; write it like "spola@example.com"')
    return value.lower()


def _senders(value: str) -> str:
    if not re.fullmatch(r"[^\s@<>,*]*@[^\s@<>,*]+", value):
        raise ValueError(f'{value!r} is neither an address ("lead@example.com") nor a domain ("@example.com")')
    return value.lower()


Senders = tuple[Annotated[str, AfterValidator(_senders)], ...]


def listed(address: str, senders: Senders) -> bool:
    """A domain stands for its own addresses, not for those of its subdomains."""
    address = address.lower()
    return address in senders or f"@{address.rpartition('@')[2]}" in senders


class MailServer(Section):
    host: Annotated[str, shaped(r"[^\s/@]+", 'a host name, like "mail.example.com"')]
    port: Annotated[Count, Field(le=65535)] | None = None
    security: Annotated[Literal["tls", "starttls", "none"], Folded] = "tls"

    @model_validator(mode="after")
    def _protected(self) -> Self:
        if self.security == "none" and not is_loopback(self.host):
            raise ValueError('would send a password unencrypted; use "tls" or "starttls" ("none" is for loopback only)')
        return self


class OAuth2(Section):
    token_url: ProtectedAddress
    client_id: str
    client_secret: Secret | None = None
    refresh_token: Secret
    scope: str | None = None


class Mail(Section):
    address: Annotated[str, AfterValidator(_address)]
    imap: MailServer
    smtp: MailServer
    username: str | None = None
    password: Secret | None = None
    oauth2: OAuth2 | None = None
    ca_file: Path | None = None
    folder: str = "INBOX"
    poll_interval: Duration = 60
    authserv_id: Annotated[str, Folded] | None = None
    allow: Senders = ()
    alerts: Senders = ()
    chain_limit: Count = 20
    sender_limit: Count = 100

    @field_validator("ca_file")
    @classmethod
    def _certificates(cls, file: Path | None, info: ValidationInfo) -> Path | None:
        if file is None:
            return None
        file = beside_settings(file, info).resolve()
        try:
            ssl.create_default_context(cafile=file)
        except OSError as error:
            raise ValueError(f"is not a readable file of PEM certificates: {error.strerror}") from None
        return file

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.password) == bool(self.oauth2):
            raise ValueError("needs either password or oauth2, and not both")
        if (self.allow or self.alerts) and self.authserv_id is None:
            raise ValueError(
                "needs authserv_id: the first word of the Authentication-Results header that your server adds "
                '("mx.microsoft.com" for Microsoft 365)'
            )
        return self

    @property
    def login(self) -> str:
        return self.username or self.address


TABLE = (Mail | None, None)
