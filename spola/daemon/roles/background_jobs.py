"""Runs a background job: claims it, keeps its lease, and finishes or postpones it."""

import contextlib
import threading

import structlog

from config.errors import SpolaError
from config.process.backoff import retry_delay
from kernel.models.base import ModelError
from kernel.models.caller import Halted, OverBudget, Payer
from memory.coherence import Coherence
from memory.writeback import Writeback
from spola.control import chat_cards
from spola.control.explain import prompt_replay
from spola.daemon.wiring import Wiring
from store.cards import Card
from store.coordination.renewal import renewing
from store.database import StoreDown, Tx
from store.tasks import jobs
from store.tasks.jobs import BackgroundJob
from store.tasks.sessions import LEASE_SECONDS
from work.outages import outage_of

log = structlog.get_logger()

_TRIES = 5


class BackgroundJobs:
    def __init__(self, wiring: Wiring, draining: threading.Event) -> None:
        self._wiring, self._database, self._draining = wiring, wiring.database, draining

    def __call__(self, workspace: str, job_id: str) -> None:
        with contextlib.suppress(StoreDown):  # Its lease runs out, and the sweep offers it again.
            with self._database.tx(workspace) as tx:
                job = jobs.claim(tx, job_id)
            if job:
                self._run(workspace, job)

    def _run(self, workspace: str, job: BackgroundJob) -> None:
        if job.attempts > _TRIES:
            log.warning("a background job was given up", kind=job.kind, subject=job.subject, tries=_TRIES)
        try:
            with renewing(lambda: self._postpone(workspace, job)):
                more = job.attempts <= _TRIES and self._do(workspace, job)
        except StoreDown:
            raise
        except Halted:
            self._postpone(workspace, job, 0, counts=False)
        except Exception as error:
            expected = isinstance(error, SpolaError | ModelError | OverBudget)
            log.warning(
                "a background job failed", kind=job.kind, subject=job.subject, error=error, exc_info=not expected
            )
            outage = outage_of(error)
            if job.kind == "replay" and not outage:
                self._finish(workspace, job)  # A person waits for its card.
                return
            wait = max(60, outage.retry_after) if outage else retry_delay(job.attempts, first=4, factor=4, longest=1024)
            self._postpone(workspace, job, wait, counts=not outage)
        else:
            if more:
                self._postpone(workspace, job, 0, counts=False)
            else:
                self._finish(workspace, job)

    def _finish(self, workspace: str, job: BackgroundJob) -> None:
        with self._database.tx(workspace) as tx:
            jobs.finish(tx, job)
            if job.kind == "replay" and (card := prompt_replay.give_up(tx, job.subject)):
                chat_cards.announce(tx, self._wiring.services[workspace].settings, [card])
            if job.kind == "coherence":
                self.schedule(tx)

    def _postpone(
        self, workspace: str, job: BackgroundJob, seconds: float = LEASE_SECONDS, counts: bool = True
    ) -> None:
        with self._database.tx(workspace) as tx:
            jobs.postpone(tx, job, seconds, counts)

    def _do(self, workspace: str, job: BackgroundJob) -> bool:
        """Returns True if the job has more to do."""
        wiring, memory, raised = self._wiring, self._wiring.config.settings.memory, list[Card]()
        settings = wiring.services[workspace].settings
        match job.kind:
            case "embed":
                return wiring.search.catch_up(workspace)
            case "digest" if memory.writeback and (caller := wiring.caller("memory")):
                raised = Writeback(self._database, workspace, memory, wiring.search, caller).digest(
                    job.subject, self._draining
                )
            case "coherence" if memory.coherence:
                raised = Coherence(self._database, workspace, memory, wiring.search, wiring.caller("memory")).run(
                    self._draining
                )[:1]
            case "replay":
                card = prompt_replay.run(
                    Payer(self._database, workspace), settings, wiring.caller, job.subject, self._draining
                )
                raised = [card] if card else []
        if raised:
            with self._database.tx(workspace) as tx:
                chat_cards.announce(tx, settings, raised)
        return False

    def schedule(self, tx: Tx) -> None:
        if (memory := self._wiring.config.settings.memory).coherence:
            jobs.ensure(tx, "coherence", memory.coherence_every)
