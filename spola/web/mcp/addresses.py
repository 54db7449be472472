"""The addresses under which this server may be reached."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import HTTPConnection

from config.settings import Server
from config.tables.values import is_loopback

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


@dataclass(frozen=True)
class Addresses:
    server: Server

    @property
    def issuer(self) -> str:
        return self.server.url

    @property
    def is_protected(self) -> bool:
        """Whether tokens sent to the issuer are safe from the network."""
        parts = urlsplit(self.issuer)
        return parts.scheme == "https" or is_loopback(parts.hostname or "")

    @property
    def bases(self) -> list[str]:
        """Only our own port: a token must not be given in the name of another server on this machine."""
        return [self.issuer, *(f"http://{host}:{self.server.port}" for host in _LOOPBACK)]

    @property
    def origins(self) -> list[str]:
        """As browsers write them."""
        parts = [urlsplit(base.lower()) for base in self.bases]
        return [f"{at.scheme}://{at.netloc.removesuffix(':443' if at.scheme == 'https' else ':80')}" for at in parts]

    def base_of(self, request: HTTPConnection) -> str:
        """A client checks that the metadata is about the very address that it used."""
        used = f"http://{request.headers.get('host', '').lower()}"
        return used if used in self.bases and "x-forwarded-for" not in request.headers else self.issuer

    def names_us(self, resource: str) -> bool:
        wanted = resource.lower().rstrip("/").removesuffix("/mcp")
        return wanted in (*map(str.lower, self.bases), *self.origins)

    @property
    def security(self) -> TransportSecuritySettings:
        loopback = [f"{host}{port}" for host in _LOOPBACK for port in ("", ":*")]
        return TransportSecuritySettings(
            allowed_hosts=[urlsplit(self.issuer).netloc, urlsplit(self.origins[0]).netloc, *loopback],
            allowed_origins=[self.origins[0], *(f"http://{host}" for host in loopback)],
        )
