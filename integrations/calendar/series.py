"""When a series takes place.

recurring-ical-events gets each series alone, with every time on the wall clock of the series' own zone. Given zones, it
would take an exception at 09:00 UTC to mean 09:00 local time as well.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, time, timedelta
from itertools import count

import icalendar
from recurring_ical_events import EventAdapter, Series

from integrations.calendar.entries import Entry, Moment, moment
from integrations.calendar.zones import Zones

_DAY = timedelta(days=1)
_PERIODS = {
    "SECONDLY": timedelta(seconds=1),
    "MINUTELY": timedelta(minutes=1),
    "HOURLY": timedelta(hours=1),
    "DAILY": _DAY,
    "WEEKLY": timedelta(weeks=1),
}


class TooMuchWork(Exception):
    pass


def starts(
    entries: Sequence[Entry], zones: Zones, since: datetime, until: datetime, steps: int
) -> list[tuple[Entry, datetime]]:
    """Each start from `since` up to `until`, with the entry that describes it. Raises TooMuchWork after `steps`."""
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
        earliest = first - max(moves, default=timedelta())
        components = [_component(index, entry, clock, earliest) for index, entry in enumerate(entries)]
        with _at_most(steps):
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


def _rule(text: str, clock: _WallClock) -> dict[str, str]:
    pairs = (part.partition("=") for part in text.split(";") if part and not part.startswith("X-"))
    rule = {name: value for name, _, value in pairs}
    interval = rule.get("INTERVAL", "1")
    if rule.get("FREQ") not in (*_PERIODS, "MONTHLY", "YEARLY") or not interval.isdigit() or int(interval) < 1:
        raise ValueError(f"the rule {text} needs a FREQ, and an INTERVAL of at least 1")
    if rule.get("RSCALE") == "GREGORIAN" and rule.get("SKIP", "OMIT") == "OMIT":
        rule = {name: value for name, value in rule.items() if name not in ("RSCALE", "SKIP")}
    if "UNTIL" in rule:
        rule["UNTIL"] = f"{clock.last(moment(rule['UNTIL'])):%Y%m%dT%H%M%S}"
    return rule


@contextmanager
def _at_most(steps: int) -> Iterator[None]:
    """Raises TooMuchWork after `steps` function calls on this thread.

    dateutil searches a rule that never matches up to the year 9999, which can take hours. It checks UNTIL and COUNT only
    when it finds a match, and has no timeout, so a profile function is the only way to interrupt it within the process.
    """
    taken, before = count(), sys.getprofile()

    def step(*_: object) -> None:
        if next(taken) > steps:
            raise TooMuchWork("its rule repeats too often, or never matches")

    sys.setprofile(step)
    try:
        yield
    finally:
        sys.setprofile(before)
