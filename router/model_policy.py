"""The model policy: judges inferred Triggers in batches. An error is retried, and never recorded as noise.

Its question and its answer need no store, so a replay can use them.
"""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import structlog
from pydantic import ValidationError

from config.process.backoff import retry_delay
from config.settings import Workspace
from kernel.models.base import ModelError, Prompt, as_object, prompt_file
from kernel.models.caller import Caller, Halted, OverBudget, Payer
from kernel.tools import Parameters, spec_of
from memory import evolve, inline
from ports.events import Data, Marks, Trigger
from ports.mandate import Mandate
from ports.source import Source
from router import missteps, policy
from store import outbox
from store.coordination.renewal import renewing
from store.database import Database, Tx
from store.intake import triggers
from store.knowledge import prompts
from store.tasks.entries import Note, Reply
from store.tasks.sessions import LEASE_SECONDS
from work.outages import outage_of
from work.spaces import access

BATCH = 20
_JUDGE = "All above is context. Give a verdict on each of the following alone."  # Small models judged the context.
log = structlog.get_logger()

_TRIES = 6
_CHARACTERS = 1200


class Triage(Parameters):
    """Give one Trigger its verdict."""

    trigger: str
    verdict: Literal["act", "ignore"]
    reason: str = "no reason given"


def taught(settings: Workspace, learned: str) -> Workspace:
    """With the rules that the team has approved on cards, one a line, after the written ones."""
    rules = (line.strip().removeprefix("- ") for line in learned.splitlines() if line.strip())
    return settings.model_copy(update={"rules": (*settings.rules, *rules)}) if learned else settings


def question(
    settings: Workspace,
    places: Iterable[Data],
    earlier: Sequence[str],
    shown: Sequence[str],
    cache_key: str,
) -> Prompt:
    """The workspace's rules stand in the system prompt, which the cache holds; a channel's own come with the batch."""
    rules = "\n".join(f"- {rule}" for rule in settings.rules) or "None are written."
    system = f"{prompt_file(__file__, 'triage.md')}\n\nThe team's rules:\n{rules}"
    local = (
        f"- In {place.channel_name or place.channel or place.repo}: {rule}"
        for place in places
        for rule in settings.local(place).rules
    )
    extra = "\n".join(dict.fromkeys(local))
    batch = "\n\n".join(
        filter(None, [extra and f"Further rules:\n{extra}", *earlier, _JUDGE if any(earlier) else "", *shown])
    )
    return Prompt(system, [spec_of("triage", Triage)], [Note(batch)], cache_key)


def verdicts(reply: Reply) -> dict[str, Triage]:
    """Whatever is not a valid verdict is no verdict: its Trigger is asked about again."""
    found = {}
    for call in reply.calls:
        given = {name: value for name, value in as_object(call.arguments).items() if value is not None}
        try:
            verdict = Triage.model_validate(given | {"verdict": str(given.get("verdict")).strip().lower()})
        except ValidationError:
            continue
        if call.name == "triage":
            found[missteps.trigger_id(verdict.trigger)] = verdict
    return found


