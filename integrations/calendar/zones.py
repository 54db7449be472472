"""What a calendar's time zone names mean. icalendar keeps one table for the whole process; this is one calendar's."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import cast
from zoneinfo import ZoneInfo, available_timezones

from icalendar import Timezone
from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

from integrations.calendar.blocks import Block

# One change a year. Any other rule would be walked step by step from 1601.
_YEARLY_PART = re.compile(
    r"FREQ=YEARLY|INTERVAL=0*1|BY(?:MONTH|YEAR)DAY=[-\d]+(?:,[-\d]+){0,6}|(?:BY[A-Z]+|UNTIL|COUNT|WKST)=[^,]*|"
)
_KEPT = ("DTSTART", "TZOFFSETFROM", "TZOFFSETTO", "RRULE", "RDATE")
_MOST_LINES = 1000
_MOST_RULES = 20
_LABEL = re.compile(r"\(?(?:UTC|GMT) ?(?:([+-])(\d\d?)[:.]?(\d\d)?)?\)?(.*)", re.IGNORECASE)


class Zones:
    def __init__(self, calendar: Block, default: tzinfo) -> None:
        self._defined = {block.text("TZID").strip('"'): block for block in calendar.named("VTIMEZONE")}
        self._find = cache(self._look_up)
        self.problems: list[str] = []
        # Of a date, which is the same day everywhere; and of a time that names no zone.
        self.of_dates = default
        self.floating = self._find(calendar.text("X-WR-TIMEZONE")) or default

    def named(self, name: str) -> tzinfo:
        if zone := self._find(name):
            return zone
        raise ValueError(f"the calendar does not define the time zone {name[:100]!r}, and it is no known one")

    def used(self) -> list[tzinfo]:
        return [*filter(None, map(self._find, self._defined)), self.floating]

    def _look_up(self, name: str) -> tzinfo | None:
        # Producers prefix IANA names, as in /vendor.example/2005/Europe/Rome.
        tails = ["/".join(name.rsplit("/", count)[-count:]) for count in (3, 2, 1)]
        guesses = map(_iana, [WINDOWS_TO_OLSON.get(name, ""), *tails, name.replace("-", "/", 1)])
        return _iana(name) or self._own(name) or next(filter(None, guesses), None) or self._labelled(name)

    def _own(self, name: str) -> tzinfo | None:
        lines = ["BEGIN:VTIMEZONE", "TZID:UTC"]  # A name that icalendar knows, so that it remembers nothing.
        parts = self._defined[name].children if name in self._defined else []
        rules = [rule for part in parts for rule in part.all("RRULE")]
        if len(rules) > _MOST_RULES or not all(map(_is_yearly, rules)):
            return None
        for part in parts:
            lines += [f"BEGIN:{part.name}", *(line for key in _KEPT for line in part.all(key)), f"END:{part.name}"]
        if sum(line.count(",") + 1 for line in lines) > _MOST_LINES:
            return None
        with suppress(Exception):  # The libraries raise many kinds, and the name may still be a known one.
            definition = cast(Timezone, Timezone.from_ical("\r\n".join([*lines, "END:VTIMEZONE"])))
            zone: tzinfo = definition.to_tz(lookup_tzid=False)
            datetime.now(zone).utcoffset()
            return zone
        return None

    def _labelled(self, name: str) -> tzinfo | None:
        """Windows' display names, such as "(UTC+01:00) Amsterdam, Berlin". The offset is that of winter."""
        label = _LABEL.fullmatch(name[:200])
        if label is None:
            return None
        offset = timedelta(hours=int(label[2] or 0), minutes=int(label[3] or 0)) * (-1 if label[1] == "-" else 1)
        places = [place.strip() for place in re.split(r"[,()]| - |:", label[4]) if place.strip()]
        for place in places:
            region = place.removesuffix(" Time").removesuffix(" Standard")
            windows = WINDOWS_TO_OLSON.get(f"{region} Standard Time")
            city = "/" + place.lower().replace(" ", "_")
            cities = (full for lower, full in _names().items() if f"/{lower}".endswith(city))
            for zone in map(ZoneInfo, [windows] if windows else cities):
                year = datetime.now(UTC).year
                if offset == min(datetime(year, month, 1, tzinfo=zone).utcoffset() or timedelta() for month in (1, 7)):
                    return zone
        if abs(offset) >= timedelta(days=1):
            return None
        if places:
            self.problems.append(
                f"the time zone {name[:100]!r} is not defined; its times are read without daylight saving"
            )
        return timezone(offset)


def _is_yearly(rule: str) -> bool:
    parts = [part.strip() for part in rule.upper().partition(":")[2].split(";")]
    return "FREQ=YEARLY" in parts and all(map(_YEARLY_PART.fullmatch, parts))


@cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones())}


def _iana(name: str) -> tzinfo | None:
    return ZoneInfo(_names()[name.lower()]) if name.lower() in _names() else None
