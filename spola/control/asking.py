"""A request through a front of Spola's own, and what has come of it so far."""

from dataclasses import dataclass
from pathlib import Path

from config.errors import SpolaError, UsageError
from config.settings import Workspace
from store import outbox, threads, triggers, workers
from store.database import Tx
from store.git import attempt
from store.people import Person
from store.triggers import Trigger
from store.workers import Worker
from triggers import direct

_LONGEST_REQUEST = 1_000_000


@dataclass(frozen=True)
class Standing:
    requests: list[Trigger]
    workers: list[Worker]
    said: list[outbox.Row]
    # Nothing more happens until a person acts.
    settled: bool


def resolve_repo(settings: Workspace, given: str) -> str:
    """A name from the settings, or the root of the local repository that a path lies in."""
    if named := [repo for repo in settings.repos if repo.lower() == given.lower()]:
        return named[0]
    path = Path(given).expanduser()
    if not path.is_dir():
        known = ", ".join(settings.repos) or "none"
        raise UsageError(f"--repo {given} is neither a folder nor a repository in the settings (those are: {known})")
    bare = attempt(path, "rev-parse", "--is-bare-repository") == "true"
    root = attempt(path, "rev-parse", "--absolute-git-dir" if bare else "--show-toplevel")
    if root is None:
        raise UsageError(f"--repo {given} is not a git repository that you own; `git init` makes one")
    if attempt(path, "rev-parse", "--verify", "HEAD") is None or attempt(path, "symbolic-ref", "HEAD") is None:
        raise UsageError(f"--repo {given} needs a branch checked out, with at least one commit")
    return str(Path(root).resolve())


def ask(
    tx: Tx, source: str, person: Person, text: str, repo: str | None = None, thread_id: str | None = None,
    addressed: bool = True, key: str | None = None,
) -> Trigger:  # fmt: skip
    """In a new thread, or in one of the person's own. With a `key`, asking twice makes one request."""
    person.require("member", "ask for something")
    if not text.strip() or len(text) > _LONGEST_REQUEST:
        raise UsageError(f"a request takes 1 to {_LONGEST_REQUEST:,} characters")
    thread = threads.find(tx, thread_id) if thread_id else None
    if thread_id and not (thread and (thread.source, thread.audience) == (source, person.home)):
        raise SpolaError(f"there is no conversation {thread_id[:40]} of yours in workspace {tx.workspace}")
    arrival = direct.arrival(source, text, person, repo, thread.key if thread else None, addressed, key)
    trigger_id = triggers.record(tx, arrival)
    return triggers.get(tx, trigger_id) if trigger_id else triggers.versions(tx, arrival.event.ref)[0]


def standing(tx: Tx, thread_id: str) -> Standing:
    """Read in the order in which things happen, so that nothing slips between two reads."""
    requests = triggers.of_thread(tx, thread_id)
    following = workers.following(tx, thread_id)
    rows = outbox.of_thread(tx, thread_id)
    busy = (
        any(request.state in ("new", "queued") and request.source != "worker" for request in requests)
        or any(worker.state in ("ready", "running") or outbox.is_open(tx, worker.id) for worker in following)
        or any(row.state in ("held", "pending", "sending") for row in rows)
    )
    return Standing(requests, following, [row for row in rows if row.kind == "say" and row.state == "sent"], not busy)
