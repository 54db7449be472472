"""The settings of one space."""

from typing import Annotated, Literal

from pydantic import Field

from config.section import Section
from config.values import Folded
from config.workers import EnvironmentName

Mode = Literal["shadow", "mention", "proactive"]


class Space(Section):
    mode: Annotated[Mode, Folded] | None = None
    rules: tuple[str, ...] = ()
    setup: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    allow_hosts: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    environment: Annotated[EnvironmentName, Folded] | None = None