class ModelPolicy:
    def __init__(
        self, database: Database, workspace: str, settings: Workspace, sources: Mapping[str, Source], caller: Caller
    ) -> None:
        self._database, self._workspace, self._settings = database, workspace, settings
        self._sources, self._caller = sources, caller

    def drain(self, audience: str, halt: threading.Event) -> None:
        """A batch holds one audience's Triggers, so that no reason can quote another's."""
        while not halt.is_set():
            with self._database.tx(self._workspace) as tx:
                batch = self._claim(tx, audience)
                if not batch:
                    return
                prompt = self._prompt(tx, batch)
            try:
                with renewing(partial(self._renew, batch)):
                    reply = self._caller.call(prompt, Payer(self._database, self._workspace), halt)
            except (ModelError, OverBudget, Halted) as error:
                self._retry(batch, error)
                return
            if reply.ending == "refused":
                self._after_refusal(batch, reply.refusal)
                continue
            found = verdicts(reply)
            for trigger in batch:
                if trigger.id in found:
                    self._apply(trigger, found[trigger.id])
            self._retry(
                [trigger for trigger in batch if trigger.id not in found], ModelError("rejected", "it gave no verdict")
            )

    def _claim(self, tx: Tx, audience: str) -> list[Trigger]:
        size = min(BATCH, self._caller.choice.context // 1500)
        waiting = triggers.due_for_triage(tx, audience, self._settings.batch_window, size)
        # One that has failed twice goes alone, so that it can hold up no other.
        batch = [trigger for trigger in waiting if trigger.attempts < 2] or waiting[:1]
        self._lease(tx, batch)
        return batch

    def _lease(self, tx: Tx, batch: list[Trigger]) -> None:
        for trigger in batch:
            triggers.postpone(tx, trigger.id, LEASE_SECONDS + self._settings.batch_window, failed=False)

    def _renew(self, batch: list[Trigger]) -> None:
        with self._database.tx(self._workspace) as tx:
            self._lease(tx, batch)

    def _prompt(self, tx: Tx, batch: list[Trigger]) -> Prompt:
        context, skip = [], {trigger.id for trigger in batch}
        for trigger in batch:
            if trigger.marks.bare:
                continue
            context += [
                inline.earlier(tx, trigger.thread_id, skip, _CHARACTERS),
                inline.nearby(tx, trigger, skip, _CHARACTERS, requests=True),
            ]
            skip |= inline.shown_in([Note(text) for text in context[-2:]])
        shown = [
            inline.trigger(tx, replace(trigger, mandate=Mandate(), verdict=None), _CHARACTERS) for trigger in batch
        ]
        return question(
            taught(self._settings, evolve.in_force(tx, prompts.POLICY)),
            (t.data for t in batch),
            context,
            shown,
            f"policy-{self._workspace}",
        )

    def _apply(self, trigger: Trigger, verdict: Triage) -> None:
        if verdict.verdict == "act":
            self._sources[trigger.source].gather(trigger, whole_thread=True)
        with self._database.tx(self._workspace) as tx:
            mandate = access.standing_mandate(tx, self._settings, trigger) if verdict.verdict == "act" else None
            if not triggers.leave_triage(tx, trigger.id, mandate):
                return
            reason = f"the model policy says {verdict.verdict}: {verdict.reason[:300]}"
            if verdict.verdict == "ignore":
                triggers.judge(tx, trigger.id, "dropped", reason, ignored_by="model_policy")
            elif outbox.unasked_today(tx) >= self._settings.unasked_posts and trigger.kind != "ci_failed":
                reason += "; but the day's unasked posts are used up"
                triggers.judge(tx, trigger.id, "dropped", reason, ignored_by="model_policy")
            else:
                triggers.mark(tx, trigger.id, Marks(policy_reason=verdict.reason[:120]))
                policy.to_router(tx, trigger, reason, has_model=True, verdict="inferred")

    def _after_refusal(self, batch: list[Trigger], reason: str) -> None:
        with self._database.tx(self._workspace) as tx:
            for trigger in batch:
                if not missteps.caused_refusal(tx, trigger, len(batch) == 1):
                    triggers.postpone(tx, trigger.id, 0)
                elif triggers.leave_triage(tx, trigger.id, None):
                    triggers.close(tx, trigger.id, f"set aside: the policy's model declined it. {reason}", "failed")

    def _retry(self, batch: list[Trigger], error: Exception) -> None:
        outage = outage_of(error)
        with self._database.tx(self._workspace) as tx:
            for trigger in batch:
                log.warning("the model policy gave no verdict", trigger=trigger.id, error=error)
                if outage or isinstance(error, Halted):
                    triggers.postpone(tx, trigger.id, max(10, outage.retry_after) if outage else 0, failed=False)
                elif trigger.attempts + 1 < _TRIES:
                    triggers.postpone(tx, trigger.id, retry_delay(trigger.attempts + 1))
                elif triggers.leave_triage(tx, trigger.id, None):
                    triggers.close(
                        tx, trigger.id, f"set aside after {_TRIES} tries of the model policy: {error}", "failed"
                    )
