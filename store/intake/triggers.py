"""Triggers: immutable events, each stored once, with its verdict and outcome."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel

from config.redact import map_strings
from ports.mandate import Mandate
from store.database import Tx
from store.ids import new_id
from store.intake import threads
from store.intake.threads import Place

Verdict = Literal["explicit", "inferred", "dropped"]
State = Literal["new", "triage", "queued", "done", "failed"]
IgnoredBy = Literal["model_policy", "router"]


@dataclass(frozen=True, kw_only=True)
class Event:
    """What a source makes of its input."""

    source: str
    kind: str
    key: str
    ref: str
    lane: str
    author: str
    author_name: str = ""
    title: str = ""
    text: str
    at: datetime
    automated: bool = False
    detail: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Arrival:
    event: Event
    place: Place
    settle: float = 0  # Seconds to wait for the events that belong with it.


@dataclass(frozen=True)
class Attachment:
    """A file of a Trigger: stored as a spill, or else why it could not be read."""

    name: str
    media_type: str = ""
    spill_id: str | None = None
    problem: str | None = None
    excerpt: str | None = None  # What a prompt shows of a log.


@dataclass(frozen=True)
class Origin:
    """What a source has verified about a Trigger. Only `addressed` and `words` come from the Trigger's text."""

    audience: str
    author_name: str
    addressed: bool = False
    own: bool = False
    admin: bool = False
    refusal: str | None = None  # Why its author may not command Spola.
    extra_repos: tuple[str, ...] = ()
    words: str = ""  # What the author typed, less the mention of Spola. It may be a command.
    time_zone: str | None = None  # Its author's, where the source knows it.
    mandate: Mandate | None = None  # Replaces the workspace's mandate. A schedule runs under its creator's.
    watched: bool = False  # The model policy may judge it, although its author may not command Spola.
    announce: bool = False  # Code posts its text in its thread, with no model.
    ignore: str | None = None  # Why the source knows that nothing should come of it.
    facts: dict[str, Any] = field(default_factory=dict)  # What the source looked up. It joins the Trigger's detail.


@dataclass(frozen=True)
class Action:
    """Something that the Router has done about a Trigger."""

    text: str  # For people and for the model.
    worker_id: str | None = None
    is_reply: bool = False


class Marks(BaseModel, frozen=True):
    """What Spola has noted while handling a Trigger. Erasure rewrites every string in here, so none may be an enum."""

    watched: bool = False  # The team's rules can change its verdict.
    overheard: bool = False  # It went to the Router, but may be meant for someone else.
    obeyed: bool = False  # It was a chat command, which code carried out.
    bare: bool = False  # A model refused it, so it is shown without earlier messages, the board and the memory.
    declined: bool = False  # A model refused it even then, so it is left out of every prompt.
    handed_back: str | None = None  # Why a Worker returned it.
    policy_reason: str | None = None  # Why the model policy passed it to the Router.
    actions: tuple[Action, ...] = ()  # Committed with each action, so a turn that resumes after a crash knows them.


@dataclass(frozen=True, kw_only=True)
class Trigger(Event):
    id: str
    seq: int
    thread_id: str
    audience: str
    mandate: Mandate | None
    attachments: dict[Literal["files"], tuple[Attachment, ...]] | None
    state: State
    verdict: Verdict | None
    reason: str | None
    marks: Marks
    erased: bool
    attempts: int
    received_at: datetime

    @property
    def from_another_team(self) -> bool:
        """It came over A2A or MCP, under a key that reaches only the spaces it was given."""
        return self.source in ("a2a", "mcp") and self.audience.startswith("outside:")

    @property
    def files(self) -> tuple[Attachment, ...]:
        return self.attachments["files"] if self.attachments else ()


def record(tx: Tx, arrival: Arrival) -> str | None:
    """Stores a Trigger for the policy. Returns its id, or None if it was already there."""
    return record_all(tx, [arrival])[0]


