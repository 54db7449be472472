"""Public Slack payloads. Each expected value was read from its file."""

import json
from datetime import datetime

import pytest

ARCHIVE = "https://jadeapptesting.slack.com/archives/C043YJGBY49/"
MPIM = "One cannot programmatically detect the difference between `message.mpim` and `message.groups`."
CIRCLE = (
    "CircleCI job failed.\nJob Failed. :red_circle:\n*Job*: something\n*Project*: something\n*Branch*: master\n"
    "*Author*: someone\n*Mentions*: @someone\nView Job (https://circleci.com/gh/aaaaaaaaaaaaaaaaaaa/aaaaaaaaaaa/000000)"
)
GITHUB = "Issue created by ldub (https://github.com/ldub)\n#2 test issue 2 (https://github.com/myorg/myrepo/issues/2)\nanother oneeeee"

# name: (kind, author, automated, seconds since the epoch, text)
EXPECTED = {
    "app_home_opened.none.messages-tab": None,
    "channel_left.none.channel": None,
    "member_joined_channel.none.channel": None,
    "message.channel_join.channel": None,
    "app_mention.none.channel": ("message", "U00FAKEUSER1", False, 1772518347, "@U00FAKEBOT01 test"),
    "app_mention.none.other-workspace": ("message", "U0A8WUV28QM", False, 1770676954, "@U0A9G5N5URZ testing"),
    "app_mention.none.with-file": (
        "message", "U00FAKEUSER2", False, 1770241970, "@U00FAKEBOT01 [AI] I don't really understand this explanation.",
    ),
    "message.bot_message.channel": (
        "message", "B07JWPS5Y5S", True, 1724955010, "https://myworkspace.slack.com/archives/C07KTH1T4CQ/p1724954997876929",
    ),
    "message.file_share.email": ("message", "USLACKBOT", True, 1671217113, "Subject: meow\nmeow"),
    "message.file_share.im": ("message", "U043H11ES4V", False, 1670631527, "message message message"),
    "message.message_changed.by-bot": ("edit", "BXXXXXXXXXX", True, 1701743154, "edited message"),
    "message.message_changed.edit": (
        "edit", "U043H11ES4V", False, 1663969334, f"{ARCHIVE}p1663966292304369\n[forwarded from jadel] asdfhlkfasdlhsdf",
    ),
    "message.message_deleted.channel": ("delete", "U043H11ES4V", False, 1663969383, ""),
    "message.none.bot-in-thread": ("message", "U0442US8QGH", True, 1664216870, "TEST"),
    "message.none.channel": ("message", "U043H11ES4V", False, 1663966382, "dgsfklsdgf"),
    "message.none.circleci-bot": ("message", "U04130YGVK8", True, 1671046987, CIRCLE),
    "message.none.forwarded": ("message", "U05JAA9EN4T", False, 1724952300, "[forwarded from lev] 123"),
    "message.none.github-bot": ("message", "U07M725KAD7", True, 1725998548, GITHUB),
    "message.none.im-2026": ("message", "U0ADXQT6CRW", False, 1771442483, "hello hello"),
    "message.none.im": ("message", "U043H11ES4V", False, 1664408649, "test"),
    "message.none.link": ("message", "U043H11ES4V", False, 1663978925, f"{ARCHIVE}p1663961604007869"),
    "message.none.mentions-bot": ("message", "U00FAKEUSER1", False, 1767406613, "@U00FAKEBOT01 AI What is love?"),
    "message.none.mpim": ("message", "U2147483697", False, 1355517523, "Let's make a pact."),
    "message.none.private-channel": ("message", "U2147483697", False, 1355517523, MPIM),
    "message.none.rich-text": (
        "message", "U043H11ES4V", False, 1670625739, "#general :cat: @U043H11ES4V https://google.com text text text",
    ),
    "message.none.share-no-text": ("message", "U043H11ES4V", False, 1668537593, "[forwarded from jadel] blahblahblahblahblah"),
    "message.none.thread-reply": ("message", "U00FAKEUSER1", False, 1767406631, "Who are you?"),
    "reaction_added.none.no-event-id": ("reaction", "U00FAKEUSER1", False, 1767326140, ":+1:"),
}  # fmt: skip


def test_every_sample_gives_the_right_trigger_or_none(shared, world):
    assert {file.stem for file in (shared / "slack").iterdir()} == set(EXPECTED)
    for name, expected in EXPECTED.items():
        found = [
            (t["kind"], t["author"], t["automated"], int(datetime.fromisoformat(t["at"]).timestamp()), t["text"])
            for t in world.json("inspect", shared / "slack" / f"{name}.json")
        ]
        assert found == ([expected] if expected else []), name


def test_x3_an_alerts_words_are_found_inside_its_attachments_blocks(world):
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": "checkout 5xx above 4% &amp; rising"}}]
    alert = world.slack.write(
        "", bot_id="B0ALERT", attachments=[{"fallback": "[no preview available]", "blocks": blocks}]
    )
    (world.folder / "alert.json").write_text(json.dumps(world.slack.envelope(alert)), encoding="utf-16")
    assert [trigger["text"] for trigger in world.json("inspect", "alert.json")] == ["checkout 5xx above 4% & rising"]


@pytest.mark.parametrize(
    ("content", "code", "cause"), [(None, 2, "No such file"), ("{", 1, "not valid JSON"), ("[1]", 1, "JSON object")]
)
def test_a_file_that_is_no_payload_gets_its_cause(world, content, code, cause):
    if content:
        (world.folder / "bad.json").write_text(content)
    assert cause in world.run("inspect", "bad.json", code=code)
