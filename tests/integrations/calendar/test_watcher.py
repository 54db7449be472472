"""Reminders from a feed on a loopback server, with an injected clock."""

import contextlib
import hashlib
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from config.errors import SpolaError
from config.settings import Workspace
from integrations.calendar.settings import Calendar
from integrations.calendar.watcher import CalendarWatcher, Feed
from store.intake import threads, triggers
from tests.doubles.flood import TOO_LARGE, TOO_SLOW, Flood
from tests.doubles.server import Double, Response
from tests.integrations.calendar.ics import alarm, calendar, event

REVIEW = event("Review", "DTSTART:20270104T100000Z", "DURATION:PT1H", "LOCATION:Room 2")


class Team(Double):
    """A test double of a calendar's server, and a watcher of it."""

    def __init__(self, database):
        super().__init__()
        self.database, self.content, self.seen = database, calendar(), 0
        self.restart()

    def handle(self, request):
        if "Chrome/" not in request.headers["user-agent"]:  # As Microsoft 365 does.
            return Response(b"Outlook is not supported on this browser.", 500)
        tag = hashlib.sha256(self.content).hexdigest()
        return Response(self.content, 304 if request.headers.get("if-none-match") == tag else 200, {"ETag": tag})

    def restart(self, **more):
        feed = {"channel": "C1", **(more if "path" in more else {"url": f"{self.url}/private-token.ics", **more})}
        chat = {"bot_token": "xoxb-unused", "signing_secret": "unused", "api_url": self.url}
        settings = Workspace(slack=chat, calendars={"team": feed}, time_zone="Europe/Rome")
        self.watcher = CalendarWatcher(self.database, "acme", settings, "team", lambda: self.now)

    def poll(self, time, day=4):
        """The first lines of the reminders that are new."""
        self.now = datetime.fromisoformat(f"2027-01-{day:02} {time}").replace(tzinfo=UTC)
        self.watcher.poll()
        return self.fresh()

    def fresh(self):
        with self.database.tx("acme") as tx:
            stored = triggers.latest(tx, 100)[::-1]
        fresh, self.seen = stored[self.seen :], len(stored)
        return [item.text.splitlines()[0] for item in fresh]


@pytest.fixture
def team(database, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    double = Team(database)
    yield double
    double.close()
    assert double.violations == []


def test_a_reminder_comes_once_at_the_lead_time_in_its_channel(team):
    team.content = calendar(REVIEW, event("Doctor", "DTSTART:20270104T100000Z", "CLASS:PRIVATE"))
    assert team.poll("09:49") == []
    assert team.poll("09:50") == ["Reminder: Review: Mon 2027-01-04 10:00 UTC"]
    assert len(team.log) == 1
    assert team.poll("09:55") == []
    assert "if-none-match" in team.log[1].headers
    team.restart()
    assert team.poll("09:56") == team.poll("10:30") == []
    with team.database.tx("acme") as tx:
        (reminder,) = triggers.latest(tx, 9)
        assert threads.get(tx, reminder.thread_id).address == {"channel": "C1"}
    assert "Where: Room 2" in reminder.text


def test_alarms_take_the_place_of_the_lead_time_unless_they_are_turned_off(team):
    alarms = [alarm(f"TRIGGER:-PT{minutes}M") for minutes in (60, 30, 30)]
    team.content = calendar(event("Review", "DTSTART:20270104T100000Z", "RRULE:FREQ=DAILY", *alarms))
    assert [len(team.poll(time)) for time in ("08:59", "09:00", "09:29", "09:30", "09:50", "12:00")] == [
        0,
        1,
        0,
        1,
        0,
        0,
    ]
    team.restart(alarms=False, lead="5m")
    assert [len(team.poll(time, day=5)) for time in ("09:30", "09:55")] == [0, 1]


def test_a_whole_day_is_announced_in_the_teams_morning(team):
    team.content = calendar(event("Freeze", "DTSTART;VALUE=DATE:20270104"))
    assert team.poll("07:59") == []
    assert team.poll("08:00") == ["Reminder: Freeze: Mon 2027-01-04, all day"]


def test_a_moved_event_is_announced_at_its_new_time_only(team):
    team.content = calendar(REVIEW)
    team.poll("09:00")
    team.content = calendar(event("Review", "DTSTART:20270104T110000Z"))
    assert team.poll("09:50") == []
    assert team.poll("10:50") == ["Reminder: Review: Mon 2027-01-04 11:00 UTC"]


def test_t2_after_downtime_a_series_catches_up_once_marked_late(team):
    team.content = calendar(event("Check", "DTSTART:20270104T060000Z", "RRULE:FREQ=HOURLY"), REVIEW)
    assert team.poll("07:30") == []
    team.restart()
    assert team.poll("12:30") == [
        "Late reminder: Review: Mon 2027-01-04 10:00 UTC",
        "Late reminder: Check: Mon 2027-01-04 12:00 UTC",
    ]


@pytest.mark.parametrize(
    ("answer", "cause"), [(Response(b"", 404), "answered 404"), (Response(b"<html>"), "not an iCalendar file")]
)
def test_reminders_go_on_while_the_feed_fails_and_its_address_stays_secret(team, answer, cause):
    team.content = calendar(REVIEW)
    team.poll("09:00")
    team.before = lambda request: answer
    with pytest.raises(SpolaError, match=cause) as failure:
        team.poll("09:50")
    assert "private-token" not in str(failure.value)
    assert len(team.fresh()) == 1
    team.before = lambda request: None
    assert team.poll("09:51") == []


def test_d4_a_feed_is_read_only_up_to_a_size_and_a_deadline(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with contextlib.closing(Flood()) as flood:
        for paths, seconds, cause in ((TOO_LARGE, 60, "larger than 25 MB"), (TOO_SLOW, 0.2, r"more than 0\.2 s")):
            for path in paths:
                with pytest.raises(SpolaError, match=cause):
                    Feed(Calendar(url=f"{flood.url}/{path}"), seconds).read()


def test_a_file_is_read_like_a_feed(team, tmp_path):
    team.restart(path=tmp_path / "team.ics")
    with pytest.raises(SpolaError, match=r"team\.ics: No such file"):
        team.poll("09:00")
    (tmp_path / "team.ics").write_bytes(calendar(REVIEW))
    assert len(team.poll("09:50")) == 1


@pytest.mark.parametrize(
    ("given", "cause"),
    [({}, "either url or path"), ({"url": "http://calendar.example/a"}, "https://"), ({"path": "a.ics"}, "absolute")],
)
def test_wrong_settings_name_their_cause(given, cause):
    with pytest.raises(ValidationError, match=cause):
        Calendar(**given)


def test_webcal_means_https():
    assert Calendar(url="webcal://calendar.example/a").url.get_secret_value() == "https://calendar.example/a"


def test_an_entry_that_cannot_be_read_is_reported_and_the_others_go_on(team):
    team.content = calendar(REVIEW, event("Odd", "DTSTART:soon"))
    with pytest.raises(SpolaError, match=r"cannot be read.*Odd"):
        team.poll("09:51")
    assert len(team.fresh()) == 1
