"""The bases of the tables in the settings file."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, defer_build=True)


class ChatTable(Section):
    home_channel: str | None = None


class ForgeTable(Section):
    repos: tuple[str, ...] = ()


class AnnouncingTable(Section):
    """Of a source that has no conversations, and speaks in a chat's channel."""

    channel: str | None = None
