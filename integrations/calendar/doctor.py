"""Each calendar, by fetching and reading it."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from config.settings import Workspace
from integrations.calendar.feed import Feed
from integrations.calendar.parse import occurrences_in
from integrations.calendar.settings import Calendar, calendars_of
from ports.setup import Check, Finding, ok, warning

_DAYS = 30


def checks(workspace: Workspace) -> list[Check]:
    remedy = "Give it the calendar's iCal address or an .ics file, not the address of its web page."
    return [
        Check("calendar", partial(_read, calendar, workspace), remedy, name)
        for name, calendar in calendars_of(workspace).items()
    ]


def _read(calendar: Calendar, workspace: Workspace) -> Iterator[Finding]:
    now = datetime.now(UTC)
    found, problems = occurrences_in(Feed(calendar).read(), now, now + timedelta(days=_DAYS), workspace.time_zone)
    yield ok("calendar", f"{len(found)} occurrence(s) in the next {_DAYS} days")
    if problems:
        detail = f"{len(problems)} part(s) cannot be read, such as: {problems[0]}"
        yield warning("calendar", detail, "Save those entries again in the calendar. The others are not affected.")
    if not workspace.chat_channel(calendar.channel):
        yield warning(
            "calendar", "its reminders are posted nowhere", "Set its `channel`, or the chat's `home_channel`."
        )
