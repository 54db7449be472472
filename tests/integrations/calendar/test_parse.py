from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from integrations.calendar.parse import events_in, occurrences_in
from ports.errors import BadPayload
from tests.integrations.calendar.ics import alarm, calendar, event

MARCH = datetime(2027, 3, 1, tzinfo=UTC), datetime(2027, 4, 1, tzinfo=UTC)
ROME = "DTSTART;TZID=Europe/Rome:20270326T090000"
SOUND = event("Sound", "DTSTART:20270310T120000Z")


def starts(*parts, zone="UTC"):
    events, problems = events_in(calendar(*parts), *MARCH, zone)
    assert problems == []
    return [item.at.isoformat(timespec="minutes")[8:] for item in events]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([ROME, "RRULE:FREQ=DAILY;INTERVAL=2;COUNT=2"], ["26T09:00+01:00", "28T09:00+02:00"]),
        ([ROME, "rrule:freq=daily;until=20270327;"], ["26T09:00+01:00", "27T09:00+01:00"]),
        ([ROME, "RRULE:FREQ=DAILY;COUNT=2", "EXDATE:20270326T080000Z"], ["27T09:00+01:00"]),
        ([ROME, "RRULE:FREQ=DAILY;COUNT=2", "EXDATE;VALUE=DATE:20270327"], ["26T09:00+01:00"]),
        ([ROME, "RRULE:FREQ=HOURLY;COUNT=3", "EXDATE:20270326T090000Z"], ["26T09:00+01:00", "26T11:00+01:00"]),
        ([ROME, "RDATE;VALUE=PERIOD:20270330T100000Z/PT1H"], ["26T09:00+01:00", "30T12:00+02:00"]),
        (["DTSTART;TZID=Europe/Rome:20270321T023000", "RRULE:FREQ=WEEKLY"], ["21T02:30+01:00", "28T03:30+02:00"]),
        (["DTSTART;VALUE=DATE:20270301", "RRULE:FREQ=DAILY;UNTIL=20270302T235959Z"], ["01T00:00+00:00", "02T00:00+00:00"]),
        (["DTSTART:16010101T100000Z", "RRULE:FREQ=DAILY;BYMONTHDAY=5"], ["05T10:00+00:00"]),
        (["DTSTART:20270401T000000Z"], []),
        (["DTSTART:20270330T100000Z", "RRULE:FREQ=DAILY;COUNT=-1"], ["30T10:00+00:00", "31T10:00+00:00"]),
        (["DTSTART:20240229T100000Z", "RRULE:FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=29"], []),
        (["DTSTART:20270331T100000Z", "RRULE:FREQ=MINUTELY;INTERVAL=30;BYHOUR=10"], ["31T10:00+00:00", "31T10:30+00:00"]),
    ],
)  # fmt: skip
def test_a_rule_and_its_exceptions_are_expanded_in_the_events_own_zone(lines, expected):
    assert starts(event("Stand-up", *lines)) == expected


def test_overrides_move_and_cancel_occurrences_wherever_they_stand():
    assert starts(
        event("A", "RECURRENCE-ID:20270327T080000Z", "DTSTART;TZID=Asia/Tokyo:20270302T100000"),
        event("A", "RECURRENCE-ID;TZID=Europe/Rome:20270328T090000", "STATUS:CANCELLED"),
        event("A", ROME, "RRULE:FREQ=DAILY;COUNT=5"),
        event("A", "RECURRENCE-ID;RANGE=THISANDFUTURE:20270329T070000Z", "DTSTART;TZID=Europe/Rome:20270329T110000"),
    ) == ["02T10:00+09:00", "26T09:00+01:00", "29T11:00+02:00", "30T11:00+02:00"]


def test_a_later_version_replaces_an_event_but_a_reused_uid_does_not():
    assert starts(event("A", ROME), event("A", "SEQUENCE:1", "DTSTART:20270305T100000Z")) == ["05T10:00+00:00"]
    assert starts(event("A", ROME), event("B", "DTSTART:20270305T100000Z", uid="A")) == [
        "05T10:00+00:00",
        "26T09:00+01:00",
    ]
    assert starts("METHOD:CANCEL", event("A", ROME)) == []