def record_all(tx: Tx, arrivals: Sequence[Arrival]) -> list[str | None]:
    """Like calling `record` for each arrival, but in two statements."""
    thread_ids = threads.ensure_all(tx, [arrival.place for arrival in arrivals])
    return _insert(tx, [_row(tx, thread_ids[a.place.key], a.place.audience, a.event, a.settle) for a in arrivals])


def record_in(tx: Tx, thread_id: str, audience: str, event: Event, settle: float = 0) -> str | None:
    return _insert(tx, [_row(tx, thread_id, audience, event, settle)])[0]


def _row(tx: Tx, thread_id: str, audience: str, event: Event, settle: float) -> dict[str, Any]:
    row = {name: getattr(event, name) for name in Event.__dataclass_fields__}
    row |= {name: map_strings(row[name], tx.redact) for name in ("title", "text", "detail")}
    row["at"] = event.at.astimezone(UTC).isoformat()
    return row | {"id": new_id("trg"), "thread_id": thread_id, "audience": audience, "settle": settle}


def _insert(tx: Tx, rows: list[dict[str, Any]]) -> list[str | None]:
    stored = tx.values(
        """insert into triggers (id, key, ref, lane, thread_id, source, kind, author, author_name, title, text, at,
                                 automated, detail, audience, not_before)
           select id, key, ref, lane, thread_id, source, kind, author, author_name, title, text, at,
                  automated, detail, audience, now() + make_interval(secs => settle)
           from jsonb_to_recordset(cast(:given as jsonb) -> 'rows') as given (
               id text, key text, ref text, lane text, thread_id text, source text, kind text, author text,
               author_name text, title text, text text, at timestamptz, automated boolean, detail jsonb, audience text,
               settle float)
           on conflict (workspace, key) do nothing returning id""",
        given={"rows": rows},
    )
    if stored and not tx.name:
        tx.name = "a Trigger"
    for row in rows:
        if row["id"] in stored and not row["settle"]:
            tx.wake("policy", row["lane"])
    return [row["id"] if row["id"] in stored else None for row in rows]


def find(tx: Tx, trigger_id: str) -> Trigger | None:
    return tx.first(Trigger, "select * from triggers where id = :id", id=trigger_id)


def get(tx: Tx, trigger_id: str) -> Trigger:
    return tx.one(Trigger, "select * from triggers where id = :id", id=trigger_id)


def next_new(tx: Tx, lane: str) -> Trigger | None:
    """By state, not by a cursor, which would skip the row of a slow transaction."""
    return tx.first(
        Trigger,
        "select * from triggers where state = 'new' and lane = :lane and not_before <= now() order by seq limit 1",
        lane=lane,
    )


def claim(tx: Tx, trigger: Trigger, origin: Origin, mandate: Mandate | None) -> Trigger | None:
    """Locks a new Trigger for its verdict and records what was verified. None if it was judged meanwhile."""
    return tx.first(
        Trigger,
        """update triggers set audience = :audience, author_name = :name, mandate = :mandate,
                               detail = detail || cast(:facts as jsonb)
           where id = :id and state = 'new' returning *""",
        id=trigger.id, audience=origin.audience, name=origin.author_name, mandate=mandate,
        facts=origin.facts | ({"time_zone": origin.time_zone} if origin.time_zone else {}),
    )  # fmt: skip


def leave_triage(tx: Tx, trigger_id: str, mandate: Mandate | None) -> bool:
    """Locks it for the model policy's verdict. With a mandate, that replaces its author's. False if it has left."""
    sql = """update triggers set state = 'done', mandate = coalesce(cast(:mandate as jsonb), mandate)
             where id = :id and state = 'triage'"""
    return bool(tx.run(sql, id=trigger_id, mandate=mandate).rowcount)


def judge(
    tx: Tx, trigger_id: str, verdict: Verdict, reason: str, state: State = "done", ignored_by: IgnoredBy | None = None
) -> None:
    tx.run(
        """update triggers set verdict = :verdict, reason = :reason, state = :state, ignored_by = :by, attempts = 0
           where id = :id""",
        id=trigger_id, verdict=verdict, reason=tx.redact(reason), state=state, by=ignored_by,
    )  # fmt: skip


