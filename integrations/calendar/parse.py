"""The occurrences in a calendar. An entry that cannot be read is named, and costs no other."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timezone
from zoneinfo import ZoneInfo

from integrations.calendar import entries, series
from integrations.calendar.blocks import Block, calendars_in
from integrations.calendar.entries import Entry
from integrations.calendar.zones import Zones
from ports.errors import BadPayload
from ports.events import Data, Event

_MOST_SECONDS = 30
# Far enough inside what a datetime holds that offsets and alarms cannot overflow.
_EARLIEST, _LATEST = datetime(1000, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


class Reminder(Data):
    calendar: str = ""
    uid: str = ""
    all_day: bool = False
    end: str = ""
    location: str = ""
    alarms: tuple[str, ...] = ()


@dataclass(frozen=True)
class Occurrence:
    entry: Entry
    start: datetime
    end: datetime
    alarms: tuple[datetime, ...]

    def event(self) -> Event:
        entry = self.entry
        uid = hashlib.sha256(entry.uid.encode(errors="replace")).hexdigest()[:24]
        key = f"calendar:{uid}:{self.start.astimezone(UTC):%Y%m%dT%H%M%S}"
        when = f"{self.start:%a %Y-%m-%d}, all day" if entry.all_day else f"{self.start:%a %Y-%m-%d %H:%M %Z}"
        lines = [f"{entry.title or 'An untitled event'}: {when}", entry.location and f"Where: {entry.location}"]
        alarms = tuple(at.isoformat() for at in self.alarms)
        data = Reminder(
            uid=entry.uid, all_day=entry.all_day, end=self.end.isoformat(), location=entry.location, alarms=alarms
        )
        return Event(
            source="calendar", kind="reminder", key=key, ref=key, lane="calendar", author=entry.organizer,
            author_name=entry.organizer_name, title=entry.title, text="\n".join(filter(None, [*lines, entry.description])),
            at=self.start, data=data,
        )  # fmt: skip


def events_in(content: bytes, start: datetime, end: datetime, zone: str = "UTC") -> tuple[list[Event], list[str]]:
    """One Event for each occurrence that starts from `start` up to `end`, and what could not be read."""
    found, problems = occurrences_in(content, start, end, zone)
    return [occurrence.event() for occurrence in found], problems


def occurrences_in(
    content: bytes, start: datetime, end: datetime, zone: str, seconds: float = _MOST_SECONDS
) -> tuple[list[Occurrence], list[str]]:
    """`zone` is that of whole days, and of times where the calendar names none. Raises BadPayload."""
    check_time = _timer(seconds)
    calendars, problems = calendars_in(content)
    start, end = (min(max(at, _EARLIEST), _LATEST).astimezone(UTC) for at in (start, end))
    found: list[Occurrence] = []
    for calendar in calendars if start < end else ():
        check_time()
        zones = Zones(calendar, ZoneInfo(zone))
        for members in _series_in(calendar, zones, problems, check_time):
            check_time()
            try:
                pairs = series.starts(members, zones, start, end, check_time)
                if len(found) + len(pairs) > series.MOST_OCCURRENCES:
                    raise ValueError(f"the calendar has more than {series.MOST_OCCURRENCES:,} occurrences in the range")
                found += [_occurrence(*pair) for pair in pairs]
            except Exception as error:  # noqa: BLE001 - the libraries raise many kinds, and one series must cost no other
                problems.append(f"{members[0].title or members[0].uid!r} cannot be read: {error}")
                check_time()
        problems += zones.problems
    return sorted(found, key=lambda item: (item.start.astimezone(UTC), item.entry.title)), problems


def _timer(seconds: float) -> Callable[[], None]:
    deadline = time.thread_time() + seconds

    def check() -> None:
        if time.thread_time() >= deadline:
            raise BadPayload(
                f"the calendar takes more than {seconds:g} s of processor time to read; export fewer events"
            )

    return check


def _series_in(calendar: Block, zones: Zones, problems: list[str], check_time: Callable[[], None]) -> list[list[Entry]]:
    """Single events come first, so that no rule crowds them out."""
    grouped: dict[str, list[Entry]] = {}
    starts: dict[tuple[str, int], datetime] = {}
    withdrawn = calendar.text("METHOD").upper() == "CANCEL"
    for number, block in enumerate(calendar.named("VEVENT"), 1):
        check_time()
        try:
            entry = entries.read(block, zones, problems)
        except (ValueError, OverflowError) as error:
            problems.append(f"{entries.title_of(block) or f'event {number}'!r} cannot be read: {error}")
            continue
        # A new version has a new SEQUENCE. With the same one and another start, a producer has reused the UID.
        first = starts.setdefault((entry.uid, entry.sequence), entry.start) if entry.replaces is None else entry.start
        name = entry.uid if first == entry.start else f"{entry.uid} {entry.start}"
        grouped.setdefault(name, []).append(replace(entry, cancelled=True) if withdrawn else entry)
    return sorted(grouped.values(), key=lambda members: any(entry.rules or entry.added for entry in members))


def _occurrence(entry: Entry, start: datetime) -> Occurrence:
    # By way of UTC, so that a time which daylight saving skips becomes one that exists.
    start = start.astimezone(UTC).astimezone(start.tzinfo)
    end = entry.length.after(start)
    alarms = {at for alarm in entry.alarms for at in alarm.times(start, end)}
    return Occurrence(entry, _with_fixed_offset(start), _with_fixed_offset(end), tuple(sorted(alarms)))


def _with_fixed_offset(at: datetime) -> datetime:
    """A zone that only this calendar defines becomes its offset."""
    offset = at.utcoffset()
    return at if isinstance(at.tzinfo, ZoneInfo) or offset is None else at.replace(tzinfo=timezone(offset))
