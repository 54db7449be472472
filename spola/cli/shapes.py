"""What `--json` prints of each kind of record. Scripts rely on these fields, so they are listed by name.

A field that names another record is named after that kind of record, as in `worker` and `thread`.
"""

from typing import Any
from zoneinfo import ZoneInfo

from ports.events import Event, Trigger
from store.access.keys import Key
from store.cards import Card
from store.intake.schedules import Schedule, Slot
from store.knowledge.initiatives import Initiative
from store.outbox import Row
from store.reports.space_history import Change
from store.tasks.entries import Line
from store.tasks.workers import Worker

Json = dict[str, Any]


def _of(record: object, names: str) -> Json:
    """`worker_id` is read as that, and printed as `worker`."""
    return {name.removesuffix("_id"): getattr(record, name) for name in names.split()}


def worker(found: Worker) -> Json:
    return (
        _of(found, "id title state parent agent initiative_id trigger_id thread_id audience requester requester_name")
        | _of(found, "repo branch base pushed_sha pull_url pull_number pull_state priority steps held_by")
        | {"read_only": not found.mandate.write, "unasked": found.mandate.unasked}
        | _of(found, "brief progress outcome created_at updated_at")
    )


def log_line(line: Line) -> Json:
    entry, shown = line.body, _of(line, "seq at") | {"kind": line.body.kind}
    match entry.kind:
        case "note":
            return shown | {"text": entry.text}
        case "reply":
            calls = [_of(call, "id name arguments") for call in entry.calls]
            return shown | _of(entry, "text ending") | {"calls": calls}
        case "result":
            return shown | _of(entry, "text call_id failed")
        case "compaction":
            return shown | {"text": entry.messages[0].text}


def event(found: Event) -> Json:
    return _of(found, "source kind author title text at automated")


def trigger(found: Trigger) -> Json:
    return {"id": found.id} | event(found) | _of(found, "author_name thread_id audience state verdict reason")


def post(found: Row) -> Json:
    return _of(found, "id thread_id state") | {"at": found.created_at, "text": found.text}


def card(found: Card) -> Json:
    return _of(found, "id kind state title worker_id audience role decided_by note created_at expires_at")


def card_in_full(found: Card) -> Json:
    """A card that proposes a merge also says where its branch is."""
    branch = {name: found.proposal.get(name) for name in ("repo", "branch", "base")}
    branch |= {"commit": found.proposal.get("sha"), "pull_url": found.proposal.get("url")}
    proposed = {"content": found.content, "actions": found.actions, "previews": found.choices}
    return card(found) | (branch if found.kind == "merge" else {}) | proposed


def initiative(workspace: str, found: Initiative) -> Json:
    """`text`, `workspace` and `source` are named as a fact's are."""
    like_a_fact = {"text": found.status, "workspace": workspace, "source": found.opened_by}
    return _of(found, "id name state audience status open_loops created_at updated_at") | like_a_fact


def key(found: Key) -> Json:
    state = "revoked" if found.revoked else "active"
    return _of(found, "id name scopes spaces member_id parent_id created_at") | {"state": state}


def schedule(found: Schedule) -> Json:
    pattern, place = found.pattern, found.place
    next_runs = [at.astimezone(ZoneInfo(pattern.zone)) for at in found.upcoming() if found.state == "active"]
    return (
        _of(found, "id state action")
        | {"kind": pattern.kind, "pattern": pattern.text, "when": str(pattern), "time_zone": pattern.zone}
        | {"next_runs": next_runs}
        | _of(found, "text repo agent")
        | {"creator": found.creator_name, "speaks_in": place.key or place.address.get("channel")}
        | {"audience": place.audience}
    )


def slot(found: Slot) -> Json:
    return _of(found, "at outcome note trigger_id")


def change(found: Change) -> Json:
    people = _of(found, "requested_by proposed_by reviewed_by approved_by")
    steps = [_of(step, "card_id state actor note at") for step in found.steps]
    return _of(found, "at title commit author card state") | people | {"steps": steps}
