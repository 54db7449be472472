"""Reads what people and models write for the time of a schedule, or for the events that something waits for."""

import re
import shlex
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSimError
from pydantic import TypeAdapter, ValidationError

from config.errors import UsageError
from config.tables.values import Duration, TimeZone
from ports import vendors
from ports.events import Trigger
from store.intake.schedules import Pattern

SYNTAX = "five cron fields (`0 9 * * 1-5`), `every 30m`, `in 2h`, a local time (`2030-01-31T09:00`) or `on SOURCE.KIND`"

_SHORTEST_INTERVAL = timedelta(minutes=1)
_LONGEST_SPAN = timedelta(days=3660)
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_SPAN = re.compile(r"(?:(every|in) )?((?:\d+(?:\.\d+)? ?[smhd] ?)+)")
_DATE = re.compile(r"(?:at )?(\d{4}-\d\d-\d\d)([t ]\d\d:\d\d\S*)?")
_CRON = re.compile(r"[\d*][\d*,/-]* [\d*][\d*,/-]*(?: \S+)+")
_OWN_KINDS = {
    "ci": ("ci_failed", "ci_passed"),
    "event": (),  # The sender names the kind.
    "system": ("worker_started", "worker_ended", "card_proposed", "card_decided", "card_merged", "space_changed"),
}
KINDS = {vendor.name: vendor.kinds for vendor in vendors.every() if vendor.kinds} | _OWN_KINDS
MERGED = next(f"{source}.merged" for source, kinds in KINDS.items() if "merged" in kinds)  # For examples.
LONGEST = 1000
FILTER_SYNTAX = f"SOURCE[.KIND] [repo:OWNER/NAME] [words that must occur], such as `{MERGED} repo:acme/shop`"
_EVENT = re.compile(rf"on ((?:\w+\.[\w.-]+|{'|'.join(KINDS)})(?: .*)?)")


@dataclass(frozen=True)
class Filter:
    """An empty part matches anything."""

    source: str = ""
    kind: str = ""
    repo: str = ""
    words: tuple[str, ...] = ()
    thread_id: str = ""

    def matches(self, event: Trigger) -> bool:
        text = f"{event.title}\n{event.text}".lower()
        repo = event.data.repo.lower()
        return (
            self.source in ("", event.source)
            and self.thread_id in ("", event.thread_id)
            and self.kind in ("", event.kind)
            and self.repo in ("", repo, repo.rpartition("/")[2])
            and all(word in text for word in self.words)
        )


class NotAPattern(UsageError):
    """The text has the shape of no pattern, so it may be plain language."""


def parse(text: str, zone: str, now: datetime) -> Pattern:
    """Raises UsageError, unless the pattern has a run in the future or waits for an event."""
    _check_length(text)
    words, zone = " ".join(text.lower().split()).strip("`"), zone_named(zone)
    words = _SHORTHANDS.get(words, words)
    if found := _EVENT.fullmatch(words):
        parse_filter(found[1])
        return Pattern("event", found[1], zone)
    if found := _SPAN.fullmatch(words):
        span = _span(found[2])
        if found[1] != "every":
            return _once(now.astimezone(UTC) + span, zone, now)
        if span < _SHORTEST_INTERVAL:
            raise UsageError(f"`{words}` is too often; the shortest interval is 1m")
        return Pattern("interval", found[2], zone)
    if found := _DATE.fullmatch(words):
        if not found[2]:
            raise UsageError(f"{found[1]} needs a time of day, such as {found[1]}T09:00")
        try:
            at = datetime.fromisoformat((found[1] + found[2]).upper())
            return _once(at.replace(tzinfo=at.tzinfo or ZoneInfo(zone)).astimezone(UTC), zone, now)
        except (ValueError, OverflowError) as error:
            raise UsageError(f"{text.strip()} is not a date and time: {error}") from None
    if _CRON.fullmatch(words):
        return _cron(words, zone, now)
    raise NotAPattern(f"{text.strip()!r} is not a pattern; write {SYNTAX}")


def zone_named(name: str) -> str:
    try:
        return TypeAdapter(TimeZone).validate_python(name.strip())
    except ValidationError:
        raise UsageError(f'{name!r} is not a time zone; write it like "Europe/Rome"') from None


def _span(text: str) -> timedelta:
    try:
        seconds = TypeAdapter(Duration).validate_python(text)
    except ValidationError:
        seconds = 0
    if not 0 < seconds <= _LONGEST_SPAN.total_seconds():
        raise UsageError(f"{text} is no time at all, or longer than ten years; write a duration like 90m or 1h30m")
    return timedelta(seconds=seconds)


def _once(at: datetime, zone: str, now: datetime) -> Pattern:
    pattern = Pattern("once", at.astimezone(ZoneInfo(zone)).isoformat(), zone)
    if at <= now:
        raise UsageError(f"{pattern.show(at)} has passed; it is now {pattern.show(now)}")
    return pattern


def _cron(words: str, zone: str, now: datetime) -> Pattern:
    if len(words.split()) != 5:
        raise UsageError(f"`{words}` has {len(words.split())} fields; cron has five: minute hour day month weekday")
    pattern = Pattern("cron", words, zone)
    try:
        first = next(pattern.slots(now), None)
    except CronSimError as error:
        raise UsageError(f"`{words}` is not a cron pattern: {str(error).lower()}") from None
    if first is None:
        raise UsageError(f"`{words}` never comes round")
    return pattern


def _check_length(pattern: str) -> None:
    if len(pattern) > LONGEST:
        raise UsageError(f"a pattern takes at most {LONGEST:,} characters, and this one has {len(pattern):,}")


def parse_filter(pattern: str) -> Filter:
    """A Worker that watches a thread without following it has that thread's id for a pattern."""
    _check_length(pattern)
    if re.fullmatch(r"thr_\w+", pattern):
        return Filter(thread_id=pattern)
    try:
        head, *rest = shlex.split(pattern.lower())
    except ValueError:
        raise UsageError(f"write an event as {FILTER_SYNTAX}") from None
    source, _, kind = head.partition(".")
    if source not in KINDS:
        sources = ", ".join(KINDS)
        raise UsageError(f"there is no source {source!r}; the sources are {sources}. Write an event as {FILTER_SYNTAX}")
    if kind and not (kind in KINDS[source] if KINDS[source] else re.fullmatch(r"[\w.-]+", kind)):
        raise UsageError(f"{source} has no kind {kind!r}; its kinds are {', '.join(KINDS[source]) or 'single words'}")
    repos = [word.removeprefix("repo:") for word in rest if word.startswith("repo:")]
    return Filter(source, kind, repos[0] if repos else "", tuple(word for word in rest if not word.startswith("repo:")))
