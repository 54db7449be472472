"""One review is one Trigger. Its notes become its parts, each with an id of its own to be answered by."""

from connectors.github.api import GitHubApi
from store import triggers
from store.database import Database, Tx
from store.triggers import Trigger
from triggers.github.fields import Json
from triggers.github.parse import parse


def context_of(trigger: Trigger) -> Json:
    """What a webhook would say around a comment in this Trigger's thread."""
    item: Json = {"number": trigger.detail["number"], "title": trigger.title} | (
        {"pull_request": {}} if trigger.detail["is_pull"] else {}
    )
    return {"repository": {"full_name": trigger.detail["repo"]}, "issue": item, "pull_request": item}


def assemble(database: Database, workspace: str, api: GitHubApi, trigger: Trigger) -> list[Trigger]:
    """Returns the Trigger and its parts. Whatever no webhook brought is fetched, so the order of arrival is nothing."""
    repo, number, review = (trigger.detail[key] for key in ("repo", "number", "review"))
    notes = [
        note for note in api.listed(repo, f"/pulls/{number}/comments") if note.get("pull_request_review_id") == review
    ]
    found = [
        parse("pull_request_review_comment", context_of(trigger) | {"action": "created", "comment": note})
        for note in notes
    ]
    if trigger.kind == "note":
        reviews = (item for item in api.listed(repo, f"/pulls/{number}/reviews") if item["id"] == review)
        found += [
            parse("pull_request_review", context_of(trigger) | {"action": "submitted", "review": item})
            for item in reviews
        ]
    with database.tx(workspace) as tx:
        for arrival in filter(None, found):
            triggers.record_in(tx, trigger.thread_id, trigger.audience, arrival.event)
        _fold(tx, trigger)
        whole = triggers.get(tx, trigger.id)
        return [whole, *triggers.parts(tx, whole)]


def _fold(tx: Tx, trigger: Trigger) -> None:
    waiting = tx.all(
        Trigger,
        """select * from triggers
           where state = 'new' and lane = :lane and kind in ('review', 'note') and author = :author
             and detail -> 'review' = to_jsonb(cast(:review as bigint)) and detail ->> 'handed_back' is null
           order by kind = 'review' desc, seq for no key update""",
        lane=trigger.lane, review=trigger.detail["review"], author=trigger.author,
    )  # fmt: skip
    if len(waiting) < 2:
        return
    whole, *parts = waiting
    for part in parts:
        triggers.add_facts(tx, part.id, {"part_of": whole.id})
        triggers.judge(tx, part.id, "dropped", f"it is a note of the review {whole.id}, and goes where that goes")
    ids = [*whole.detail.get("parts", []), *(part.id for part in parts)]
    # An answer to a review that is only one note belongs under that note.
    single = {key: parts[0].detail[key] for key in ("note_root", "path")} if len(ids) == 1 and not whole.text else {}
    triggers.add_facts(tx, whole.id, {"parts": ids} | single)
    triggers.postpone(tx, whole.id, 0, failed=False)
