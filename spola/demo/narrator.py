"""Follows the daemon while a story runs: prints what happens, waits for it to end, and states what came of it."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

from config.errors import SpolaError
from kernel.models.base import as_object
from ports.events import Trigger
from spola.cli import output
from spola.control import health
from spola.daemon.temporary import TemporaryDaemon
from spola.demo.fakes.github import Pull
from spola.demo.fakes.slack import Message
from spola.demo.repository import TESTS, WORKSPACE
from spola.demo.stage import Stage
from spola.demo.transcript import tell
from spola.wording import one_line
from store.database import Database, Tx
from store.intake import triggers
from store.reports import workload
from store.tasks import entries, workers
from store.tasks.workers import Worker

_SCRIPTED_SECONDS, _REAL_SECONDS = 200, 1200
_START_SECONDS = 60
_MOST_DELAYS = 3
_MOST_TRIGGERS = 1000
# The other tools show by their effect, in Slack or on GitHub.
_STEPS = {
    "shell": "runs {command}",
    "read_file": "reads {path}",
    "edit_file": "edits {path}",
    "write_file": "writes {path}",
    "open_pull_request": "pushes its branch",
    "rerun_ci": "asks CI to run it again",
}


class Narrator:
    def __init__(self, stage: Stage, database: Database, daemon: TemporaryDaemon) -> None:
        self.stage, self._database, self._daemon = stage, database, daemon
        self._allowed = _SCRIPTED_SECONDS if stage.scripted else _REAL_SECONDS
        self._began = time.monotonic()
        self._story = ""
        self._read_up_to: dict[str, int] = {}

    def tx(self) -> AbstractContextManager[Tx]:
        return self._database.tx(WORKSPACE)

    def start(self) -> None:
        """Returns once the daemon can take events and run Workers."""
        while True:
            self._daemon.ensure()
            with self._database.unscoped() as tx:
                problems = health.problems(tx)
            if not problems:
                return
            if time.monotonic() > self._began + _START_SECONDS:
                raise SpolaError(f"the demo's daemon did not start: {'; '.join(problems)}")
            time.sleep(0.1)

    def begin(self, title: str, premise: str) -> None:
        self._story = title
        output.say(f"\n== {title}", "cyan")
        tell(premise)
        output.say()

    def wait(self, until: Callable[[], object] = lambda: False) -> None:
        """Returns once Spola and CI are at rest, or sooner if `until` says so."""
        while True:
            problems = self._daemon.ensure()
            with self.tx() as tx:
                reached, at_rest, delays = until(), workload.at_rest(tx), workload.most_delays(tx)
            built = self.stage.actions.work()
            self._catch_up()
            if reached or (at_rest and not built):
                return
            self.require(delays < _MOST_DELAYS, "the model keeps failing, or the spend cap is reached")
            late = "; ".join([f"the demo's {self._allowed} s are over", *problems])
            self.require(time.monotonic() < self._began + self._allowed, late)
            time.sleep(0.1)

    def triggers_of(self, messages: Sequence[Message]) -> list[Trigger]:
        with self.tx() as tx:
            stored = triggers.latest(tx, _MOST_TRIGGERS)
        return [trigger for trigger in stored if trigger.key.endswith(tuple(message.ts for message in messages))]

    def name_of(self, worker: Worker) -> str:
        return f"worker {list(self._read_up_to).index(worker.id) + 1}"

    def require(self, holds: object, otherwise: str) -> None:
        """The store is about to be removed, so the error carries the outcome of each Worker that gave up."""
        if holds:
            return
        with self.tx() as tx:
            stuck = [worker for worker in workers.every(tx) if worker.state != "done" and worker.outcome]
        lines = [f'the story "{self._story}" did not end as it should: {otherwise}']
        lines += [f"{worker.title} ({worker.state}): {one_line(worker.outcome, 400)}" for worker in stuck]
        lines += [] if self.stage.scripted else ["`spola demo --scripted` runs it without your model."]
        raise SpolaError("\n".join(lines))

    def conclude(self, *findings: tuple[object, str]) -> None:
        """Each finding is whether it is as it should be, and what was found. The words are true either way."""
        output.say()
        for holds, found in findings:
            tell(found, "green" if holds else "red", "  ✓ " if holds else "  ✗ ")
        self.require(all(holds for holds, _ in findings), "see the lines marked ✗")

    def show_fix(self, since: int) -> Pull:
        """Prints the change of the one pull request that was opened after the first `since`."""
        opened = self.stage.github.pulls[since:]
        self.require(len(opened) == 1, f"{len(opened)} pull requests were opened, where one was due")
        output.say()
        output.say_diff(self.stage.repository.diff(opened[0].branch))
        return opened[0]

    def tests_of(self, pull: Pull) -> tuple[bool, str]:
        passed, report = self.stage.repository.run(pull.branch, TESTS)
        summary = ", ".join(line.partition(" in ")[0] for line in report.splitlines()[-3:] if line)
        return passed, f"Its tests, run again on a fresh copy: {summary}."

    def _catch_up(self) -> None:
        with self.tx() as tx:
            for worker in workers.every(tx):
                if worker.id not in self._read_up_to:
                    self._read_up_to[worker.id] = 0
                    starts = f"starts{', unasked' if worker.mandate.unasked else ''}: {worker.title}"
                    self.stage.transcript.add("", self.name_of(worker), starts, "dim", worker.created_at)
                for line in entries.after(tx, worker.id, self._read_up_to[worker.id]):
                    self._read_up_to[worker.id] = line.seq
                    for call in line.body.calls if line.body.kind == "reply" else ():
                        with suppress(KeyError):
                            step = one_line(_STEPS[call.name].format_map(as_object(call.arguments)), 76)
                            self.stage.transcript.add("", self.name_of(worker), step, "dim", line.at)
        self.stage.transcript.flush()
