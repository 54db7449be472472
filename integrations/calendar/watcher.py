"""Records a calendar's reminders as their times come."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import structlog

from config.errors import SpolaError
from config.settings import Workspace
from integrations.calendar.feed import Feed
from integrations.calendar.parse import Occurrence, Reminder, occurrences_in
from integrations.calendar.settings import calendars_of
from ports.errors import ServiceError
from ports.events import Arrival
from store.database import Database
from store.intake import cursors, triggers
from work import places

log = structlog.get_logger()

_AHEAD = timedelta(days=32)  # The longest warning that an alarm can give.
_CATCH_UP = timedelta(days=1)
_LATE = timedelta(minutes=2)
_RETRY = timedelta(minutes=1)


class CalendarWatcher:
    def __init__(
        self, database: Database, workspace: str, settings: Workspace, name: str,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:  # fmt: skip
        self._database, self._workspace, self._settings, self._name = database, workspace, settings, name
        self._calendar, self._clock = calendars_of(settings)[name], clock
        self._feed = Feed(self._calendar)
        self.interval = min(self._calendar.poll_interval, 5.0)
        self._occurrences: list[Occurrence] | None = None
        self._read_again: datetime | None = None
        self._failure: str | None = None
        self._problems: set[str] = set()
        self._recorded: set[tuple[str, datetime, datetime]] = set()

    def poll(self) -> None:
        """While the feed cannot be read, reminders go on from its last good copy."""
        now = self._clock()
        reading = self._read_again is None or now >= self._read_again
        if reading:
            self._read(now)
        if self._occurrences is not None:
            self._remind(self._occurrences, now, reading)
        if self._failure:
            raise SpolaError(self._failure)
        if self._problems:  # So that `spola status` shows it. The other reminders go on at their usual pace.
            raise ServiceError(f"{len(self._problems)} part(s) cannot be read: {min(self._problems)}", permanent=True)

    def _read(self, now: datetime) -> None:
        wait = timedelta(seconds=self._calendar.poll_interval)
        try:
            found, problems = occurrences_in(self._feed.read(), now - _CATCH_UP, now + _AHEAD, self._settings.time_zone)
        except SpolaError as error:
            self._failure, self._read_again = str(error), now + min(wait, _RETRY)
            return
        for problem in set(problems) - self._problems:
            log.warning("part of a calendar cannot be read", calendar=self._name, problem=problem)
        self._occurrences = [self._with_reminders(item) for item in found if not item.entry.private]
        self._problems, self._failure, self._read_again = set(problems), None, now + wait

    def _with_reminders(self, item: Occurrence) -> Occurrence:
        if item.alarms and self._calendar.alarms:
            return item
        if item.entry.all_day:
            at = datetime.combine(item.start.date(), self._calendar.all_day_at, item.start.tzinfo).astimezone(UTC)
        else:
            at = item.start.astimezone(UTC) - timedelta(seconds=self._calendar.lead)
        return replace(item, alarms=(at,))

    def _remind(self, occurrences: list[Occurrence], now: datetime, reading: bool) -> None:
        """Of an occurrence's alarms that have passed, only the latest counts. A Trigger's key keeps it to once."""
        due = {
            (item.entry.uid, item.start.astimezone(UTC), max(passed)): item
            for item in occurrences
            if (passed := [at for at in item.alarms if at <= now])
        }
        if not reading and due.keys() <= self._recorded:
            return
        cursor = f"calendar:{self._name}"
        with self._database.tx(self._workspace) as tx:
            position = cursors.get(tx, cursor)
            seen_until = datetime.fromisoformat(position["until"]) if position else now - _LATE
            latest_begun = {uid: start for uid, start, _ in due if start <= now}
            for (uid, start, alarm), item in due.items():
                # What has begun is caught up only if we missed its alarm, and once for a series.
                wanted = start > now or (alarm > seen_until and start == latest_begun[uid])
                if wanted and (uid, start, alarm) not in self._recorded:
                    triggers.record(tx, self._arrival(item, alarm, now))
            cursors.put(tx, cursor, {"until": now.isoformat()})
        self._recorded = set(due)

    def _arrival(self, item: Occurrence, alarm: datetime, now: datetime) -> Arrival:
        event = item.event()
        key = f"{event.key}:{self._name}:{alarm:%Y%m%dT%H%M%S}"
        lead = "Late reminder" if now - alarm > _LATE and now > item.start else "Reminder"
        event = replace(event, key=key, ref=key, text=f"{lead}: {event.text}", automated=True)
        event = event.with_data(Reminder(calendar=self._name))
        return Arrival(event, places.home(self._settings, key, self._calendar.channel))
