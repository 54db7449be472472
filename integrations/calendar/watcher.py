"""Reads a calendar now and then, and records its reminders as their times come."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from time import monotonic

import httpx2
import structlog

from config.errors import SpolaError
from config.process.bounded_http import BoundedTransport, ResponseTooLarge, ResponseTooSlow
from config.settings import Workspace
from integrations.calendar.parse import Occurrence, Reminder, occurrences_in
from integrations.calendar.settings import Calendar, calendars_of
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
_LARGEST = 25 * 2**20
_TOO_LARGE = f"the calendar is larger than {_LARGEST // 2**20} MB"
_TIMEOUT = 20
_LONGEST_DOWNLOAD = 120
# Microsoft 365 answers 500 for a published calendar unless the name has a browser's form.
_USER_AGENT = (
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36 Spola"
)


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
        self._read_again = datetime.min.replace(tzinfo=UTC)
        self._failure: str | None = None
        self._problems: set[str] = set()
        self._recorded: set[tuple[str, datetime, datetime]] = set()

    def poll(self) -> None:
        """While the feed cannot be read, reminders go on from its last good copy."""
        now = self._clock()
        reading = now >= self._read_again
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


class Feed:
    """Reads a calendar from its address or its file. No error names the address, which is a secret."""

    def __init__(self, settings: Calendar, seconds: float = _LONGEST_DOWNLOAD) -> None:
        self._settings, self._seconds = settings, seconds
        self._content, self._conditions = b"", dict[str, str]()

    def read(self) -> bytes:
        if self._settings.url:
            return self._download(self._settings.url.get_secret_value())
        assert self._settings.path is not None
        try:
            with self._settings.path.open("rb") as file:
                content = file.read(_LARGEST + 1)
        except OSError as error:
            raise SpolaError(f"cannot read {self._settings.path}: {error.strerror}") from None
        if len(content) > _LARGEST:
            raise SpolaError(_TOO_LARGE)
        return content

    def _download(self, url: str) -> bytes:
        deadline = monotonic() + self._seconds

        def set_time_left(request: httpx2.Request) -> None:
            """Redirects share one deadline."""
            left = max(deadline - monotonic(), 0.01)
            request.extensions["timeout"] = httpx2.Timeout(_TIMEOUT, read=left).as_dict()

        transport, headers = (
            BoundedTransport(httpx2.Client(), _LARGEST),
            {"User-Agent": _USER_AGENT, **self._conditions},
        )
        try:
            with httpx2.Client(transport=transport, event_hooks={"request": [set_time_left]}) as client:
                response = client.get(url, headers=headers, follow_redirects=True)
        except ResponseTooLarge:
            raise SpolaError(_TOO_LARGE) from None
        except ResponseTooSlow:
            raise SpolaError(f"the feed took more than {self._seconds:g} s to arrive") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = error if isinstance(error, httpx2.NetworkError) else type(error).__name__
            raise SpolaError(f"the feed cannot be fetched ({cause}); check its url") from None
        if response.status_code == 304 and self._conditions:
            return self._content
        if response.status_code != 200:
            raise SpolaError(f"the feed answered {response.status_code} {response.reason_phrase}; check its url")
        self._content = response.content
        self._conditions = {"If-None-Match": response.headers["ETag"]} if "ETag" in response.headers else {}
        return self._content
