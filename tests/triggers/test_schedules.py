"""Schedules and calendars through the installed daemon, with a scripted model (a test double)."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.doubles.model import call, dispatch, steps
from tests.integrations.calendar.ics import calendar, event
from tests.world import DONE, FIX, PUBLISH, until


def posts_with(world, words):
    return until(lambda: [m for m in world.slack.messages if m.get("bot_id") and words in m["text"]])


def test_t3_a_reminder_asked_in_slack_uses_the_zone_of_the_askers_profile(world):
    world.workspace["time_zone"] = "Europe/Rome"
    world.slack.users["U0MEMBER"]["tz"] = "America/Denver"
    tomorrow = datetime.now(ZoneInfo("America/Denver")).date() + timedelta(days=1)
    world.model.router = lambda prompt: [
        call("schedule", trigger=prompt.batch[0].id, action="reminder", when=when, text=text)
        for when, text in ((f"{tomorrow}T09:00", "Renew the certificate"), ("in 1s", "Stretch"))
    ]
    thread = world.start().mention("remind me tomorrow at 9 to renew the certificate, and in a second to stretch")

    world.posted(thread, f"{tomorrow} 09:00 America/Denver")
    world.posted(thread, "Reminder for Member One: Stretch")
    world.settle()
    (waiting,) = world.json("schedules")
    assert (waiting["time_zone"], waiting["next_runs"][0][:16]) == ("America/Denver", f"{tomorrow}T09:00")
    assert len(world.model.prompts) == 1


def test_a_task_from_the_terminal_becomes_a_pull_request_under_its_mandate(world):
    world.model.other = lambda prompt: call("pattern", when="0 9 * * 1-5")
    world.model.router, world.model.worker = dispatch, steps(FIX, PUBLISH, DONE)
    options = ("--repo", "acme/shop", "--agent", "coder", "--channel", "C0OPS", "--time-zone", "asia/tokyo")
    made = world.json("schedules", "add", "every weekday at 9", "Fix the total", *options)
    assert (made["pattern"], made["time_zone"]) == ("0 9 * * 1-5", "Asia/Tokyo")
    assert [at[10:] for at in made["next_runs"]] == ["T09:00:00+09:00"] * 3
    assert "every weekday at 9" in world.model.asked("other")[0].text

    assert world.json("schedules", "pause", made["id"])["state"] == "paused"
    run = world.json("schedules", "run", made["id"])
    world.start()
    assert posts_with(world, "/pull/1")[0]["channel"] == "C0OPS"
    assert world.sql("select mandate -> 'repos' from workers") == [["acme/shop"]]
    assert run["trigger"] in world.run("schedules", "show", made["id"])
    world.run("schedules", "remove", made["id"])
    assert "is removed" in world.run("schedules", "resume", made["id"], code=1)
    assert world.json("schedules", "list") == []


@pytest.mark.processes
def test_add_refuses_what_is_wrong_and_stores_nothing(world):
    world.env["TZ"] = "Europe/Rome"
    assert "bad hour" in world.run("schedules", "add", "0 25 * * *", "Check", code=2)
    assert "no agent 'poet'" in world.run("schedules", "add", "@daily", "Check", "--agent", "poet", code=2)
    assert world.model.prompts == []
    world.model.other = lambda prompt: call("pattern", when="2001-01-01T09:00")
    assert "09:00 Europe/Rome has passed" in world.run("schedules", "add", "long ago", "Check", code=2)
    world.model.other = lambda prompt: "That names no time."
    assert "That names no time." in world.run("schedules", "add", "whenever", "Check", code=2)
    assert world.json("schedules", "--all") == []


def test_a_calendars_reminder_is_posted_by_code_and_sets_off_a_schedule(world):
    soon = datetime.now(UTC) + timedelta(minutes=5)
    file = world.folder / "team.ics"
    file.write_bytes(calendar(event("Broken"), event("Release 2.0", f"DTSTART:{soon:%Y%m%dT%H%M%SZ}")))
    world.workspace["calendars"] = {"team": {"path": str(file), "channel": "C0TEAM"}}
    world.run("schedules", "add", "on calendar.reminder release", "Freeze main", "--remind", "--channel", "C0OPS")
    world.start()

    assert [post["channel"] for post in posts_with(world, "Reminder: Release 2.0")] == ["C0TEAM"]
    assert [post["channel"] for post in posts_with(world, "Freeze main")] == ["C0OPS"]
    assert world.model.prompts == []
    until(lambda: "'Broken' cannot be read" in world.log)
