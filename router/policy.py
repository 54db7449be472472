"""Gives each new Trigger its verdict, and hands it to whoever acts on it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

import structlog

from config.models import NO_MODEL
from config.settings import Workspace
from connectors.errors import ServiceError
from kernel.outage import DELAYED
from router.routes import Command, Route, route
from store import erasure, inbox, lifecycle, outbox, sessions, threads, triggers, workspaces
from store.database import Database, StoreDown, Tx
from store.mandate import Mandate
from store.triggers import Origin, Trigger

log = structlog.get_logger()

_TRIES = 3
_TRIES_IN_AN_OUTAGE = 200

CommandHandler = Callable[[Tx, Trigger, Origin, Command], None]


class Source(Protocol):
    def identify(self, trigger: Trigger) -> Origin: ...

    def gather(self, trigger: Trigger, whole_thread: bool) -> None: ...

    def acknowledge(self, tx: Tx, trigger: Trigger) -> None: ...

    def refuse(self, tx: Tx, trigger: Trigger, why: str) -> None: ...


class Policy:
    def __init__(
        self, database: Database, workspace: str, settings: Workspace, sources: Mapping[str, Source],
        obey: CommandHandler, has_model: bool,
    ) -> None:  # fmt: skip
        self._database, self._workspace, self._settings = database, workspace, settings
        self._sources, self._obey, self._has_model = sources, obey, has_model

    def drain(self, lane: str) -> None:
        while True:
            with self._database.tx(self._workspace) as tx:
                trigger = triggers.next_new(tx, lane)
            if trigger is None:
                return
            try:
                self._admit(trigger)
            except StoreDown:
                raise
            except Exception as error:
                log.warning(
                    "a Trigger could not be judged",
                    trigger=trigger.id,
                    error=error,
                    exc_info=not isinstance(error, ServiceError),
                )
                self._retry_or_set_aside(trigger, error)

    def _retry_or_set_aside(self, trigger: Trigger, error: Exception) -> None:
        """Either way the Triggers behind it go on."""
        outage = isinstance(error, ServiceError) and not error.lasting
        with self._database.tx(self._workspace) as tx:
            if trigger.attempts + 1 < (_TRIES_IN_AN_OUTAGE if outage else _TRIES):
                wait = min(2 ** min(trigger.attempts, 5), 30)
                triggers.postpone(tx, trigger.id, max(wait, getattr(error, "retry_after", 0)))
            else:
                triggers.judge(
                    tx, trigger.id, "dropped", f"set aside after {trigger.attempts + 1} tries: {error}", "failed"
                )

    def _admit(self, trigger: Trigger) -> None:
        if trigger.source == "worker":
            with self._database.tx(self._workspace) as tx:
                if triggers.claim(tx, trigger, Origin(trigger.audience, trigger.author_name), None):
                    self._to_router(tx, trigger, "a Worker's report")
            return
        source = self._sources[trigger.source]
        origin = source.identify(trigger)
        mandate = None if origin.refusal else origin.mandate or Mandate((*origin.extra_repos, *self._settings.repos))
        if trigger.detail.get("files") or trigger.detail.get("in_thread"):
            with self._database.tx(self._workspace) as tx:
                to = route(tx, trigger, origin).to
            if to in ("router", "workers"):
                source.gather(replace(trigger, audience=origin.audience), whole_thread=to == "router")
        with self._database.tx(self._workspace) as tx:
            if claimed := triggers.claim(tx, trigger, origin, mandate):
                if origin.audience != trigger.audience:
                    threads.set_audience(tx, trigger.thread_id, origin.audience)
                self._apply(tx, claimed, origin, route(tx, claimed, origin))

    def _apply(self, tx: Tx, trigger: Trigger, origin: Origin, decided: Route) -> None:
        source = self._sources[trigger.source]
        match decided.to:
            case "later":
                if not self._replace_unread(tx, trigger):
                    triggers.postpone(tx, trigger.id, 0.2, failed=False)
                return
            case "announcement":
                outbox.say(tx, trigger, trigger.text)
                triggers.judge(tx, trigger.id, "explicit", decided.reason)
            case "command":
                assert decided.command is not None
                self._obey(tx, trigger, origin, decided.command)
                triggers.judge(tx, trigger.id, "explicit", f"{decided.reason}, handled by code")
            case "workers" | "router":
                if decided.to == "router" or not self._pass_through(tx, trigger, decided):
                    self._to_router(tx, trigger, decided.reason)
                if origin.addressed or decided.to == "workers":
                    source.acknowledge(tx, trigger)
                self._name_unread_files(tx, trigger)
            case _:
                self._drop(tx, trigger, origin, decided)
        log.info("trigger judged", workspace=self._workspace, trigger=trigger.id, to=decided.to, reason=decided.reason)

    def _drop(self, tx: Tx, trigger: Trigger, origin: Origin, decided: Route) -> None:
        triggers.judge(tx, trigger.id, "dropped", decided.reason)
        if decided.to == "refusal":
            self._sources[trigger.source].refuse(tx, trigger, decided.reason)
        # A delete can overtake its message, so the message checks too.
        if any(item.kind == "delete" for item in triggers.versions(tx, trigger.ref)):
            erasure.erase(tx, trigger.ref)
        elif origin.own and outbox.of_thread(tx, trigger.thread_id):
            triggers.blank(tx, trigger.id)

    def _replace_unread(self, tx: Tx, edit: Trigger) -> bool:
        """An edit takes the place of an original that the Router has not read yet."""
        waiting = [item for item in triggers.versions(tx, edit.ref) if item.state == "queued"]
        sessions.lock(tx, sessions.router_for(tx, edit.audience).id)
        if len(waiting) != 1 or not inbox.withdraw(tx, waiting[0].id):
            return False
        triggers.close(tx, waiting[0].id, f"replaced by its edit {edit.id}")
        self._to_router(tx, edit, "it replaces a request that had not been read yet")
        return True

    def _pass_through(self, tx: Tx, trigger: Trigger, decided: Route) -> bool:
        reached = [worker for worker in decided.workers if lifecycle.instruct(tx, worker, "", trigger.id)]
        if reached:
            names = ", ".join(reached)
            triggers.judge(tx, trigger.id, "explicit", f"{decided.reason}; passed through to {names}")
            line = (
                f"{trigger.author_name} wrote in {trigger.thread_id}, and it went straight to {names} ({trigger.id})."
            )
            inbox.mention(tx, sessions.router_for(tx, trigger.audience).id, line, trigger.id)
        return bool(reached)

    def _to_router(self, tx: Tx, trigger: Trigger, reason: str) -> None:
        router = sessions.router_for(tx, trigger.audience)
        triggers.judge(tx, trigger.id, "explicit", reason, "queued")
        inbox.post(tx, router.id, trigger_id=trigger.id)
        if trigger.source == "worker":
            if router.delays or not self._has_model:
                outbox.release(tx, trigger.key)
            return
        threads.set_awaits(tx, trigger.thread_id, None)
        if workspaces.is_paused(tx):
            outbox.notice(tx, trigger, "paused", "I am paused. I have kept this, and will get to it when I am resumed.")
        elif not self._has_model:
            outbox.notice(tx, trigger, "model", f"I have kept this, but cannot work on it yet, because {NO_MODEL}.")
        elif router.delays:
            outbox.notice(tx, trigger, "model", DELAYED)

    def _name_unread_files(self, tx: Tx, trigger: Trigger) -> None:
        if lines := [f"I could not read `{file.name}`: {file.problem}" for file in trigger.files if file.problem]:
            outbox.add(tx, "say", f"files:{trigger.ref}", trigger, {"text": "\n".join(lines)})