@pytest.mark.parametrize(
    ("name", "offset"),
    [
        ("Romance Standard Time", "+02:00"),
        ("/vendor.example/20050126_1/Europe/Rome", "+02:00"),
        ("(UTC+01:00) Amsterdam, Berlin, Bern, Rome", "+02:00"),
        ('"(GMT-08.00) Pacific Time (US & Canada); Tijuana"', "-07:00"),
        ("(UTC) Dublin, Edinburgh, Lisbon, London", "+01:00"),
        ("UTC+05:30", "+05:30"),
    ],
)
def test_a_zone_that_the_file_does_not_define_is_found_by_its_name(name, offset):
    assert starts(event("A", f"DTSTART;TZID={name}:20270330T090000")) == [f"30T09:00{offset}"]


def test_two_calendars_may_give_one_zone_name_different_meanings():
    for offset in ("+0300", "-0700"):
        zone = ["BEGIN:VTIMEZONE", "TZID:Customized Time Zone", "BEGIN:STANDARD", "DTSTART:16010101T000000"]
        zone += [f"TZOFFSETFROM:{offset}", f"TZOFFSETTO:{offset}", "END:STANDARD", "END:VTIMEZONE"]
        assert starts(event("A", "DTSTART;TZID=Customized Time Zone:20270330T090000"), *zone) == [
            f"30T09:00{offset[:3]}:00"
        ]


def test_dates_and_floating_times_take_the_given_zone():
    floating, whole_day = event("A", "DTSTART:20270310T090000"), event("B", "DTSTART;VALUE=DATE:20270311")
    assert starts(floating, whole_day, zone="Asia/Tokyo") == ["10T09:00+09:00", "11T00:00+09:00"]
    assert starts("X-WR-TIMEZONE:Europe/Rome", floating, zone="Asia/Tokyo") == ["10T09:00+01:00"]


def test_alarms_count_from_the_start_the_end_or_a_fixed_time():
    alarms = [
        alarm("TRIGGER:-P1D"),
        alarm("TRIGGER:-PT24H"),
        alarm("TRIGGER;RELATED=END:-PT10M", "REPEAT:1", "DURATION:PT5M"),
        alarm("TRIGGER;VALUE=DATE-TIME:20270320T120000Z"),
        alarm("ACTION:NONE", "TRIGGER;VALUE=DATE-TIME:19760401T005545Z"),
        alarm("TRIGGER:soon"),
    ]
    content = calendar(event("A", "DTSTART;TZID=Europe/Rome:20270328T090000", "DURATION:PT1H", *alarms))
    (found,), (problem,) = events_in(content, *MARCH)
    assert [at[8:16] for at in found.data.alarms] == ["20T12:00", "27T07:00", "27T08:00", "28T07:50", "28T07:55"]
    assert "an alarm of 'A'" in problem


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "no DTSTART"),
        (["DTSTART:tomorrow"], "holds no date"),
        (["DTSTART:20270230T090000Z"], "not a date"),
        (["DTSTART;TZID=Atlantis:20270310T090000"], "time zone 'Atlantis'"),
        ([ROME, "RRULE:FREQ=SOMETIMES"], "needs a FREQ"),
        ([ROME, "RRULE:FREQ=DAILY;INTERVAL=0"], "INTERVAL of at least 1"),
        ([ROME, "RRULE:FREQ=WEEKLY;BYDAY=XX"], "XX"),
        ([ROME, "RRULE:FREQ=SECONDLY"], "too often"),
        ([ROME, "RRULE:FREQ=SECONDLY;BYSECOND=1;BYSETPOS=2"], "too often"),
        ([ROME, "RRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30"], "never matches"),
        ([ROME, "RRULE:FREQ=DAILY;INTERVAL=7;BYDAY=MO"], "never matches"),
        ([ROME, "RRULE:FREQ=DAILY;BYHOUR=9;BYSETPOS=2"], "never matches"),
    ],
)
def test_a_broken_entry_is_named_and_costs_no_other(lines, cause):
    events, (problem,) = events_in(calendar(event("Broken", *lines), SOUND), *MARCH)
    assert [item.title for item in events] == ["Sound"]
    assert problem.startswith("'Broken' cannot be read")
    assert cause in problem


