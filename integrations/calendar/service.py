"""The calendars' parts, as the registry finds them, and their checks for `spola doctor`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from config.load import Config
from config.settings import Workspace
from integrations.base import Context, Integration, Receivers, SavedFile
from integrations.calendar.parse import events_in, occurrences_in
from integrations.calendar.settings import Calendar, calendars_of
from integrations.calendar.watcher import CalendarWatcher, Feed
from ports.events import Event, Trigger
from ports.setup import Check, Finding, ok, warning
from ports.source import Origin, Source

_DAYS = 30


class CalendarSource(Source):
    def identify(self, trigger: Trigger) -> Origin:
        """Anyone who can send an invitation can write in a calendar, so its text is posted by code and commands nothing."""
        name = trigger.author_name or trigger.author or "a calendar"
        return Origin(trigger.audience, name, announce=True, refusal="a calendar may not command Spola")


class Calendars(Integration):
    def source(self, context: Context) -> CalendarSource:
        return CalendarSource()

    def receivers(self, context: Context) -> Receivers:
        given = (context.database, context.workspace, context.settings)
        return None, {f"calendar {name}": CalendarWatcher(*given, name) for name in calendars_of(context.settings)}

    def checks(self, config: Config, workspace: str) -> Sequence[Check]:
        return checks(config.settings.workspaces[workspace])

    def inspect(self, saved: SavedFile) -> list[Event]:
        found, problems = events_in(saved.content, *saved.span)
        for problem in problems:
            saved.warn(problem)
        return found


def checks(workspace: Workspace) -> list[Check]:
    remedy = "Give it the calendar's iCal address or an .ics file, not the address of its web page."
    calendars = calendars_of(workspace).items()
    return [Check("calendar", partial(_check, calendar, workspace), remedy, name) for name, calendar in calendars]


def _check(calendar: Calendar, workspace: Workspace) -> Iterator[Finding]:
    now = datetime.now(UTC)
    found, problems = occurrences_in(Feed(calendar).read(), now, now + timedelta(days=_DAYS), workspace.time_zone)
    yield ok("calendar", f"{len(found)} occurrence(s) in the next {_DAYS} days")
    if problems:
        detail = f"{len(problems)} part(s) cannot be read, such as: {problems[0]}"
        yield warning("calendar", detail, "Save those entries again in the calendar. The others are not affected.")
    if not workspace.chat_channel(calendar.channel):
        remedy = "Set its `channel`, or the chat's `home_channel`."
        yield warning("calendar", "its reminders are posted nowhere", remedy)


INTEGRATION = Calendars()
