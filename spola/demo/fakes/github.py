"""A stand-in for GitHub: the few REST routes that Spola calls in the demo, and signed webhooks. Its git is real."""

import hmac
import itertools
import json
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import httpx

from spola.demo.fakes.loopback import Answer, Json, Request, deliver
from spola.demo.repository import MAIN, NAME, Repository
from spola.demo.transcript import SPOLA, Transcript

_LISTS = ("workflow_runs", "check_runs", "statuses")


def now() -> str:
    return datetime.now(UTC).isoformat()


@dataclass
class Pull:
    number: int
    url: str
    title: str
    branch: str
    created_at: str = field(default_factory=now)
    merged_at: str | None = None
    reviews: list[Json] = field(default_factory=list)
    notes: list[Json] = field(default_factory=list)

    @property
    def place(self) -> str:
        return f"PR #{self.number}"


class GitHubStandIn:
    def __init__(self, hooks: httpx.Client, transcript: Transcript, repository: Repository) -> None:
        self._hooks, self._transcript, self._repository = hooks, transcript, repository
        self.webhook_secret, self.url = secrets.token_hex(16), ""
        self.pulls: list[Pull] = []
        self._ids = itertools.count(1)
        self._about = {"full_name": NAME, "private": True, "default_branch": MAIN, "clone_url": str(repository.bare)}
        # By method and path, less /repos/OWNER/NAME. A handler takes what was given, then the pattern's groups.
        self.routes: dict[str, Callable[..., object]] = {
            "GET /user": lambda _: {"login": SPOLA},
            "GET ": lambda _: self._about,
            r"GET /collaborators/\w+/permission": lambda _: {"permission": "write"},
            "GET /git/ref/heads/(.+)": lambda _, branch: {"object": {"sha": repository.heads()[branch]}},
            # What the poller looks through at the start. All that happens later comes as a webhook.
            "GET /(?:issues|issues/comments|pulls/comments)": lambda _: [],
            "GET /(?:actions/runs|commits/.+/(?:check-runs|status))": lambda _: {key: [] for key in _LISTS},
            "GET /pulls": self._list,
            "POST /pulls": self._open,
            r"GET /pulls/(\d+)": lambda _, number: self._shaped(self._pull(number)),
            r"PATCH /pulls/(\d+)": self._retitle,
            r"GET /pulls/(\d+)/reviews": lambda _, number: self._pull(number).reviews,
            r"GET /pulls/(\d+)/comments": lambda _, number: self._pull(number).notes,
            r"POST /pulls/(\d+)/comments/(\d+)/replies": self._reply,
            r"POST /(?:issues|pulls)/(\d+)/(?:comments|reviews)": self._comment,
            r"POST /pulls/comments/\d+/reactions": lambda _: {},
        }

    def answer(self, request: Request) -> Answer:
        wanted = f"{request.method} {request.path.removeprefix(f'/repos/{NAME}')}"
        for pattern, handler in self.routes.items():
            if match := re.fullmatch(pattern, wanted):
                try:
                    return 201 if request.method == "POST" else 200, handler(request.given, *match.groups())
                except LookupError:
                    break
        return 404, {"message": "Not Found"}

    def send(self, event: str, sender: str, payload: Json) -> None:
        body = json.dumps(payload | {"repository": self._about, "sender": {"login": sender}}).encode()
        signature = hmac.new(self.webhook_secret.encode(), body, "sha256").hexdigest()
        deliver(self._hooks, "github", body, {"X-GitHub-Event": event, "X-Hub-Signature-256": f"sha256={signature}"})

    def review(self, pull: Pull, reviewer: str, notes: Sequence[tuple[str, int, str]]) -> list[Json]:
        """Each note is a path, a line and its words. As on GitHub, each comes as a webhook of its own."""
        review = self._said(reviewer, "") | {"state": "changes_requested", "submitted_at": now()}
        made = [
            self._said(reviewer, words) | {"path": path, "line": line, "pull_request_review_id": review["id"]}
            for path, line, words in notes
        ]
        pull.reviews.append(review)
        pull.notes += made
        around = {"pull_request": self._shaped(pull)}
        self.send("pull_request_review", reviewer, around | {"action": "submitted", "review": review})
        for note in made:
            self._transcript.add(pull.place, reviewer, f"{note['path']}:{note['line']}  {note['body']}")
            self.send("pull_request_review_comment", reviewer, around | {"action": "created", "comment": note})
        return made

    def merge(self, pull: Pull, by: str) -> None:
        self._repository.merge(pull.branch)
        pull.merged_at = now()
        self._transcript.add(pull.place, by, "merges it")
        self.send("pull_request", by, {"action": "closed", "pull_request": self._shaped(pull)})

    def _pull(self, number: str) -> Pull:
        return self.pulls[int(number) - 1]

    def _said(self, author: str, body: str) -> Json:
        return {"id": next(self._ids), "user": {"login": author}, "body": body, "created_at": now()}

    def _shaped(self, pull: Pull) -> Json:
        return {
            "id": pull.number, "number": pull.number, "html_url": pull.url, "title": pull.title, "user": {"login": SPOLA},
            "state": "closed" if pull.merged_at else "open", "merged_at": pull.merged_at, "closed_at": pull.merged_at,
            "created_at": pull.created_at, "updated_at": pull.merged_at or pull.created_at, "base": {"ref": MAIN},
            "head": {"ref": pull.branch, "sha": self._repository.heads()[pull.branch], "repo": self._about},
        }  # fmt: skip

    def _list(self, given: Json) -> list[Json]:
        branch = given.get("head", "").partition(":")[2]
        listed = [pull for pull in self.pulls if given.get("state") == "all" or not pull.merged_at]
        return [self._shaped(pull) for pull in listed if branch in ("", pull.branch)]

    def _open(self, given: Json) -> Json:
        number = len(self.pulls) + 1
        self.pulls.append(pull := Pull(number, f"{self.url}/{NAME}/pull/{number}", given["title"], given["head"]))
        self._transcript.add(pull.place, SPOLA, f"opens {'a draft' if given.get('draft') else 'it'}: {pull.title}")
        return self._shaped(pull)

    def _retitle(self, given: Json, number: str) -> Json:
        self._pull(number).title = given["title"]
        return self._shaped(self._pull(number))

    def _reply(self, given: Json, number: str, root: str) -> Json:
        pull = self._pull(number)
        note = {note["id"]: note for note in pull.notes}[int(root)]
        reply = self._said(SPOLA, given["body"]) | {"path": note["path"], "line": note["line"]}
        pull.notes.append(reply | {"in_reply_to_id": note["id"]})
        self._transcript.add(pull.place, SPOLA, f"↳ {note['path']}:{note['line']}  {_as_read(given['body'])}")
        return reply

    def _comment(self, given: Json, number: str) -> Json:
        self._transcript.add(self._pull(number).place, SPOLA, _as_read(given["body"]))
        return self._said(SPOLA, given["body"])


def _as_read(markdown: str) -> str:
    return re.sub(r"<!--.*?-->", "", markdown).strip()
