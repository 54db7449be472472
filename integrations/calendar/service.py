"""The calendars' parts, as the registry finds them."""

from collections.abc import Sequence

from config.load import Config
from integrations.base import Context, Integration, Receivers, SavedFile
from integrations.calendar import doctor
from integrations.calendar.parse import events_in
from integrations.calendar.settings import calendars_of
from integrations.calendar.watcher import CalendarWatcher
from ports.events import Event, Trigger
from ports.setup import Check
from ports.source import Origin, Source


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
        return doctor.checks(config.settings.workspaces[workspace])

    def inspect(self, saved: SavedFile) -> list[Event]:
        found, problems = events_in(saved.content, *saved.span)
        for problem in problems:
            saved.warn(problem)
        return found


INTEGRATION = Calendars()