def close(tx: Tx, trigger_id: str, ending: str, state: State = "done", ignored_by: IgnoredBy | None = None) -> None:
    """Appends the outcome to the Trigger's reason."""
    tx.run(
        """update triggers set state = :state, ignored_by = :by, reason = concat_ws('; ', reason, cast(:ending as text))
           where id = :id""",
        id=trigger_id, state=state, by=ignored_by, ending=tx.redact(ending),
    )  # fmt: skip


def mark(tx: Tx, trigger_id: str, changes: Marks) -> None:
    """Stores the fields that `changes` was given, and keeps the others."""
    sql = "update triggers set marks = marks || cast(:changes as jsonb) where id = :id and not erased"
    tx.run(sql, id=trigger_id, changes=map_strings(changes.model_dump(exclude_unset=True), tx.redact))


def postpone(tx: Tx, trigger_id: str, seconds: float, failed: bool = True) -> None:
    tx.run(
        """update triggers set attempts = attempts + :failed, not_before = now() + make_interval(secs => :seconds)
           where id = :id""",
        id=trigger_id, seconds=seconds, failed=int(failed),
    )  # fmt: skip


def set_attachments(tx: Tx, trigger_id: str, files: Sequence[Attachment]) -> None:
    tx.run(
        "update triggers set attachments = :files where id = :id and not erased",
        id=trigger_id, files={"files": [asdict(file) for file in files]},
    )  # fmt: skip


def versions(tx: Tx, ref: str) -> list[Trigger]:
    """A message, its edits and its delete, oldest first."""
    return tx.all(Trigger, "select * from triggers where ref = :ref order by at, seq", ref=ref)


def of_thread(tx: Tx, thread_id: str, limit: int = 200) -> list[Trigger]:
    """The root and the latest others, oldest first."""
    return tx.all(
        Trigger,
        f"""(select * from triggers where thread_id = :id order by at, seq limit 1)
           union (select * from triggers where thread_id = :id order by at desc, seq desc limit {limit:d})
           order by at, seq""",
        id=thread_id,
    )  # fmt: skip


def queued_requests(tx: Tx) -> list[Trigger]:
    return tx.all(Trigger, "select * from triggers where state = 'queued' and source <> 'worker' order by seq")


def latest(tx: Tx, limit: int) -> list[Trigger]:
    """The notes of a review count as part of it."""
    sql = "select * from triggers where detail ->> 'part_of' is null order by seq desc limit :limit"
    return tx.all(Trigger, sql, limit=limit)


def parts(tx: Tx, trigger: Trigger) -> list[Trigger]:
    ids = trigger.detail.get("parts")
    return (
        tx.all(Trigger, "select * from triggers where id = any(:ids) and not erased order by at, key", ids=ids)
        if ids
        else []
    )


def add_facts(tx: Tx, trigger_id: str, facts: dict[str, Any]) -> None:
    sql = "update triggers set detail = detail || cast(:facts as jsonb) where id = :id and not erased"
    tx.run(sql, id=trigger_id, facts=map_strings(facts, tx.redact))


def search(tx: Tx, words: Sequence[str], audiences: Sequence[str], thread_ids: Sequence[str]) -> list[Trigger]:
    """The newest that hold every word, among the latest 20,000."""
    return tx.all(
        Trigger,
        """select * from (select * from triggers order by seq desc limit 20000) recent
           where (audience = any(:audiences) or thread_id = any(:threads)) and state <> 'new' and text <> ''
             and marks -> 'declined' is null
             and not exists (select from unnest(cast(:words as text[])) word where strpos(lower(text), word) = 0)
           order by seq desc limit 10""",
        words=[word.lower() for word in words], audiences=list(audiences), threads=list(thread_ids),
    )  # fmt: skip


def blank(tx: Tx, trigger_id: str) -> None:
    """Clears the echo of our own post. The outbox already holds its text."""
    tx.run("update triggers set text = '', detail = '{}' where id = :id", id=trigger_id)
