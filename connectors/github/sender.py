"""Outbox rows as GitHub comments, reviews, reactions and reruns. A hidden marker lets a retry find what was sent."""

import re
from collections.abc import Iterable

from connectors.delivery import Delivery
from connectors.errors import ServiceError
from connectors.github.api import LONGEST_BODY, GitHubApi
from connectors.github.rest import Json
from store import threads

_CODE_OR_MENTION = re.compile(r"(```.*?```|`[^`\n]*`)|(?<![\w/])@(?=[\w-]+)", re.DOTALL)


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

    def _marked(self, delivery: Delivery, text: str) -> str:
        text = unpinging(text)
        cut = "\n\n(cut: it is too long for GitHub)" if len(text) > LONGEST_BODY else ""
        return f"{text[:LONGEST_BODY]}{cut}\n\n<!-- spola:{delivery.row.id} -->"

    def _once(self, delivery: Delivery, repo: str, listing: str, path: str, body: Json) -> Json:
        earlier: Iterable[Json] = self._api.listed(repo, listing) if delivery.uncertain else ()
        found = next((item for item in earlier if f"spola:{delivery.row.id} " in (item.get("body") or "")), None)
        return dict(found or self._api.call(repo, "POST", path, body=body))

    def _say(self, delivery: Delivery) -> Json:
        repo, number, payload = delivery.thread.address["repo"], delivery.thread.address["number"], delivery.row.payload
        body = {"body": self._marked(delivery, payload["text"])}
        if number is None:
            # A build has no conversation. Only what needs a person is worth an issue.
            if "issue" in payload:
                issue = self._once(delivery, repo, "/issues", "/issues", body | {"title": payload["issue"][:250]})
                place = threads.on_github(repo, issue["number"], delivery.thread.audience)
                delivery.save({"opened": {"key": place.key, "address": place.address}})
            return {}
        if root := delivery.about.thread_id == delivery.thread.id and delivery.about.detail.get("note_root"):
            try:
                path = f"/pulls/{number}/comments"
                return {"id": self._once(delivery, repo, path, f"{path}/{root}/replies", body)["id"]}
            except ServiceError as error:
                if not error.lasting:  # Where the note is gone, the answer goes to the conversation.
                    raise
        path = f"/issues/{number}/comments"
        return {"id": self._once(delivery, repo, path, path, body)["id"]}

    def _review(self, delivery: Delivery) -> Json:
        payload = delivery.row.payload
        repo, path = payload["repo"], f"/pulls/{payload['number']}/reviews"
        review = {"event": "COMMENT"} | ({"commit_id": payload["commit_id"]} if payload["commit_id"] else {})
        notes = [note | {"body": unpinging(note["body"]), "side": "RIGHT"} for note in payload["comments"]]
        try:
            sent = self._once(
                delivery,
                repo,
                path,
                path,
                review | {"body": self._marked(delivery, payload["body"]), "comments": notes},
            )
        except ServiceError as error:
            if error.code != "422":
                raise
            # One note outside the diff fails the whole review, so they all go into its body.
            text = "\n\n".join(
                [payload["body"], *(f"`{n['path']}:{n['line']}`: {n['body']}" for n in payload["comments"])]
            )
            sent = self._api.call(repo, "POST", path, body={"event": "COMMENT", "body": self._marked(delivery, text)})
        return {"id": sent["id"]}

    def _rerun(self, delivery: Delivery) -> None:
        repo, run, attempt = (delivery.row.payload[key] for key in ("repo", "run", "attempt"))
        now = self._api.optional(repo, f"/actions/runs/{run}") if delivery.uncertain else None
        if not (now and now.get("run_attempt", 1) > attempt):
            self._api.call(repo, "POST", f"/actions/runs/{run}/rerun-failed-jobs")
