"""The settings of the environments that Workers' commands run in."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from config.section import Section
from config.values import Count, Folded


def _word(value: str) -> str:
    if len(value.split()) != 1 or value.startswith("-"):
        raise ValueError("must be one word that does not start with a dash")
    return value


# It becomes an argument of ssh, docker or podman, and must not be taken for an option.
Word = Annotated[str, AfterValidator(_word)]
Filled = Annotated[str, Field(min_length=1)]


class Ssh(Section):
    host: Word
    user: Word | None = None
    port: Annotated[Count, Field(le=65535)] | None = None
    identity_file: Filled | None = None
    known_hosts: Filled = "~/.ssh/known_hosts"
    config_file: Filled | None = None
    folder: Filled = "~/.local/share/spola-workers"
    python: Word = "python3"
    sandbox: Annotated[Literal["bubblewrap", "unconfined"], Folded] = "bubblewrap"


class Container(Section):
    image: Word
    engine: Annotated[Literal["docker", "podman"], Folded] | None = None
    python: Word = "python3"
    options: tuple[str, ...] = ()


class Environments(Section):
    ssh: Ssh | None = None
    container: Container | None = None
