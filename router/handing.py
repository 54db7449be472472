"""Hands a judged Trigger to the sessions that act on it."""

from config.models import NO_MODEL
from ports.events import Marks, Trigger, Verdict
from router.routes import ATTEMPTS, Route
from store import outbox, workspaces
from store.database import Tx
from store.intake import threads, triggers
from store.tasks import inbox, jobs, sessions, workers
from work.cards import pull_cards
from work.outages import DELAYED
from work.schedules import runs
from work.tasks import lifecycle, outcomes


def to_router(tx: Tx, trigger: Trigger, reason: str, has_model: bool, verdict: Verdict = "explicit") -> None:
    router = sessions.router_for(tx, trigger.audience)
    triggers.judge(tx, trigger.id, verdict, reason, "queued")
    if trigger.marks.actions:  # It was handed back, so the earlier actions do not count as its answer.
        triggers.mark(tx, trigger.id, Marks(actions=()))
    inbox.post(tx, router.id, trigger_id=trigger.id)
    jobs.hasten_digests(tx)
    if verdict == "explicit":
        threads.set_awaits(tx, trigger.thread_id, None)
        if workspaces.is_paused(tx):
            outbox.notice(tx, trigger, "paused", "I am paused. I have kept this, and will get to it when I am resumed.")
        elif not has_model:
            outbox.notice(tx, trigger, "model", f"I have kept this, but cannot work on it yet, because {NO_MODEL}.")
        elif router.delays:
            outbox.notice(tx, trigger, "model", DELAYED)


def to_workers(tx: Tx, trigger: Trigger, decided: Route) -> bool:
    """Pass-through. False if every one of them has ended meanwhile."""
    reached = [worker_id for worker_id in decided.workers if _pass(tx, trigger, worker_id, decided.remark)]
    if reached:
        names = ", ".join(reached)
        triggers.judge(tx, trigger.id, "explicit", f"{decided.reason}; passed through to {names}")
        line = f"A {trigger.kind} in {trigger.thread_id} went straight to {names} ({trigger.id})."
        inbox.mention(tx, sessions.router_for(tx, trigger.audience).id, line, trigger.id)
    return bool(reached)


def _pass(tx: Tx, trigger: Trigger, worker_id: str, remark: str) -> bool:
    if trigger.kind == "ci_failed":
        workers.lock(tx, worker_id)
        workers.count_red(tx, worker_id, trigger.build.sha)
    elif trigger.kind == "reopened":
        pull_cards.follow(tx, workers.lock(tx, worker_id), trigger)
        workers.set_pull_state(tx, worker_id, "open")
        return True
    elif trigger.kind in ("merged", "closed"):
        worker = workers.lock(tx, worker_id)
        workers.set_pull_state(tx, worker_id, trigger.kind)
        pull_cards.follow(tx, worker, trigger)
        if worker.ended:
            text = f"Pull request #{worker.pull_number} ({worker.title}) was {trigger.kind} by {trigger.author_name}."
            outbox.add(tx, "say", f"{trigger.key}:{worker_id}", triggers.get(tx, worker.trigger_id), {"text": text})
            return True
    return lifecycle.instruct(tx, worker_id, remark, trigger)


def to_subscribers(tx: Tx, trigger: Trigger, reached: tuple[str, ...]) -> None:
    """Subscribers get it as news. It gives them no authority, and no fresh allowance."""
    for wanted in runs.subscribers(tx, trigger):
        if wanted.worker_id not in reached:
            inbox.post(
                tx, wanted.worker_id, trigger_id=trigger.id, after=wanted.delay, priority=wanted.priority, kind="news"
            )
    runs.fire_on(tx, trigger)


def hand_over(tx: Tx, trigger: Trigger, worker_id: str) -> None:
    """Said once, where the people who care will see it."""
    worker, build = workers.get(tx, worker_id), trigger.build
    own_branch = worker.branch == build.branch
    title = f"{build.workflow} is still red on {build.branch}"
    text = f"{title} after {ATTEMPTS} attempts of mine, so I am leaving it to a person. {build.url}"
    payload, key = {"text": text.strip(), "issue": title}, f"hand-over:{worker_id}:{build.branch}"
    outbox.add(tx, "say", key, trigger, payload, thread_id=outcomes.pull_thread(tx, worker) if own_branch else None)
    if own_branch and not worker.mandate.unasked and worker.thread_id != outcomes.pull_thread(tx, worker):
        outbox.add(tx, "say", f"{key}:requester", triggers.get(tx, worker.trigger_id), payload)
