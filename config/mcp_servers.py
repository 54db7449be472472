"""An MCP server whose tools Workers may use."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator, Field, model_validator

from config.section import Section
from config.values import Duration, Folded, ProtectedAddress, shaped

Exposure = Literal["public", "outside", "forks"]
_INSTALLERS = ("npx", "npm", "pnpm", "pnpx", "yarn", "bunx", "bun", "deno", "uvx", "uv", "pipx", "go")
_SECONDS_TO_INSTALL = 90
_Name = Annotated[str, shaped(r"[A-Za-z0-9_.-]+", "a name of letters, digits, dots, hyphens and underscores")]


def _host_pattern(pattern: str) -> str:
    try:
        place = urlsplit(pattern if "://" in pattern else f"//{pattern}")
        if place.hostname and place.port != 0:
            return pattern
    except ValueError:
        pass
    raise ValueError("must be `host`, `*.domain` or `host:port`")


class McpServer(Section):
    command: Annotated[str, Field(min_length=1)] | None = None
    args: tuple[str, ...] = ()
    env: dict[_Name, str] = Field(default_factory=dict, repr=False)
    environment: Annotated[Literal["bubblewrap", "unconfined"], Folded] = "bubblewrap"
    mounts: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    allow_hosts: tuple[Annotated[str, AfterValidator(_host_pattern)], ...] = ()
    url: ProtectedAddress | None = Field(None, repr=False)
    headers: dict[_Name, str] = Field(default_factory=dict, repr=False)
    read_only: tuple[Annotated[str, Folded], ...] = ()  # Patterns of the server's own names for its tools.
    trust_annotations: bool = False
    open_to: tuple[Annotated[Exposure, Folded], ...] = ()
    start_timeout: Duration = 20
    timeout: Duration = 120

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("takes either command (stdio) or url (HTTP)")
        if self.command and self.headers:
            raise ValueError("has headers, which go with url; a command takes env")
        if self.url and (self.args or self.env):
            raise ValueError("has args or env, which go with command; a url takes headers")
        if self.url and (local := self.model_fields_set & {"environment", "mounts", "writable", "allow_hosts"}):
            raise ValueError(f"has {min(local)}, which goes with command; a server with a url runs elsewhere")
        for name, value in self.headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the header {name} may hold only printable ASCII, on one line")
        return self

    @property
    def is_sandboxed(self) -> bool:
        return self.command is not None and self.environment == "bubblewrap"

    @property
    def installs(self) -> bool:
        """Its command downloads the server, so naming that command names the package registries."""
        return (self.command or "").rpartition("/")[2] in _INSTALLERS

    @property
    def seconds_to_start(self) -> float:
        is_default = "start_timeout" not in self.model_fields_set
        return _SECONDS_TO_INSTALL if self.installs and is_default else self.start_timeout

    def variables(self) -> Iterator[tuple[str, str]]:
        """All that it is given, each under a name from which the redactor can tell whether it is a secret."""
        for name, value in (*self.env.items(), *self.headers.items(), *parse_qsl(urlsplit(self.url or "").query)):
            yield name.replace("-", "_"), value
            if name.lower() in ("authorization", "cookie"):
                yield "TOKEN", value.rpartition(" ")[2]
        for value in (self.url or "", *self.env.values(), *self.args):
            if password := re.search(r"://[^/\s:@]*:([^/\s@]+)@", value):
                yield from (("PASSWORD", password[1]), ("PASSWORD", unquote(password[1])))
