"""When a series takes place.

recurring-ical-events gets each series alone, with every time on the wall clock of the series' own zone. Given zones, it
would take an exception at 09:00 UTC to mean 09:00 local time as well.
"""

import calendar
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, time, timedelta
from itertools import islice, takewhile

import icalendar
from dateutil.rrule import rrulestr  # type: ignore[import-untyped]
from recurring_ical_events import EventAdapter, Series

from integrations.calendar.entries import Entry, Moment, moment
from integrations.calendar.zones import Zones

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


def starts(
    entries: Sequence[Entry], zones: Zones, since: datetime, until: datetime, check_time: Callable[[], None]
) -> list[tuple[Entry, datetime]]:
    """Each start from `since` up to `until`, with the entry that describes it. Raises ValueError."""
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
        for component in components:
            for rule in component.rrules:
                check_time()
                _check_cost(rule, clock.at(component.start), last)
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
    if rule.get("COUNT", "").startswith("-"):  # Some producers write -1 for no end.
        del rule["COUNT"]
    if "UNTIL" in rule:
        rule["UNTIL"] = f"{clock.last(moment(rule['UNTIL'])):%Y%m%dT%H%M%S}"
    return rule


def _check_cost(text: str, start: datetime, last: datetime) -> None:
    """dateutil cannot be interrupted, and it searches a rule that never matches up to the year 9999.

    So the rule is first tried shortly before then, in a year with the same calendar as that of its start.
    """
    parts = {name: value for name, _, value in (part.partition("=") for part in text.split(";"))}
    if any(name.startswith("BY") for name in parts):
        periods = _DAY / _PERIODS.get(parts["FREQ"], _DAY) / int(parts.get("INTERVAL", 1))
        times = math.prod(parts.get(name, "").count(",") + 1 for name in ("BYHOUR", "BYMINUTE", "BYSECOND"))
        if max(periods, times) * (parts.get("BYSETPOS", "").count(",") + 1) > _MOST_TIMES_A_DAY:
            raise ValueError("its rule repeats too often")
        year = next(y for y in range(9970, 9900, -1) if calendar.monthrange(y, 2) == calendar.monthrange(start.year, 2))
        endless = ";".join(f"{name}={value}" for name, value in parts.items() if name not in ("COUNT", "UNTIL"))
        if not any(rrulestr(endless, dtstart=start.replace(year=year))):
            raise ValueError("its rule never matches")
    up_to_last = takewhile(lambda at: at <= last, rrulestr(text, dtstart=start))
    if any(islice(up_to_last, MOST_OCCURRENCES, None)):
        raise ValueError("its rule repeats too often")
