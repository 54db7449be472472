"""Makes a Worker: what it inherits from its parent or its request, its branch, and the threads that it follows."""

import re
import unicodedata

from ports import audience
from ports.events import Trigger
from ports.mandate import Mandate
from store import agents
from store.database import Tx, new_id
from store.intake import subscriptions
from store.intake.subscriptions import Subscription
from store.tasks import sessions, workers
from store.tasks.workers import Worker


def create_worker(
    tx: Tx,
    request: Trigger,
    title: str,
    brief: str,
    repo: str | None,
    mandate: Mandate,
    *,
    agent: str = "coder",
    initiative_id: str | None = None,
    priority: int | None = None,
    parent: Worker | None = None,
    quiet: bool = False,
    reach: str = audience.PUBLIC,
) -> Worker:
    """Under a `parent` it shares that one's lock, budget and audience, and by default its priority.

    `reach` is who can read its repository. Until that is known, it is treated as one that publishes to the world.
    """
    worker_id, title = new_id("wrk"), tx.redact(title)
    reach = request.audience if repo is None else reach
    requester, name = request.author, request.author_name
    if parent:
        sessions.lock(tx, parent.id)
        reach, requester, name = parent.reach, parent.requester, parent.requester_name
    above = parent.id if parent else None
    sessions.create(tx, worker_id, "worker", parent.audience if parent else request.audience, above)
    workers.insert(
        tx, id=worker_id, trigger_id=request.id, thread_id=request.thread_id, requester=requester, requester_name=name,
        title=title, brief=tx.redact(brief), repo=repo, mandate=mandate, reach=reach, branch=_branch(title, worker_id),
        agent=agent, initiative_id=initiative_id, parent=above, quiet=quiet,
        priority=priority if priority is not None else parent.priority if parent else 0,
    )  # fmt: skip
    if not (parent or quiet):
        subscriptions.follow(tx, worker_id, request.thread_id)
        for pattern in agents.get(tx, agent).subscriptions:
            subscriptions.put(tx, Subscription(worker_id, None, pattern))
        if repo and repo == request.data.repo:
            _attach(tx, worker_id, request)
    return workers.get(tx, worker_id)


def _attach(tx: Tx, worker_id: str, request: Trigger) -> None:
    """A request on a pull request is about that one's branch. One about a failed build is a first attempt to fix it."""
    if request.kind == "ci_failed":
        workers.update(tx, worker_id, fixes=request.build.branch, red_commits=[request.build.sha])
    elif pull := request.message.pull:
        workers.update(tx, worker_id, guest_of=pull, base=pull.base, pull_url=pull.url, pull_number=pull.number)
        if not pull.fork:
            workers.update(tx, worker_id, branch=pull.branch)


def _branch(title: str, worker_id: str) -> str:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    words = "-".join(re.findall(r"[a-z0-9]+", plain)[:5])[:40].strip("-")
    return f"spola/{words or 'task'}-{worker_id[-6:]}"
