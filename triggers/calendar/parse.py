"""The occurrences in a calendar. An entry that cannot be read is named, and costs no other."""

import hashlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timezone
from zoneinfo import ZoneInfo

from store.triggers import Event
from triggers.calendar import entries, series
from triggers.calendar.blocks import Block, calendars_in
from triggers.calendar.entries import Entry
from triggers.calendar.zones import Zones

_STEPS_A_SERIES = 4_000_000
_FEWEST_STEPS = 40_000
_LONGEST_DESCRIPTION = 2000
# Far enough inside what a datetime holds that offsets and alarms cannot overflow.
_EARLIEST, _LATEST = datetime(1000, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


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
        description = entry.description[:_LONGEST_DESCRIPTION] + "…" * (len(entry.description) > _LONGEST_DESCRIPTION)
        lines = [f"{entry.title or 'An untitled event'}: {when}", entry.location and f"Where: {entry.location}"]
        detail = {
            "uid": entry.uid,
            "all_day": entry.all_day,
            "end": self.end.isoformat(),
            "location": entry.location,
            "alarms": [at.isoformat() for at in self.alarms],
        }
        return Event(
            source="calendar", kind="reminder", key=key, ref=key, lane="calendar", author=entry.organizer,
            author_name=entry.organizer_name, title=entry.title, text="\n".join(filter(None, [*lines, description])),
            at=self.start, detail=detail,
        )  # fmt: skip


def events_in(content: bytes, start: datetime, end: datetime, zone: str = "UTC") -> tuple[list[Event], list[str]]:
    """One Event for each occurrence that starts from `start` up to `end`, and what could not be read."""
    found, problems = occurrences_in(content, start, end, zone)
    return [occurrence.event() for occurrence in found], problems


def occurrences_in(content: bytes, start: datetime, end: datetime, zone: str) -> tuple[list[Occurrence], list[str]]:
    """`zone` is that of whole days, and of times where the calendar names none. Raises BadPayload."""
    calendars, problems = calendars_in(content)
    start, end = (min(max(at, _EARLIEST), _LATEST).astimezone(UTC) for at in (start, end))
    found: list[Occurrence] = []
    steps = _STEPS_A_SERIES
    for calendar in calendars if start < end else ():
        zones = Zones(calendar, ZoneInfo(zone))
        for members in _series_in(calendar, zones, problems):
            try:
                found += [_occurrence(*pair) for pair in series.starts(members, zones, start, end, steps)]
            except Exception as error:  # noqa: BLE001 - the libraries raise many kinds, and one series must cost no other
                problems.append(f"{members[0].title or members[0].uid!r} cannot be read: {error}")
                if isinstance(error, series.TooMuchWork):
                    steps = max(steps // 2, _FEWEST_STEPS)  # Or a file full of them would take hours.
        problems += zones.problems
    return sorted(found, key=lambda item: (item.start.astimezone(UTC), item.entry.title)), problems


def _series_in(calendar: Block, zones: Zones, problems: list[str]) -> list[list[Entry]]:
    grouped: dict[str, list[Entry]] = {}
    starts: dict[tuple[str, int], datetime] = {}
    withdrawn = calendar.text("METHOD").upper() == "CANCEL"
    for number, block in enumerate(calendar.named("VEVENT"), 1):
        try:
            entry = entries.read(block, zones, problems)
        except (ValueError, OverflowError) as error:
            problems.append(f"{block.text('SUMMARY') or f'event {number}'!r} cannot be read: {error}")
            continue
        # A new version has a new SEQUENCE. With the same one and another start, a producer has reused the UID.
        first = starts.setdefault((entry.uid, entry.sequence), entry.start) if entry.replaces is None else entry.start
        name = entry.uid if first == entry.start else f"{entry.uid} {entry.start}"
        grouped.setdefault(name, []).append(replace(entry, cancelled=True) if withdrawn else entry)
    return list(grouped.values())


def _occurrence(entry: Entry, start: datetime) -> Occurrence:
    # By way of UTC, so that a time which daylight saving skips becomes one that exists.
    start = start.astimezone(UTC).astimezone(start.tzinfo)
    end = entry.length.after(start)
    alarms = {at for alarm in entry.alarms for at in alarm.times(start, end)}
    return Occurrence(entry, _portable(start), _portable(end), tuple(sorted(alarms)))


def _portable(at: datetime) -> datetime:
    """A zone that only this calendar defines becomes its offset."""
    offset = at.utcoffset()
    return at if isinstance(at.tzinfo, ZoneInfo) or offset is None else at.replace(tzinfo=timezone(offset))
