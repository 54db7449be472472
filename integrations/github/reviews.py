"""One review is one Trigger. Its notes become its parts, each with an id of its own to be answered by."""

from integrations.github.api import GitHubApi
from integrations.github.events.conversation import Comment
from integrations.github.events.fields import Json
from integrations.github.events.parse import parse_listed
from ports.events import Trigger
from store.database import Database
from store.intake import triggers
from triggers import intake
from triggers.patience import helpful_to


def context_of(trigger: Trigger) -> Json:
    """What a webhook would say around a comment in this Trigger's thread."""
    item = {"number": trigger.data.number, "title": trigger.title}
    around = {"repository": {"full_name": trigger.data.repo}, "issue": item}
    return around | ({"pull_request": item} if Comment.of(trigger).is_pull else {})


def assemble(database: Database, workspace: str, api: GitHubApi, trigger: Trigger) -> list[Trigger]:
    """Returns the Trigger and its parts. Whatever no webhook brought is fetched, so the order of arrival is nothing."""
    repo, number, review = trigger.data.repo, trigger.data.number, trigger.message.review
    around, found = context_of(trigger), []
    with helpful_to(trigger):
        for note in api.listed(repo, f"/pulls/{number}/comments"):
            if note.get("pull_request_review_id") == review:
                found.append(
                    parse_listed("pull_request_review_comment", around | {"action": "created", "comment": note})
                )
        for item in api.listed(repo, f"/pulls/{number}/reviews") if trigger.kind == "note" else ():
            if item["id"] == review:
                found.append(parse_listed("pull_request_review", around | {"action": "submitted", "review": item}))
    with database.tx(workspace) as tx:
        for arrival in filter(None, found):
            triggers.record_in(tx, trigger.thread_id, trigger.audience, arrival.event)
        if lone := intake.fold_review(
            tx, trigger
        ):  # The answer to a review that is only one note belongs under that note.
            only = Comment.of(lone[1])
            triggers.add_data(tx, lone[0].id, Comment(note_root=only.note_root, path=only.path))
        whole = triggers.get(tx, trigger.id)
        return [whole, *triggers.parts(tx, whole)]
