"""The code policy's decision for one Trigger. It reads the store and changes nothing."""

from datetime import UTC, datetime, timedelta

from config.settings import Workspace
from router import mandates
from router.commands import command_in
from router.red_builds import route_failure
from router.route import Route
from router.watching import unaddressed
from store import outbox
from store.database import Tx
from store.intake import threads, triggers
from store.intake.triggers import Origin, Trigger
from store.tasks import workers

_FOLLOW_UPS = timedelta(days=1)
MOST_POSTS_AN_HOUR = 30
# What people say. The rest (labels, pushes, reactions) only counts where it is addressed to Spola.
_SPOKEN = ("message", "edit", "comment", "review", "note")


def route(tx: Tx, trigger: Trigger, origin: Origin, settings: Workspace) -> Route:
    if trigger.kind == "delete":
        return Route("erasure", "a message was deleted")
    if origin.own or origin.ignore:
        return Route("nowhere", origin.ignore or "it is Spola's own post")
    if origin.announce:
        late = (trigger.detail["worker"],) if trigger.kind == "deadline" else ()
        return Route("announcement", "a reminder, posted by code", late)
    if trigger.kind == "ci_failed":
        return route_failure(tx, trigger, origin, settings)
    if trigger.kind in ("merged", "closed", "reopened") and trigger.source == "github":
        before = "closed" if trigger.kind == "reopened" else "open"
        owners = tuple(worker.id for worker in workers.following(tx, trigger.thread_id) if worker.pull_state == before)
        return (
            Route("workers", "it changes a Worker's pull request", owners)
            if owners
            else Route("nowhere", "it is no Worker's")
        )
    others = [
        item for item in triggers.versions(tx, trigger.ref) if item.id != trigger.id and item.source == trigger.source
    ]
    if any(item.kind == "delete" for item in others):
        return Route("nowhere", "its author deleted it")
    if trigger.automated or origin.refusal:
        if origin.addressed and not trigger.automated and not trigger.detail.get("same_words"):
            return Route("refusal", origin.refusal or "")
        return _watched(tx, trigger, origin, settings)
    if why := trigger.marks.handed_back:
        return Route("router", f"handed back: {why}")
    judged = [item for item in others if item.state != "new" and not item.detail.get("context")]
    return (
        _revision(tx, trigger, judged)
        or _spoken(tx, trigger, origin, settings)
        or _watched(tx, trigger, origin, settings)
    )


def _revision(tx: Tx, trigger: Trigger, judged: list[Trigger]) -> Route | None:
    """What the other versions of the same message mean for this one. None if it stands by itself."""
    if trigger.detail.get("same_words"):
        return Route("nowhere", "only its link preview changed")
    judged = [item for item in judged if not item.detail.get("same_words")]
    if not judged:
        return None
    if judged[-1].at > trigger.at or (trigger.kind != "edit" and judged[-1].kind == "edit"):
        return Route("nowhere", "a later edit has replaced it")
    if judged[-1].detail.get("words") == trigger.detail.get("words"):
        return Route("nowhere", "its words did not change")
    if any(item.state == "queued" for item in judged):
        return Route("later", "the Router is still on the original")
    started = tuple(worker.id for worker in workers.started_by(tx, [item.id for item in judged]) if not worker.ended)
    return Route("workers", "it corrects a request that is being worked on", started) if started else None


def _spoken(tx: Tx, trigger: Trigger, origin: Origin, settings: Workspace) -> Route | None:
    """For someone who may command Spola. None if it is not for Spola."""
    following = workers.following(tx, trigger.thread_id)
    on_its_pull = {w.id for w in following if w.tends_a_pull and w.pull_number == trigger.detail.get("number")}
    live = tuple(worker.id for worker in following if not worker.ended or worker.id in on_its_pull)
    command = command_in(origin.words)
    unmistakable = ("approve", "reject", *(("stop", "status", "mute") if live else ()))
    if command and (origin.addressed or command.name in unmistakable):
        return Route("command", f"the command {command.name}", command=command)
    if trigger.source == "github" and outbox.posts_in_last_hour(tx, trigger.thread_id) >= MOST_POSTS_AN_HOUR:
        why = f"Spola has commented here {MOST_POSTS_AN_HOUR} times in the last hour"
        return Route("refusal" if origin.addressed or live else "nowhere", why)
    if origin.addressed:
        return Route("router", "it is addressed to Spola")
    thread = threads.get(tx, trigger.thread_id)
    if thread.muted or trigger.kind not in _SPOKEN:
        return None
    if live:
        steered = tuple(
            w.id for w in following if w.id in live and mandates.may_steer(tx, settings, trigger, origin, w)
        )
        if not steered:
            return Route("nowhere", "only the contributors of its space may instruct the Worker in this thread")
        return Route("workers", "a Worker follows its thread", steered)
    if thread.awaits == trigger.author:
        return Route("router", "it answers the Router's question", awaited=True)
    recent = [worker for worker in following if datetime.now(UTC) - worker.updated_at < _FOLLOW_UPS]
    if any(worker.pull_url or not worker.mandate.unasked for worker in recent if not worker.guest_of):
        return Route("router", "it follows up on a Worker that has ended")
    open_requests = (
        item
        for item in triggers.of_thread(tx, trigger.thread_id)
        if (item.state, item.verdict) == ("queued", "explicit")
    )
    if any(item.author == trigger.author for item in open_requests):
        return Route("router", "it adds to a request that the Router has not finished")
    return None


def _watched(tx: Tx, trigger: Trigger, origin: Origin, settings: Workspace) -> Route:
    decided = unaddressed(trigger, origin, settings)
    if decided.to != "triage":
        return decided
    if threads.get(tx, trigger.thread_id).muted:
        return Route("nowhere", "its thread is muted")
    if any(not worker.ended or worker.tends_a_pull for worker in workers.following(tx, trigger.thread_id)):
        return Route("nowhere", origin.refusal or "a Worker has its thread in hand")
    return decided