def test_a_rule_of_exceptions_is_not_ignored_in_silence():
    events, (problem,) = events_in(calendar(event("A", ROME, "EXRULE:FREQ=WEEKLY;BYDAY=SA")), *MARCH)
    assert len(events) == 1
    assert "EXRULE of 'A' is not followed" in problem


def test_a_missing_end_a_stray_line_and_a_cut_cost_no_other_entry():
    unclosed = event("Unclosed", ROME, "what is this").removesuffix("END:VEVENT")
    content = calendar(unclosed, SOUND, event("Cut", ROME, "STATUS:CANCELLED")).partition(b"STATUS")[0]
    events, problems = events_in(content, *MARCH)
    assert [item.title for item in events] == ["Sound", "Unclosed"]
    assert problems == ["the calendar is cut off inside 'Cut'"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\r\n", "\r").encode(),
        lambda text: text.encode().replace(b"\xc3", b"\xc3\r\n "),
    ],
)
def test_text_is_read_however_it_was_saved(save):
    events, problems = events_in(save(calendar(event("Caffè", ROME)).decode()), *MARCH)
    assert ([item.title for item in events], problems) == (["Caffè"], [])


@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>", b"\x89PNG\r\n\x1a\n\xff"])
def test_what_is_no_calendar_is_refused(content):
    with pytest.raises(BadPayload, match="not an iCalendar file"):
        events_in(content, *MARCH)


@given(st.integers(0, 260), st.integers(0, 12), st.text(':;,="/\\0189TZP-\r\n\0é', max_size=6))
def test_damage_to_one_entry_never_costs_the_next(position, length, junk):
    lines = [ROME, "DURATION:PT1H", "RRULE:FREQ=WEEKLY;COUNT=3", "EXDATE:20270402T070000Z", "ORGANIZER;CN=A:mailto:a"]
    entry = event("A", *lines, alarm("TRIGGER:-PT5M"))
    events, _ = events_in(calendar(entry[:position] + junk + entry[position + length :], SOUND), *MARCH)
    assert "Sound" in [item.title for item in events]


def test_a_calendar_that_takes_too_long_is_refused_whole():
    with pytest.raises(BadPayload, match="more than 0 s of processor time"):
        occurrences_in(calendar(SOUND), *MARCH, "UTC", seconds=0)


# It matches once in 289 days, and dateutil takes 299 steps for each day since the year 1.
SLOW = event(
    "Slow", "DTSTART:00010103T000000Z", "RRULE:FREQ=SECONDLY;INTERVAL=289;BYHOUR=0;BYMINUTE=0;BYSECOND=0;COUNT=9999"
)


def test_slow_rules_share_the_calendars_time_limit():
    with pytest.raises(BadPayload, match=r"more than 0\.3 s of processor time"):
        occurrences_in(calendar(*(SLOW.replace("Slow", name) for name in "ABCD")), *MARCH, "UTC", seconds=0.3)


def test_a_slow_rule_is_interrupted_and_costs_no_other():
    content = calendar(SLOW, event("Weekly", ROME, "RRULE:FREQ=WEEKLY"))
    found, problems = occurrences_in(content, *MARCH, "UTC", seconds=1.5)
    assert [item.entry.title for item in found] == ["Weekly"]
    assert problems == ["'Slow' cannot be read: its rule takes too long"]


def test_an_override_from_far_ahead_does_not_expand_all_that_lies_between():
    override = event("A", "RECURRENCE-ID;RANGE=THISANDFUTURE:30270331T000000Z", "DTSTART:20270331T120000Z")
    _, problems = events_in(calendar(event("A", "DTSTART:20270331T000000Z", "RRULE:FREQ=MINUTELY"), override), *MARCH)
    assert problems == ["'A' cannot be read: its rule repeats too often"]
