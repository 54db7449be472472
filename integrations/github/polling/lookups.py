"""What a webhook says and a list does not. A poll finds it in the store, or asks GitHub."""

from collections.abc import Iterator
from datetime import datetime

from integrations.github.api import GitHubApi
from integrations.github.events import markdown
from integrations.github.events.conversation import Comment
from integrations.github.events.fields import Json, time_of
from ports import audience
from ports.errors import ServiceError
from ports.events import Place
from store.database import Database
from store.intake import catching_up, reviews, triggers

# The lists whose items can be deleted, with the kind of their Triggers and the webhook that tells of it.
DELETABLE = {
    "/issues/comments": ("comment", "issue_comment"),
    "/pulls/comments": ("note", "pull_request_review_comment"),
}

# Webhooks' names and bodies, less the repository.
Hooks = Iterator[tuple[str, Json]]


class Lookups:
    def __init__(self, database: Database, workspace: str, api: GitHubApi, repo: str) -> None:
        self._database, self._workspace, self._api, self._repo = database, workspace, api, repo

    def has_gained_a_mention(self, item: Json) -> bool:
        """`updated_at` moves for many reasons, so only an edit that adds a mention of Spola can be told."""
        words = markdown.own_words(markdown.visible(item.get("body") or ""))
        if "@" not in words or (names := self._api.names()).isdisjoint(markdown.mentions(words)):
            return False
        with self._database.tx(self._workspace) as tx:
            known = triggers.versions(tx, f"github:{self._repo.lower()}:{item.get('number')}")
        return bool(known) and all(old.data.number and names.isdisjoint(Comment.of(old).mentions) for old in known)

    def assignments(self, item: Json, began: datetime) -> Iterator[Json]:
        """An assignment to Spola that is not on record yet, and was made since it first looked."""
        for assignee in item.get("assignees") or []:
            if not self._is_us(login := str(assignee.get("login"))):
                continue
            with self._database.tx(self._workspace) as tx:
                known = catching_up.was_assigned(tx, self._lane(item["number"]), login)
            event = {} if known else self.last_event(item["number"], "assigned", "assignee")
            if event and time_of(event.get("created_at")) >= began:
                yield {
                    "action": "assigned",
                    "assignee": assignee,
                    "sender": event.get("assigner") or event.get("actor"),
                }

    def is_newly_asked(self, number: int, reviewer: str) -> bool:
        """A request stays on its pull request, through every push, until it is met."""
        if not self._is_us(reviewer):
            return False
        with self._database.tx(self._workspace) as tx:
            return not reviews.is_owed(tx, self._lane(number), reviewer)

    def last_event(self, number: int, kind: str, whom: str) -> Json:
        """Of that kind, with Spola as its `whom`. Only an issue's events say who assigned it or asked for a review."""
        events = [
            event for event in self._api.listed(self._repo, f"/issues/{number}/events") if event.get("event") == kind
        ]
        return next((event for event in reversed(events) if self._is_us(str((event.get(whom) or {}).get("login")))), {})

    def deletions(self, path: str, ids: list[int]) -> Hooks:
        """An item may only have slipped to a later page, so GitHub is asked for each that is on record."""
        kind, event = DELETABLE[path]
        for item_id in ids:
            with self._database.tx(self._workspace) as tx:
                known = triggers.versions(tx, f"github:{self._repo.lower()}:{kind}:{item_id}")
            if known and known[0].data.number and self._is_gone(f"{path}/{item_id}"):
                item, comment = (
                    {"number": known[0].data.number},
                    {"id": item_id, "user": {"login": known[0].author}},
                )
                yield (
                    event,
                    {"action": "deleted", "comment": comment, "issue" if kind == "comment" else "pull_request": item},
                )

    def _is_gone(self, path: str) -> bool:
        try:
            self._api.call(self._repo, "GET", path)
        except ServiceError as error:
            if not error.permanent:
                raise
            return error.code == "404"
        return False

    def _lane(self, number: int) -> str:
        return Place.on_forge("github", self._repo, number, audience.TEAM).key

    def _is_us(self, login: str) -> bool:
        return login.lower().removesuffix("[bot]") in self._api.names()
