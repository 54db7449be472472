"""A GitHub webhook into a Trigger. The poller hands its findings in here too, so both give the same keys."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from store import threads
from store.triggers import Arrival, Event
from triggers.errors import BadPayload
from triggers.github import builds
from triggers.github.fields import Json, audience_of, is_bot, time_of

# A review's notes arrive as separate webhooks, in any order.
_REVIEW_SETTLES = 1.5
_HIDDEN = re.compile(r"<!--.*?(?:-->|$)", re.DOTALL)
_NOT_ONES_OWN_WORDS = re.compile(
    r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|`[^`\n]*`|^ {0,3}>[^\n]*", re.DOTALL | re.MULTILINE
)
_MENTION = re.compile(r"(?<![\w/@])@([A-Za-z0-9][\w-]*)(?![\w/-])")
_OURS = re.compile(r"<!-- spola:out_\w+ -->\s*$")


def parse(event: str, payload: Any) -> Arrival | None:
    if not isinstance(payload, dict):
        raise BadPayload("a GitHub payload is a JSON object")
    try:
        reader = _READERS.get(event) or builds.READERS.get(event)
        return reader(payload) if reader else None
    except KeyError as error:
        raise BadPayload(f"the {event} event lacks the field {error}") from None
    except (TypeError, AttributeError, ValueError, IndexError, OverflowError) as error:
        raise BadPayload(f"the {event} event has a field of the wrong form: {error}") from None


def guess_event(payload: Json) -> str | None:
    """The event's name travels in a header, which a saved payload has lost."""
    marks = {
        "workflow_job": "workflow_job", "workflow_run": "workflow_run", "check_run": "check_run",
        "check_suite": "check_suite", "review": "pull_request_review", "context": "status", "pusher": "push",
    }  # fmt: skip
    if "comment" in payload:
        return "pull_request_review_comment" if "pull_request" in payload else "issue_comment"
    marks |= {"pull_request": "pull_request", "issue": "issues", "zen": "ping", "installation": "installation"}
    return next((event for key, event in marks.items() if key in payload), None)


def _said(payload: Json, item: Json, what: Json, kind: str, name: str, at: str | None, **detail: Any) -> Arrival:
    """`what` is a comment, a review, or the `item` (an issue or pull request) itself."""
    repo, number, user = payload["repository"]["full_name"], int(item["number"]), what.get("user") or {"login": "ghost"}
    raw = what.get("body") or ""
    # What GitHub does not show to people is not shown to a model either.
    text = _HIDDEN.sub("", raw).replace("\r\n", "\n").strip()
    words = _NOT_ONES_OWN_WORDS.sub("", text).strip()
    ref = f"github:{repo.lower()}:{name}"
    detail = {
        "repo": repo, "number": number, "is_pull": "pull_request" in item or "head" in item, "in_thread": True,
        "url": what.get("html_url") or "", "where": f"#{number}", "words": text, "own_words": words,
        "mentions": sorted({login.lower() for login in _MENTION.findall(words)}),
        "marked": bool(_OURS.search(raw)) and not raw.rstrip().rpartition("\n")[2].startswith(">"), **detail,
    }  # fmt: skip
    event = Event(
        source="github", kind=kind, key=ref, ref=ref, lane=f"github:{repo.lower()}#{number}", author=str(user["login"]),
        author_name=str(user["login"]), title=str(item.get("title") or ""), text=text, at=time_of(at), automated=is_bot(user),
        detail=detail,
    )  # fmt: skip
    return Arrival(event, threads.on_github(repo, number, audience_of(payload)))


def _revised(payload: Json, arrival: Arrival, what: Json) -> Arrival | None:
    """An edit's authority is its editor's, who may not be the author."""
    event, sender = arrival.event, payload.get("sender") or what["user"]
    if payload["action"] == "deleted":
        event = replace(
            event,
            kind="delete",
            key=f"{event.key}:delete",
            text="",
            detail=event.detail | {"words": "", "own_words": ""},
        )
    elif payload["action"] == "edited":
        event = replace(
            event, kind="edit", key=f"{event.key}:edit:{what['updated_at']}", at=time_of(what["updated_at"])
        )
        event = replace(
            event, author=sender["login"], author_name=sender["login"], automated=event.automated or is_bot(sender)
        )
    else:
        return arrival if payload["action"] in ("created", "opened") else None
    return replace(arrival, event=event, settle=0)


