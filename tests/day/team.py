"""The team's side of the day: each event as its service would deliver it, and all that Spola has said there."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from tests.day.plan import DIRECT, HOME
from tests.doubles import github_shapes as shapes
from tests.doubles.github import REPO
from tests.doubles.github_people import People, unmarked
from tests.doubles.mail import letter
from tests.doubles.slack import BOT_ID, MENTION
from tests.integrations.calendar import ics


@dataclass(frozen=True)
class Happened:
    deliver: Callable
    place: str  # Where an answer belongs.
    source: str  # Of its Trigger.
    words: str  # Which its Trigger holds, and no other.
    link: str | None = None  # What a person would give to `spola why`.


@dataclass(frozen=True)
class Post:
    place: str
    text: str


class Team:
    def __init__(self, world, account, smtp):
        self._world, self._account, self._smtp = world, account, smtp
        self._people, self._meetings, self.key = People(world), [], None
        self._feed = world.folder / "team.ics"
        self._feed.write_bytes(ics.calendar())
        self._people.push("feature", {"feature.txt": "A colleague's work."})
        world.workspace["calendars"] = {"team": {"path": str(self._feed), "poll_interval": "1s"}}
        world.workspace["slack"]["home_channel"] = HOME

    def do(self, event):
        """It now stands at its service. Spola has not been told."""
        return getattr(self, f"_{event.source}")(event)

    def _slack(self, event):
        addressed = event.kind in ("mention", "runaway") and event.channel != DIRECT
        user = "U0GUEST" if event.kind == "guest" else "U0MEMBER"
        message = self._world.slack.write(f"{MENTION} {event.text}" if addressed else event.text, user, event.channel)
        link = f"https://team.example/archives/{event.channel}/p{message['ts'].replace('.', '')}"
        deliver = partial(self._world.deliver, self._world.slack.envelope(message))
        return Happened(deliver, f"{event.channel}/{message['ts']}", "slack", event.name, link)

    def _github(self, event):
        github, text = self._world.github, f"@spola {event.text}" if event.is_request else event.text
        if event.kind == "issue":
            item = github.add_item("maintainer", title="A thought", body=text)
            shaped = github.shape(shapes.issue, item)
            hook, link = self._people.hook("issues", "opened", issue=shaped), shaped["html_url"]
        else:
            topic = f"The topic of {event.name.upper()}" if event.is_request else "The plans"
            item = next((issue for issue in github.issues if issue["title"] == topic), None)
            item = item or github.add_item("colleague", title=topic, body="Let us talk.")
            comment = github.add(github.comments, on=item, user="maintainer", body=text)
            hook = self._people.comment_hook(comment)
            link = f"{github.shape(shapes.issue, item)['html_url']}#issuecomment-{comment['id']}"
        return Happened(partial(self._people.deliver, hook), f"#{item['number']}", "github", event.name, link)

    def _ci(self, event):
        """Only a red build of the default branch is a request."""
        branch = "main" if event.is_request or event.kind == "recovery" else "feature"
        failed = event.is_request or (branch != "main" and int(event.name[2:]) % 3 == 0)
        result, log = "failure" if failed else "success", f"FAILED check.py::test_total - AssertionError: {event.text}"
        if event.kind == "actions":
            run = self._people.build(branch, result, log)
            hook = self._people.build_hooks(run)[-1]
            link = hook[1]["workflow_run"]["html_url"]
            return Happened(partial(self._people.deliver, hook), HOME, "github", link, link)
        build = {"repo": REPO, "branch": branch, "status": result, "name": "Nightly", "id": event.name, "log": log}
        body = json.dumps(build | {"url": f"https://ci.example/{event.name}"})

        def deliver():
            headers = {"Authorization": f"Bearer {self.key}"}
            self._world.http.post("/hooks/acme/ci", content=body, headers=headers).raise_for_status()

        return Happened(deliver, HOME, "ci", event.name)

    def _mail(self, event):
        kinds = {"stranger": {"sender": "stranger@other.example"}, "away": {"Auto_Submitted": "auto-replied"}}
        mail = letter(event.text, **kinds.get(event.kind, {}))
        return Happened(partial(self._account.put, mail), str(mail["Message-ID"]), "email", event.name)

    def _add_to_feed(self, entry):
        self._meetings.append(entry)
        (fresh := self._feed.with_suffix(".new")).write_bytes(ics.calendar(*self._meetings))
        fresh.replace(self._feed)

    def _calendar(self, event):
        """It begins within the calendar's lead time, so its reminder is due at once."""
        start = datetime.now(UTC) + timedelta(minutes=9)
        entry = ics.event(f"Meeting {event.name}", f"DTSTART:{start:%Y%m%dT%H%M%SZ}")
        return Happened(partial(self._add_to_feed, entry), HOME, "calendar", event.name)

    def posts(self):
        """A mail that is sent again after a crash keeps its Message-ID, and a mailbox shows it once."""
        slack, github = self._world.slack, self._world.github
        comments, mails = github.ours(github.comments), {mail["Message-ID"]: mail for mail in self._smtp.mails}
        return [
            *(
                Post(HOME if m["channel"] == HOME else f"{m['channel']}/{m.get('thread_ts')}", m["text"])
                for m in slack.messages
                if m.get("bot_id") == BOT_ID
            ),
            *(Post(f"#{c['on']['number']}", text) for c, text in zip(comments, unmarked(comments), strict=True)),
            *(Post("a new issue", issue["body"]) for issue in github.ours(github.issues)),
            *(Post(mail["References"].split()[0], mail.get_body(["plain"]).get_content()) for mail in mails.values()),
        ]
