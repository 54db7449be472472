"""Outbox rows as GitHub comments, reviews, reactions and reruns. A hidden marker lets a retry find what was sent."""

import re
from datetime import UTC, timedelta
from itertools import count, islice

from integrations.github.api import LONGEST_BODY, GitHubApi
from integrations.github.rest import Json
from ports.errors import ServiceError
from store.intake import threads
from work.delivery import long_posts
from work.delivery.delivery import Delivery

_CODE_OR_MENTION = re.compile(r"(```.*?```|`[^`\n]*`)|(?<![\w/])@(?=[\w-]+)", re.DOTALL)
_CLOCKS_APART = timedelta(hours=1)
MOST_COMMENTS = 4
_READ = (MOST_COMMENTS + 1) * LONGEST_BODY  # Enough of a text to tell that it does not fit.


def unpinging(text: str) -> str:
    """Words that a model wrote must not notify people or teams, or command other bots."""
    return _CODE_OR_MENTION.sub(lambda match: match[1] or "@\u200b", text)


class GitHubSender:
    def __init__(self, api: GitHubApi) -> None:
        self._api = api

    def __call__(self, delivery: Delivery) -> Json:
        row = delivery.row
        match row.kind:
            case "say":
                return self._say(delivery)
            case "review":
                return self._review(delivery)
            case "rerun":
                self._rerun(delivery)
            case "receipt":
                self._api.call(
                    delivery.thread.address["repo"],
                    "POST",
                    f"{row.payload['path']}/reactions",
                    body={"content": "eyes"},
                )
        return {}

    def _once(self, delivery: Delivery, repo: str, listing: str, path: str, body: Json) -> Json:
        """`body` ends on its marker."""
        marker, earliest = body["body"].rpartition("\n")[2], (delivery.row.created_at - _CLOCKS_APART).astimezone(UTC)
        recent = {} if listing.endswith("/reviews") else {"since": f"{earliest:%Y-%m-%dT%H:%M:%SZ}"}
        earlier = self._api.listed(repo, listing, **recent) if delivery.uncertain else iter(())
        found = next((item for item in earlier if marker in (item.get("body") or "")), None)
        return dict(found or self._api.call(repo, "POST", path, body=body))

    def _say(self, delivery: Delivery) -> Json:
        repo, number, payload = delivery.thread.address["repo"], delivery.thread.address["number"], delivery.row.payload
        bodies = _bodies(delivery, payload["text"])
        if number is not None:
            return self._comments(delivery, repo, number, bodies, list(delivery.row.result.get("posted", [])))
        # A build has no conversation. Only what needs a person is worth an issue.
        if "issue" not in payload:
            return {}
        issue = self._once(delivery, repo, "/issues", "/issues", {"body": bodies[0], "title": payload["issue"][:250]})
        place = threads.on_github(repo, issue["number"], delivery.thread.audience)
        delivery.save({"opened": {"key": place.key, "address": place.address}, "posted": [issue["id"]]})
        return self._comments(delivery, repo, issue["number"], bodies, [issue["id"]])

    def _comments(self, delivery: Delivery, repo: str, number: int, bodies: list[str], posted: list[int]) -> Json:
        """Posts the bodies that follow those already `posted`."""
        for body in bodies[len(posted) :]:
            posted.append(self._comment(delivery, repo, number, {"body": body})["id"])
            if len(posted) < len(bodies):
                delivery.save({"posted": posted})
        return {"id": posted[0], "posted": posted}

    def _comment(self, delivery: Delivery, repo: str, number: int, body: Json) -> Json:
        if root := delivery.about.thread_id == delivery.thread.id and delivery.about.detail.get("note_root"):
            try:
                path = f"/pulls/{number}/comments"
                return self._once(delivery, repo, path, f"{path}/{root}/replies", body)
            except ServiceError as error:
                if not error.lasting:  # Where the note is gone, the answer goes to the conversation.
                    raise
        path = f"/issues/{number}/comments"
        return self._once(delivery, repo, path, path, body)

    def _review(self, delivery: Delivery) -> Json:
        """What does not fit into the review's body follows it as comments."""
        row, payload = delivery.row, delivery.row.payload
        repo, path = payload["repo"], f"/pulls/{payload['number']}/reviews"
        review = {"event": "COMMENT"} | ({"commit_id": payload["commit_id"]} if payload["commit_id"] else {})
        notes = [note | {"body": unpinging(note["body"]), "side": "RIGHT"} for note in payload["comments"]]
        if not row.result.get("notes_in_body"):
            bodies = _bodies(delivery, payload["body"])
            try:
                sent = self._once(delivery, repo, path, path, review | {"body": bodies[0], "comments": notes})
            except ServiceError as error:
                if error.code != "422" or not error.lasting:
                    raise
                delivery.save({"notes_in_body": True})
            else:
                return self._comments(delivery, repo, payload["number"], bodies, [sent["id"]])
        # One note that is outside the diff, or too long, fails the whole review, so they all go into its body.
        bodies = _bodies(delivery, row.text)
        sent = self._once(delivery, repo, path, path, {"event": "COMMENT", "body": bodies[0]})
        return self._comments(delivery, repo, payload["number"], bodies, [sent["id"]])

    def _rerun(self, delivery: Delivery) -> None:
        repo, run, attempt = (delivery.row.payload[key] for key in ("repo", "run", "attempt"))
        now = self._api.optional(repo, f"/actions/runs/{run}") if delivery.uncertain else None
        if not (now and now.get("run_attempt", 1) > attempt):
            self._api.call(repo, "POST", f"/actions/runs/{run}/rerun-failed-jobs")


def _bodies(delivery: Delivery, text: str) -> list[str]:
    """The comments for a text, each ending on its marker. GitHub's API takes no file, so a longer text is pointed to."""
    parts = list(islice(long_posts.pieces(unpinging(text[:_READ]), LONGEST_BODY), MOST_COMMENTS + 1)) or [""]
    if len(parts) > MOST_COMMENTS:
        parts = [long_posts.shortened(text, f"{delivery.command} prints the whole.")]
    marks = (delivery.row.id + (f"_{index}" if index else "") for index in count())
    # A cut can move a mention out of the code that it stood in.
    return [f"{unpinging(part)}\n\n<!-- spola:{mark} -->" for part, mark in zip(parts, marks, strict=False)]