def _done_to(payload: Json, item: Json, kind: str, name: str, text: str, at: str | None, **detail: Any) -> Arrival:
    """Something that the sender did to an issue or a pull request."""
    what = {"user": payload.get("sender"), "body": text, "html_url": item.get("html_url")}
    return _said(payload, item, what, kind, f"{item['number']}:{name}", at or item.get("updated_at"), **detail)


def _item(payload: Json) -> Arrival | None:
    item, action = payload.get("pull_request") or payload["issue"], payload["action"]
    is_pull, number = "head" in item, item["number"]
    if action == "closed" and is_pull:
        kind = "merged" if item.get("merged") or item.get("merged_at") else "closed"
        return _done_to(
            payload,
            item,
            kind,
            f"{kind}:{item.get('closed_at')}",
            f"Pull request #{number} was {kind}.",
            item.get("closed_at"),
        )
    if action == "synchronize":
        sha = item["head"]["sha"]
        return _done_to(
            payload, item, "push", f"push:{sha}", f"New commits were pushed to #{number}, up to {sha[:10]}.", None
        )
    if action in ("assigned", "review_requested") and (
        whom := payload.get("assignee") or payload.get("requested_reviewer")
    ):
        text = (
            f"#{number} was assigned to {whom['login']}."
            if action == "assigned"
            else f"A review of #{number} was asked of {whom['login']}."
        )
        return _done_to(
            payload,
            item,
            action,
            f"{action}:{whom['login']}:{item.get('head', {}).get('sha', '')}",
            text,
            None,
            given_to=whom["login"],
        )
    arrival = _said(
        payload,
        item,
        item,
        "pull_request" if is_pull else "issue",
        str(number),
        item.get("created_at"),
        path=f"/issues/{number}",
    )
    return _revised(payload, arrival, item)


def _comment(payload: Json) -> Arrival | None:
    comment = payload["comment"]
    path = f"/issues/comments/{int(comment['id'])}"
    return _revised(
        payload,
        _said(
            payload,
            payload["issue"],
            comment,
            "comment",
            f"comment:{comment['id']}",
            comment.get("created_at"),
            path=path,
        ),
        comment,
    )


def _note(payload: Json) -> Arrival | None:
    note = payload["comment"]
    line = note.get("line") or note.get("original_line")
    arrival = _said(
        payload, payload["pull_request"], note, "note", f"note:{note['id']}", note.get("created_at"),
        path=f"/pulls/comments/{int(note['id'])}", review=note.get("pull_request_review_id"),
        # A reply must name the first note of its thread.
        note_root=int(note.get("in_reply_to_id") or note["id"]),
        where=f"{note.get('path')}:{line}" if line else str(note.get("path")),
        quoted="\n".join((note.get("diff_hunk") or "").splitlines()[-12:]),
    )  # fmt: skip
    return _revised(payload, replace(arrival, settle=_REVIEW_SETTLES), note)


def _review(payload: Json) -> Arrival | None:
    review, item = payload["review"], payload["pull_request"]
    if payload["action"] != "submitted":
        return None
    state = str(review.get("state") or "commented").lower()
    arrival = _said(
        payload, item, review, "review", f"review:{review['id']}", review.get("submitted_at"), review=review["id"],
        where=f"#{item['number']}, {state.replace('_', ' ')}",
    )  # fmt: skip
    return replace(arrival, settle=_REVIEW_SETTLES)


_READERS: dict[str, Callable[[Json], Arrival | None]] = {
    "issues": _item,
    "pull_request": _item,
    "issue_comment": _comment,
    "pull_request_review": _review,
    "pull_request_review_comment": _note,
}
