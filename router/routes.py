"""The code policy's decision: where a Trigger goes, and why. It reads the store and changes nothing."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from store import threads, triggers, workers
from store.database import Tx
from store.triggers import Origin, Trigger

_COMMAND = re.compile(r"(?:please )?(stop|cancel|status|pause|resume)(?: (all|everything|wrk_\w+))?(?: please)?")
_FOLLOW_UPS = timedelta(days=1)


@dataclass(frozen=True)
class Command:
    name: str
    argument: str | None


@dataclass(frozen=True)
class Route:
    to: Literal["nowhere", "refusal", "erasure", "later", "announcement", "command", "workers", "router"]
    reason: str
    workers: tuple[str, ...] = ()
    command: Command | None = None


def command_in(words: str) -> Command | None:
    """Only a message that is nothing but a command: "stop using floats" is a request."""
    match = _COMMAND.fullmatch(" ".join(re.sub(r"[.,:;!?`*]", " ", words).lower().split()))
    return (
        Command(match[1].replace("cancel", "stop"), match[2] and match[2].replace("everything", "all"))
        if match
        else None
    )


def route(tx: Tx, trigger: Trigger, origin: Origin) -> Route:
    if trigger.kind == "delete":
        return Route("erasure", "a message was deleted")
    if origin.own:
        return Route("nowhere", "it is Spola's own post")
    if origin.announce:
        return Route("announcement", "a reminder, posted by code")
    if trigger.automated and not origin.mandate:
        return Route("nowhere", "a bot wrote it")
    if trigger.kind == "reaction":
        return Route("nowhere", "a reaction asks for nothing")
    others = [item for item in triggers.versions(tx, trigger.ref) if item.id != trigger.id]
    if any(item.kind == "delete" for item in others):
        return Route("nowhere", "its author deleted it")
    if origin.refusal:
        changed_nothing = trigger.detail.get("same_words")
        return Route("refusal" if origin.addressed and not changed_nothing else "nowhere", origin.refusal)
    if why := trigger.detail.get("handed_back"):
        return Route("router", f"handed back: {why}")
    judged = [item for item in others if item.state != "new" and not item.detail.get("context")]
    return _revision(tx, trigger, judged) or _fresh(tx, trigger, origin)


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
    started = [worker for worker in workers.started_by(tx, [item.id for item in judged]) if not worker.ended]
    return (
        Route("workers", "it corrects a request that is being worked on", tuple(w.id for w in started))
        if started
        else None
    )


def _fresh(tx: Tx, trigger: Trigger, origin: Origin) -> Route:
    following = workers.following(tx, trigger.thread_id)
    live = tuple(worker.id for worker in following if not worker.ended)
    command = command_in(origin.words)
    if command and (origin.addressed or (live and command.name in ("stop", "status"))):
        return Route("command", f"the command {command.name}", command=command)
    if origin.addressed:
        return Route("router", "it is addressed to Spola")
    if live:
        return Route("workers", "a Worker follows its thread", live)
    if threads.get(tx, trigger.thread_id).awaits == trigger.author:
        return Route("router", "it answers the Router's question")
    if any(datetime.now(UTC) - worker.updated_at < _FOLLOW_UPS for worker in following):
        return Route("router", "it follows up on a Worker that has ended")
    if any(
        item.state == "queued" and item.author == trigger.author for item in triggers.of_thread(tx, trigger.thread_id)
    ):
        return Route("router", "it adds to a request that the Router has not finished")
    return Route("nowhere", "it is not addressed to Spola")
