"""One VEVENT as typed values. What decides its times must be readable; anything else may be missing."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from icalendar import vDuration

from integrations.calendar.blocks import Block
from integrations.calendar.zones import Zones

# A date, or a time. It is naive only where the calendar gave it no zone.
Moment = date | datetime

# Exchange leaves a name with colons unquoted, or closes the quote after the value. So the value is found from the end.
_TIMES = re.compile(r'(.{0,500}?):\s*((?:\d{8}|\d{4}-\d\d-\d\d)[^"]*+)"?\s*')
_TZID = re.compile(r';\s*TZID="?(.*?)"?(?=;[\w-]+=|$)', re.IGNORECASE)
_MOST_REPEATS = 10
_MOST_ALARMS = 10
_MOST_DATES = 10_000
_LONGEST_RULES = 2000
_LONGEST_NAME = 500
_LONGEST_DESCRIPTION = 2000


@dataclass(frozen=True)
class Length:
    """Days go by the wall clock, across a change of daylight saving; hours and minutes elapse."""

    span: timedelta
    in_days: bool = False

    def after(self, start: datetime) -> datetime:
        return start + self.span if self.in_days else (start.astimezone(UTC) + self.span).astimezone(start.tzinfo)


@dataclass(frozen=True)
class Alarm:
    when: Length | datetime
    from_end: bool
    repeats: tuple[timedelta, ...]

    def times(self, start: datetime, end: datetime) -> list[datetime]:
        first = self.when if isinstance(self.when, datetime) else self.when.after(end if self.from_end else start)
        return [first.astimezone(UTC) + delay for delay in (timedelta(), *self.repeats)]


@dataclass(frozen=True, kw_only=True)
class Entry:
    uid: str
    sequence: int
    title: str
    organizer: str
    organizer_name: str
    location: str
    description: str
    cancelled: bool
    private: bool
    all_day: bool
    start: datetime
    length: Length
    rules: tuple[str, ...]
    added: tuple[Moment, ...]
    excluded: tuple[Moment, ...]
    replaces: Moment | None
    and_later: bool
    alarms: tuple[Alarm, ...]


def read(block: Block, zones: Zones, problems: list[str]) -> Entry:
    """Raises ValueError. Adds to `problems` what it could do without."""
    if sum(map(len, block.all("RRULE"))) > _LONGEST_RULES:
        raise ValueError(f"its rules are longer than {_LONGEST_RULES:,} characters")
    title, replaces = cut(block.text("SUMMARY")), _moments(block, "RECURRENCE-ID", zones)
    starts = _moments(block, "DTSTART", zones) or replaces
    if not starts:
        raise ValueError("it has no DTSTART")
    start = _aware(starts[0], zones)
    all_day = not isinstance(starts[0], datetime)
    length, alarms = Length(timedelta(days=all_day), all_day), []
    try:
        if ends := _moments(block, "DTEND", zones):
            end = _aware(ends[0], zones)
            length = Length(max(end - start if all_day else end.astimezone(UTC) - start, timedelta()), all_day)
        elif block.text("DURATION"):
            length = _length(block.text("DURATION"))
    except ValueError as error:
        problems.append(f"the end of {title!r} cannot be read: {error}")
    if len(block.named("VALARM")) > _MOST_ALARMS:
        problems.append(f"only the first {_MOST_ALARMS} alarms of {title!r} are read")
    for alarm in block.named("VALARM")[:_MOST_ALARMS]:
        try:
            alarms += [_alarm(alarm, zones)] if alarm.text("ACTION").upper() != "NONE" else []
        except (ValueError, OverflowError) as error:
            problems.append(f"an alarm of {title!r} cannot be read: {error}")
    if block.all("EXRULE"):
        problems.append(f"the EXRULE of {title!r} is not followed; list its exceptions with EXDATE")
    uid, sequence = block.text("UID"), block.text("SEQUENCE")
    if not 0 < len(uid) <= _LONGEST_NAME:
        uid = digest(uid) if uid else digest(f"{title} {starts[0]}")[:32]
    return Entry(
        uid=uid,
        sequence=int(sequence) if re.fullmatch(r"[0-9]{1,9}", sequence) else 0,
        title=title,
        organizer=cut(re.sub(r"(?i)^mailto:", "", block.text("ORGANIZER"))),
        organizer_name=cut(_common_name(block)),
        location=cut(block.text("LOCATION")),
        description=cut(block.text("DESCRIPTION"), _LONGEST_DESCRIPTION),
        cancelled=block.text("STATUS").upper() == "CANCELLED",
        private=block.text("CLASS").upper() in ("PRIVATE", "CONFIDENTIAL"),
        all_day=all_day,
        start=start,
        length=length,
        rules=tuple(filter(None, (re.sub(r"\s", "", line.partition(":")[2]).upper() for line in block.all("RRULE")))),
        added=_moments(block, "RDATE", zones),
        excluded=_moments(block, "EXDATE", zones),
        replaces=replaces[0] if replaces else None,
        and_later=any("THISANDFUTURE" in line.upper() for line in block.all("RECURRENCE-ID")),
        alarms=tuple(alarms),
    )


def cut(text: str, most: int = _LONGEST_NAME) -> str:
    """Each occurrence repeats it."""
    return text if len(text) <= most else f"{text[:most]}…"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def moment(text: str) -> Moment:
    value = text.strip().upper()
    try:
        return datetime.fromisoformat(value) if "T" in value else date.fromisoformat(value.removesuffix("Z"))
    except ValueError:
        raise ValueError(f"{text[:100]!r} is not a date or a time") from None


def _moments(block: Block, name: str, zones: Zones) -> tuple[Moment, ...]:
    if sum(line.count(",") + 1 for line in block.all(name)) > _MOST_DATES:
        raise ValueError(f"its {name} lists more than {_MOST_DATES:,} dates")
    found: list[Moment] = []
    for line in block.all(name):
        if line.rstrip().endswith(":"):
            continue
        parts = _TIMES.fullmatch(line)
        if parts is None:
            raise ValueError(f"{line[:100]!r} holds no date")
        zone = _TZID.search(parts[1])
        for text in filter(str.strip, parts[2].split(",")):
            value = moment(text.partition("/")[0])  # Of a period, its start.
            if zone and zone[1] and isinstance(value, datetime) and value.tzinfo is None:
                value = value.replace(tzinfo=zones.named(zone[1].replace("\\", "").strip()))
            found.append(value)
    return tuple(found)


def _aware(value: Moment, zones: Zones) -> datetime:
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=zones.floating)
    return datetime.combine(value, time(), zones.of_dates)


def _length(text: str) -> Length:
    if len(text) > 100:
        raise ValueError(f"{text[:100]!r} is not a duration")
    span: timedelta = vDuration.from_ical(text.upper())  # type: ignore[no-untyped-call]
    if abs(span) > timedelta(days=36500):
        raise ValueError(f"{text} is longer than a century")
    return Length(span, in_days=not re.search(r"[1-9]\d*[HMS]", text.upper()))


def _alarm(block: Block, zones: Zones) -> Alarm:
    trigger = block.text("TRIGGER")
    when = _aware(_moments(block, "TRIGGER", zones)[0], zones) if trigger[:1].isdigit() else _length(trigger)
    repeats = min(int(block.text("REPEAT") or 0), _MOST_REPEATS) if block.text("DURATION") else 0
    delays = tuple(_length(block.text("DURATION")).span * (count + 1) for count in range(repeats))
    return Alarm(when, from_end="RELATED=END" in block.all("TRIGGER")[0].upper(), repeats=delays)


def _common_name(block: Block) -> str:
    with suppress(ValueError, IndexError):
        name = block.all("ORGANIZER")[0].parts()[1].get("CN", "")
        return name if isinstance(name, str) else ", ".join(part.strip() for part in name)
    return ""
