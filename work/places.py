"""Where Spola speaks about something that came from no conversation: a failed build, an alert, a reminder."""

from config.settings import Workspace
from ports import audience
from ports.events import Place


def home(settings: Workspace, key: str = "", channel: str | None = None) -> Place:
    """A new thread in `channel`, or else in the team's home channel. With neither, what is said is only recorded."""
    found = settings.chat_channel(channel)
    return Place.in_channel(*found, audience.TEAM, key) if found else nowhere(audience.TEAM, key)


def nowhere(seen_by: str, key: str = "") -> Place:
    return Place("nowhere", key, {}, seen_by)
