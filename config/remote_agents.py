"""An agent that Workers may delegate to over A2A."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from config.section import Section
from config.values import Duration, ProtectedAddress, Secret

_LONGEST = 30 * 86400


class RemoteAgent(Section):
    url: ProtectedAddress  # Its card, or the address under which /.well-known/agent-card.json stands.
    key: Secret | None = None
    description: str = ""  # What Workers are told it is for. Unset, its card says.
    timeout: Annotated[Duration, Field(le=_LONGEST)] = 3600
    patience: Annotated[Duration, Field(le=_LONGEST)] = 300  # How long it may be out of reach while it has a task.
    allow_read_only: bool = False
    allow_unasked: bool = False
    allow_outside: bool = False  # Its answers then reach whoever wrote the mail or holds the key.

    @field_validator("url")
    @classmethod
    def _plain(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.username or parts.password or parts.query or parts.fragment or parts.port == 0:
            raise ValueError("must be a host and a path alone; a credential goes in `key`")
        return url

    def refusal(self, may_write: bool, unasked: bool) -> str | None:
        """Why a Worker with this mandate may not send it anything."""
        if unasked and not self.allow_unasked:
            return "nobody asked for this task, and that agent's settings lack allow_unasked"
        if not may_write and not self.allow_read_only:
            return "this task is read-only, and that agent's settings lack allow_read_only"
        return None
