"""The occurrences in a calendar. An entry that cannot be read is named, and costs no other."""

import math
import sys
from calendar import monthrange
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta, timezone
from functools import partial
from itertools import count, islice, takewhile
from time import thread_time
from typing import TypeVar
from zoneinfo import ZoneInfo

import icalendar
from dateutil.rrule import rrulestr  # type: ignore[import-untyped]
from recurring_ical_events import EventAdapter, Series

from integrations.calendar.blocks import Block, calendars_in
from integrations.calendar.entries import Entry, Moment, cut, digest, moment, read
from integrations.calendar.zones import Zones
from ports.errors import BadPayload
from ports.events import Data, Event

T = TypeVar("T")

_MOST_SECONDS = 30
_SHARE_OF_A_SERIES = 1 / 3
# Far enough inside what a datetime holds that offsets and alarms cannot overflow.
_EARLIEST, _LATEST = datetime(1000, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
MOST_OCCURRENCES = 50_000
_MOST_TIMES_A_DAY = 300
_DAY = timedelta(days=1)
_PERIODS = {
    "SECONDLY": timedelta(seconds=1),
    "MINUTELY": timedelta(minutes=1),
    "HOURLY": timedelta(hours=1),
    "DAILY": _DAY,
    "WEEKLY": timedelta(weeks=1),
}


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
        key = f"calendar:{digest(entry.uid)[:24]}:{self.start.astimezone(UTC):%Y%m%dT%H%M%S}"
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
    deadline = thread_time() + seconds
    too_slow = f"the calendar takes more than {seconds:g} s of processor time to read; export fewer events"
    calendars, problems = calendars_in(content)
    start, end = (min(max(at, _EARLIEST), _LATEST).astimezone(UTC) for at in (start, end))
    found: list[Occurrence] = []
    for calendar in calendars if start < end else ():
        zones = _before(deadline, too_slow, partial(Zones, calendar, ZoneInfo(zone)))
        for members in _before(deadline, too_slow, partial(_series_in, calendar, zones, problems)):
            expand = partial(_expand, members, zones, start, end, MOST_OCCURRENCES - len(found))
            own_deadline = min(deadline, thread_time() + seconds * _SHARE_OF_A_SERIES)
            try:
                found += _before(own_deadline, "its rule takes too long", expand)
            except Exception as error:  # noqa: BLE001 - the libraries raise many kinds, and one series must cost no other
                problems.append(f"{members[0].title or members[0].uid!r} cannot be read: {error}")
            if thread_time() >= deadline:
                raise BadPayload(too_slow)
        problems += zones.problems
    return sorted(found, key=lambda item: (item.start.astimezone(UTC), item.entry.title)), problems


class _OutOfTime(BaseException):
    """Not an Exception, so that no library's handler swallows it."""


def _before(deadline: float, why: str, work: Callable[[], T]) -> T:
    """Raises BadPayload once this thread's processor time reaches the deadline.

    dateutil can search for minutes between two occurrences, and only a trace function runs meanwhile.
    """
    calls, previous = count(), sys.gettrace()

    def check(*_: object) -> None:
        if next(calls) % 1000 == 0 and thread_time() >= deadline:
            raise _OutOfTime

    try:
        sys.settrace(check)
        return work()
    except _OutOfTime:
        raise BadPayload(why) from None
    finally:
        sys.settrace(previous)


def _series_in(calendar: Block, zones: Zones, problems: list[str]) -> list[list[Entry]]:
    """Single events come first, so that no rule crowds them out."""
    grouped: dict[str, list[Entry]] = {}
    starts: dict[tuple[str, int], datetime] = {}
    withdrawn = calendar.text("METHOD").upper() == "CANCEL"
    for number, block in enumerate(calendar.named("VEVENT"), 1):
        try:
            entry = read(block, zones, problems)
        except (ValueError, OverflowError) as error:
            problems.append(f"{cut(block.text('SUMMARY')) or f'event {number}'!r} cannot be read: {error}")
            continue
        # A new version has a new SEQUENCE. With the same one and another start, a producer has reused the UID.
        first = starts.setdefault((entry.uid, entry.sequence), entry.start) if entry.replaces is None else entry.start
        name = entry.uid if first == entry.start else f"{entry.uid} {entry.start}"
        grouped.setdefault(name, []).append(replace(entry, cancelled=True) if withdrawn else entry)
    return sorted(grouped.values(), key=lambda members: any(entry.rules or entry.added for entry in members))


def _expand(members: list[Entry], zones: Zones, since: datetime, until: datetime, room: int) -> list[Occurrence]:
    pairs = _starts(members, zones, since, until)
    if len(pairs) > room:
        raise ValueError(f"the calendar has more than {MOST_OCCURRENCES:,} occurrences in the range")
    return [_occurrence(*pair) for pair in pairs]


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


def _starts(entries: Sequence[Entry], zones: Zones, since: datetime, until: datetime) -> list[tuple[Entry, datetime]]:
    """Each start of a series from `since` up to `until`, with the entry that describes it. Raises ValueError.

    recurring-ical-events gets each series alone, with every time on the wall clock of the series' own zone. Given zones,
    it would take an exception at 09:00 UTC to mean 09:00 local time as well.
    """
    entries = sorted(entries, key=lambda entry: -entry.sequence)
    master = next((entry for entry in entries if entry.replaces is None), None)
    if master and master.cancelled:
        return []
    if len(entries) == 1 and not (entries[0].rules or entries[0].added or entries[0].excluded):
        found = [(entries[0], entries[0].start)]
    else:
        entries = [entry for entry in entries if entry is master or entry.replaces]
        clock = _WallClock(master or entries[0], zones)
        first, last = (at.astimezone(UTC).replace(tzinfo=None) for at in (since - _DAY, until + _DAY))
        moves = [abs(clock.at(item.start) - clock.at(item.replaces)) for item in entries if item.replaces]
        moved = max(moves, default=timedelta())
        components = [_component(index, entry, clock, first - moved) for index, entry in enumerate(entries)]
        for component in components:
            for rule in component.rrules:
                _check_cost(rule, clock.at(component.start), last + moved)
        walls = [(entries[int(item.uid)], item.start) for item in Series(components).between(first, last)]
        found = [(entry, clock.aware(wall, entry)) for entry, wall in walls]
    return [(entry, at) for entry, at in found if not entry.cancelled and since <= at.astimezone(UTC) < until]


class _WallClock:
    def __init__(self, master: Entry, zones: Zones) -> None:
        self._master, self._zones = master, zones

    def at(self, value: Moment) -> datetime:
        if not isinstance(value, datetime):
            return datetime.combine(value, self._master.start.time())
        return (value.astimezone(self._master.start.tzinfo) if value.tzinfo else value).replace(tzinfo=None)

    def slot(self, value: Moment) -> datetime:
        """The start that an exception names. Exchange names a whole day by its midnight in the author's zone."""
        if not (self._master.all_day and isinstance(value, datetime)):
            return self.at(value)
        if value.tzinfo is UTC:
            local = (value.astimezone(zone) for zone in self._zones.used())
            value = next((at for at in local if at.time() == time()), value + timedelta(hours=11))
        return self.at(value.date())

    def last(self, until: Moment) -> datetime:
        if not isinstance(until, datetime):
            return datetime.combine(until, time(23, 59, 59))
        if self._master.all_day and until.second == 59:  # The end of the last day.
            return self.slot(until + timedelta(seconds=1)) - timedelta(seconds=1)
        return self.slot(until)

    def aware(self, start: Moment, entry: Entry) -> datetime:
        wall = self.at(start)
        if entry.all_day:
            return datetime.combine(wall.date(), time(), entry.start.tzinfo)
        return wall.replace(tzinfo=self._master.start.tzinfo).astimezone(entry.start.tzinfo)


def _component(index: int, entry: Entry, clock: _WallClock, earliest: datetime) -> EventAdapter:
    event, start = icalendar.Event(), clock.at(entry.start.date() if entry.all_day else entry.start)
    event.add("UID", str(index))  # By which an occurrence is traced to its entry.
    if entry.replaces:
        event.add("RECURRENCE-ID", clock.slot(entry.replaces), {"RANGE": "THISANDFUTURE"} if entry.and_later else {})
    else:
        rules = [_rule(text, clock) for text in entry.rules]
        for rule in rules:
            event.add("RRULE", icalendar.vRecur.from_ical(";".join(map("=".join, rule.items()))))
        for value in entry.added:
            event.add("RDATE", clock.slot(value))
        for value in entry.excluded:
            event.add("EXDATE", clock.slot(value) if isinstance(value, datetime) else value)
        if len(rules) == 1 and "COUNT" not in rules[0] and rules[0]["FREQ"] in _PERIODS:
            # Whole periods before the range change nothing in it, so an old series costs no more than a new one.
            period = _PERIODS[rules[0]["FREQ"]] * int(rules[0].get("INTERVAL", 1))
            start += period * max((earliest - start) // period - 1, 0)
    event.add("DTSTART", start)
    return EventAdapter(event)


def _parts_of(rule: str) -> dict[str, str]:
    return dict(part.partition("=")[::2] for part in rule.split(";") if part and not part.startswith("X-"))


def _rule(text: str, clock: _WallClock) -> dict[str, str]:
    rule = _parts_of(text)
    interval = rule.get("INTERVAL", "1")
    if rule.get("FREQ") not in (*_PERIODS, "MONTHLY", "YEARLY") or not interval.isdigit() or int(interval) < 1:
        raise ValueError(f"the rule {text} needs a FREQ, and an INTERVAL of at least 1")
    if rule.get("RSCALE") == "GREGORIAN" and rule.get("SKIP", "OMIT") == "OMIT":
        rule = {name: value for name, value in rule.items() if name not in ("RSCALE", "SKIP")}
    if rule.get("COUNT", "").startswith("-"):  # Some producers write -1 for no end.
        del rule["COUNT"]
    if "UNTIL" in rule:
        rule["UNTIL"] = f"{clock.last(moment(rule['UNTIL'])):%Y%m%dT%H%M%S}"
    return rule


def _check_cost(text: str, start: datetime, last: datetime) -> None:
    """dateutil searches a rule that never matches up to the year 9999.

    So the rule is first tried shortly before then, in a year with the same calendar as that of its start.
    """
    parts = _parts_of(text)
    if any(name.startswith("BY") for name in parts):
        periods = _DAY / _PERIODS.get(parts["FREQ"], _DAY) / int(parts.get("INTERVAL", 1))
        times = math.prod(parts.get(name, "").count(",") + 1 for name in ("BYHOUR", "BYMINUTE", "BYSECOND"))
        if max(periods, times) * (parts.get("BYSETPOS", "").count(",") + 1) > _MOST_TIMES_A_DAY:
            raise ValueError("its rule repeats too often")
        year = next(y for y in range(9970, 9900, -1) if monthrange(y, 2) == monthrange(start.year, 2))
        endless = ";".join(f"{name}={value}" for name, value in parts.items() if name not in ("COUNT", "UNTIL"))
        if not any(rrulestr(endless, dtstart=start.replace(year=year))):
            raise ValueError("its rule never matches")
    up_to_last = takewhile(lambda at: at <= last, rrulestr(text, dtstart=start))
    if any(islice(up_to_last, MOST_OCCURRENCES, None)):
        raise ValueError("its rule repeats too often")
