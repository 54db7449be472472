"""Where Spola speaks about something that came from no conversation: a failed build, an alert, a reminder."""

from config.settings import Workspace
from ports import audience
from store.intake.threads import Place


def home(settings: Workspace, key: str, channel: str | None = None) -> Place:
    """A new thread in `channel`, or else in the team's home channel. With neither, what is said is only recorded."""
    channel = channel or (settings.slack.home_channel if settings.slack else None)
    if channel is None:
        return Place("nowhere", key, {}, audience.TEAM)
    return Place("slack", key, {"channel": channel, "thread_ts": None}, audience.TEAM)
