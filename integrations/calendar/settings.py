"""The settings of one calendar."""

import re
from datetime import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, SecretStr, TypeAdapter, ValidationError, field_validator, model_validator

from config.tables.values import AnnouncingTable, Duration, ProtectedAddress, Secret, TimeOfDay, expanded

if TYPE_CHECKING:
    from config.settings import Workspace


class Calendar(AnnouncingTable):
    url: Secret | None = None  # Whoever has a feed's address can read it.
    path: Path | None = None
    lead: Annotated[Duration, Field(le=28 * 86400)] = 600
    all_day_at: TimeOfDay = time(9)
    alarms: bool = True
    poll_interval: Annotated[Duration, Field(le=86400)] = 300

    @field_validator("url")
    @classmethod
    def _feed(cls, url: SecretStr) -> SecretStr:
        address = re.sub(r"(?i)^webcals?://", "https://", url.get_secret_value())
        try:
            return SecretStr(TypeAdapter(ProtectedAddress).validate_python(address))
        except ValidationError:
            raise ValueError("must start with https:// or webcal:// (plain http is for loopback only)") from None

    @field_validator("path")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        if not expanded(path).is_absolute():
            raise ValueError("must be an absolute path")
        return expanded(path)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.url is None) == (self.path is None):
            raise ValueError("needs either url or path")
        return self


TABLE: tuple[object, object] = (dict[str, Calendar], Field(default_factory=dict))


def calendars_of(workspace: "Workspace") -> dict[str, Calendar]:
    return {key.partition(".")[2]: table for key, table in workspace.tables(Calendar).items()}
