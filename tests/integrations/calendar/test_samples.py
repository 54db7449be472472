"""Real exports. Every expected value is worked out from the file's own lines."""

from datetime import UTC, datetime

import pytest

from integrations.calendar.parse import events_in


def on(title, time, *days):
    return [(f"{day}T{time}", title) for day in days]


SAMPLES = [
    ("apple.tentative", "2022-01-01", "2023-01-01", [
        ("2022-07-04T23:00+00:00", "Tentative"), ("2022-07-05T09:00-07:00", "Confirmed"),
        ("2022-07-07T09:00-07:00", "No Status")]),
    ("apple.todo-freebusy-alarms", "1990-01-01", "2030-01-01", [
        ("2002-10-28T14:00-08:00", "Coffee with Jason"), ("2002-11-27T12:00-08:00", "Code Review"),
        ("2002-12-16T20:00-08:00", "Dinner with T")]),
    ("apple.us-holidays", "2009-01-01", "2009-02-03", [
        ("2009-01-01T00:00+00:00", "New Year's Day"), ("2009-01-19T00:00+00:00", "Martin Luther King, Jr. Day"),
        ("2009-02-02T00:00+00:00", "Groundhog Day")]),
    ("exchange.all-day-moved", "2026-02-01", "2026-03-04",
        on("Exchange Recurring Test", "00:00+00:00", "2026-02-19", "2026-02-24", "2026-02-27", "2026-03-03")),
    # Its UNTIL is the midnight that begins 18 August in the author's zone.
    ("exchange.all-day-moved", "2026-08-12", "2027-01-01",
        on("Exchange Recurring Test", "00:00+00:00", "2026-08-13", "2026-08-18")),
    ("exchange.cdo-recurring", "2015-07-17", "2016-01-01",
        on("Sprint 25 Daily Standup", "10:00+02:00", "2015-07-17", "2015-07-20", "2015-07-21", "2015-07-22")),
    ("exchange.owa", "2020-10-01", "2020-11-07", [
        ("2020-10-28T13:30+11:00", "TEST Syd"), ("2020-10-28T13:30-04:00", "TEST"),
        ("2020-11-02T13:30-05:00", "TEST 3"), *on("TEST2", "13:30-05:00", "2020-11-02", "2020-11-05", "2020-11-06")]),
    ("exchange.time-zones", "2020-09-10", "2020-09-11", [
        ("2020-09-10T09:00+02:00", "Log Yesterday's Jira time"), ("2020-09-10T09:00+02:00", "test"),
        ("2020-09-10T12:00-07:00", "Not the actual summary either")]),
    ("exchange.time-zones", "2020-09-03", "2020-09-04", [("2020-09-03T09:00+02:00", "Log Yesterday's Jira time")]),
    ("exchange.time-zones", "2021-03-09", "2022-01-01", [
        ("2021-03-09T09:00+01:00", "Log Yesterday's Jira time"),
        ("2021-03-09T12:00-08:00", "Not the actual summary either")]),
    ("exchange.windows-tzid", "2024-01-01", "2025-01-01", [("2024-10-28T17:00-04:00", "Anonymous Test Event for TZID")]),
    ("google.alarms", "2024-01-01", "2025-01-01", [("2024-10-04T18:15+00:00", "event with alarms")]),
    ("google.biweekly-exdate", "2017-07-01", "2017-08-16", [
        *on("Example of comma-separated exdates", "09:00-05:00", "2017-07-03", "2017-07-31"),
        *on("Example of exdate with bad times", "14:00+00:00", "2017-08-14", "2017-08-15")]),
    ("google.moved-instance-kiev", "2016-01-01", "2017-01-01", [
        ("2016-08-25T14:00+03:00", "repeated"), ("2016-08-26T14:00+03:00", "bla bla"),
        *on("repeated", "14:00+03:00", "2016-08-27", "2016-08-28")]),
    ("google.overrides", "2009-08-01", "2009-09-01", [
        ("2009-08-17T11:00+00:00", "Breakfast at Tiffany's"), ("2009-08-19T06:30-04:00", "Repeater Event"),
        ("2009-08-21T09:00-04:00", "Breakfast at Tims"), ("2009-08-26T06:30-04:00", "Repeater Event"),
        *on("Breakfast at Tims", "08:30-04:00", "2009-08-27", "2009-08-31")]),
    ("google.recurring-location", "2016-10-01", "2016-11-01", [
        ("2016-10-28T14:00+02:00", "Daily Sync"), ("2016-10-31T14:00+01:00", "Daily Sync")]),
    ("mozilla.recurring-alarm-exdate", "1997-01-01", "2000-01-01", [
        *on("Test event", "09:00-05:00", "1998-02-13", "1998-03-13", "1998-11-13"),
        ("1999-08-13T09:00-04:00", "Test event")]),
    ("outlook.line-folds-alarm", "2009-01-01", "2010-01-01", [
        ("2009-06-21T00:00+00:00", "Example Calendar Export that Blows Up DDay.iCal")]),
    ("outlook.recurring", "2008-03-20", "2008-04-20", [
        ("2008-03-27T17:00+01:00", "NIP"), ("2008-04-10T17:00+02:00", "NIP")]),
    ("thunderbird.alarms", "2024-01-01", "2025-01-01", [("2024-10-23T15:00+01:00", "event with alarms")]),
]  # fmt: skip


def read(shared, name, start="1990-01-01", end="2025-01-01"):
    days = (datetime.fromisoformat(day).replace(tzinfo=UTC) for day in (start, end))
    events, problems = events_in((shared / "ics" / f"{name}.ics").read_bytes(), *days)
    assert problems == []
    return events


@pytest.mark.parametrize(("name", "start", "end", "expected"), SAMPLES, ids=[f"{row[0]} {row[1]}" for row in SAMPLES])
def test_a_sample_gives_its_occurrences(shared, name, start, end, expected):
    assert [
        (event.at.isoformat(timespec="minutes"), event.title) for event in read(shared, name, start, end)
    ] == expected


def test_every_sample_has_expected_values(shared):
    assert {file.stem for file in (shared / "ics").glob("*.ics")} == {row[0] for row in SAMPLES}


@pytest.mark.parametrize(
    ("name", "alarms"),
    [
        ("google.alarms", ["2024-10-04T18:00", "2024-10-04T18:01", "2024-10-04T18:05"]),
        ("thunderbird.alarms", ["2024-10-23T13:15", "2024-10-23T13:45"]),
        ("outlook.line-folds-alarm", ["2009-06-20T06:00"]),
        ("mozilla.recurring-alarm-exdate", ["1998-02-11T14:00"]),
        ("apple.todo-freebusy-alarms", ["2002-10-27T22:00"]),
    ],
)
def test_a_sample_gives_its_alarms(shared, name, alarms):
    assert list(read(shared, name)[0].data.alarms) == [f"{at}:00+00:00" for at in alarms]


def test_folded_and_escaped_text_is_whole(shared):
    (event,) = read(shared, "outlook.line-folds-alarm")
    assert (event.author, event.author_name) == ("some.attendee@somewhere.com", "Event Organizer")
    assert "Wraps Over Several Lines" in event.text
    assert "\nKOD 180103; 1 x poj. 10l\n" in read(shared, "outlook.recurring")[0].text
